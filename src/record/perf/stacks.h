/* The samples of perf_event, and the step from one to a stack in the recording. */
#pragma once

#include "record/perf/events.h"
#include "record/perf/kernel_frames.h"

struct perf_sample {
	const struct perf_source *source;
	struct perf_origin origin;
	uint64_t ip, period;
	bool is_in_kernel;
	struct cursor kernel_chain;
	struct cursor user; /* the kind of registers, the registers, and the copy of the stack */
};

/* `record` starts after its header. False if it is of no known source. */
bool perf_sample_read(const struct perf_events *events, unsigned misc, struct cursor record,
		      struct perf_sample *sample_out);

struct perf_stacks;

MUST_USE struct err *perf_stacks_new(struct run *run, struct kernel_frames *kernel,
				     struct perf_stacks **stacks_out);

/* Accepts NULL. */
void perf_stacks_free(struct perf_stacks *stacks);

/* Without `shows_kernel`, a sample in the kernel ends at the instruction that entered it. */
int64_t perf_stacks_take(struct perf_stacks *stacks, struct process *process,
			 const struct perf_sample *sample, bool shows_kernel);
