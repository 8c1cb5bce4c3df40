/* One process's calls into CUDA, which must come in the order of their messages' times. */
#pragma once

#include "record/cuda/names.h"
#include "record/cuda/queue.h"

/* A zeroed struct, with the first four fields set, is empty. */
struct calls {
	struct run *run;
	struct process *process;
	struct names *names;
	struct queue *queue;
	struct map waits;	/* by thread: the `struct wait *` that it is in */
	struct map allocations; /* by address: the size << 8 | its enum cuda_memory */
	int last_tid;
	int64_t last_track;
};

/* `stack` is the writer's id. */
void calls_add(struct calls *calls, int tid, const struct cuda_call *call, int64_t stack);

/* Keeps the stacks of waits valid in a new segment. */
void calls_renew(struct calls *calls);

/* Writes the waits that never returned, and frees everything. */
void calls_close(struct calls *calls, int64_t end_ns);
