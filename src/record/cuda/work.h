/* What the GPUs of one process did: matches it with the calls, and writes its spans and clocks. */
#pragma once

#include "record/cuda/names.h"
#include "record/cuda/queue.h"

/* A zeroed struct, with the first five fields set, is empty. */
struct work {
	struct run *run;
	struct process *process;
	struct names *names;
	struct queue *queue;
	struct inside *inside;

	VEC(struct held_work) held;
	size_t ripe_count;	/* those from earlier rounds, whose names and calls have come */
	VEC(struct gpu *) gpus; /* by ordinal */
	struct cuda_clock clock;
	struct pool shapes;
	VEC(int64_t) attributes; /* by the number of the shape, less 1 */
	struct map tracks;	 /* by GPU and stream */

	int64_t unfinished; /* records without times */
	int64_t untimed_migrations;
	int64_t moved, most_moved_ns; /* spans that were moved to follow their call */
};

enum { WORK_MAX_GPUS = 1024 };

/* Times are checked by the caller. */
void work_add(struct work *work, const struct cuda_work *record);
void work_set_clock(struct work *work, const struct cuda_clock *clock);
void work_add_gpu(struct work *work, const struct cuda_device *device, const char *name,
		  const char *uuid);

/* Forgets the writer's ids, for a new segment. */
void work_renew(struct work *work);

/* Writes the work whose call is known or overdue; with `is_last`, all of it. */
void work_settle(struct work *work, int64_t now_ns, bool is_last);

void work_deinit(struct work *work);

/* The word for an enum cuda_memory, or NULL. */
const char *work_memory_name(unsigned memory);
