/*
 * The code that a perf.data file's samples are in: finds the very builds that ran, on this machine
 * or in perf's build-id cache, and makes stacks. Start with the first two fields.
 */
#pragma once

#include "convert/perf/fields.h"
#include "record/perf/kernel_frames.h"

/* Where the callers of user code came from. */
enum { CALLERS_UNWOUND = 1, CALLERS_CHAINED = 2, CALLERS_FOREIGN = 4 };

struct perf_code {
	struct run *run;
	const struct header *header;
	int64_t written_ns; /* of the perf.data file, since 1970; 0 if unknown */

	unsigned callers;
	bool lacks_kernel_symbols;

	/* The kernel as it was mapped, and a symbol by which to find it in a list of symbols. */
	uint64_t kernel_end, anchor_address, slide;
	char anchor[32];
	struct header_build_id kernel_id;
	bool has_tried_kernel, has_kernel;
	struct kernel_frames kernel;
	char *kernel_symbols_path;

	void *cache_memory;
	struct unwind_cache *cache;
	VEC(uint64_t) pcs, kernel_pcs;
};

/* Takes a record of a mapping, from after its pid and tid. `process` is NULL for the kernel's. */
MUST_USE struct err *perf_code_map(struct perf_code *code, struct process *process,
				   const struct perf_event_header *head, struct cursor record);

MUST_USE struct err *perf_code_stack(struct perf_code *code, struct process *process, unsigned misc,
				     const struct fields *sample, int64_t *stack_out);

/* Names the kernel's frames, before the run ends. */
void perf_code_finish(struct perf_code *code);

void perf_code_deinit(struct perf_code *code);
