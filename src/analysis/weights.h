/* Time summed for each stack, over the model's selection. */
#pragma once

#include "analysis/stacks.h"

struct weights {
	int64_t *cpu_ns, *gpu_ns; /* by stack; GPU work counts for the stack that queued it */
	int64_t all_cpu_ns, all_gpu_ns;
	int64_t samples;	 /* that have a stack of the program's code */
	int64_t cut_stacks;	 /* of those, the ones that do not reach their thread's start */
	int64_t too_deep_stacks; /* among the cut ones */
	int64_t kernel_ns, not_sampled_ns;
};

/* Sums the samples. The GPU's time is 0 until a work_summer adds it. */
MUST_USE struct err *weights_sum(struct model *model, const struct stack_traits *traits,
				 struct weights *weights_out);
void weights_deinit(struct weights *weights);

/* A thread's use of the selected time. */
struct thread_use {
	const struct thread_info *thread;
	int64_t cpu_ns, alive_ns;
};

struct thread_uses {
	struct thread_use *items; /* a vector, busiest first */
	size_t count, capacity;
};

MUST_USE struct err *weights_by_thread(struct model *model, struct thread_uses *uses);

/* The same for each program image, with any one of its threads to name it. */
MUST_USE struct err *weights_by_process(struct model *model, struct thread_uses *uses);
