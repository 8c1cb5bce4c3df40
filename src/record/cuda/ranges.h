/* One process's NVTX ranges and marks, which must come in the order of their times. */
#pragma once

#include "format/cuda_messages.h"
#include "record/run.h"

/* A zeroed struct, with the first two fields set, is empty. */
struct ranges {
	struct run *run;
	struct process *process;
	struct map lanes; /* by thread and domain: `struct lanes *`, while a range is open there */
	struct map started; /* by id: the `struct open_range *` that any thread may end */
	size_t open_count;
	int64_t lost;
};

enum { RANGES_MAX_OPEN = 1 << 16, RANGES_MAX_DEPTH = 1 << 12 };

/* `name` and `domain` are the writer's ids of the texts. */
void ranges_add(struct ranges *ranges, int tid, const struct cuda_range *range, int64_t name,
		int64_t domain);

/* Keeps the names of open ranges valid in a new segment. */
void ranges_renew(struct ranges *ranges);

/* Ends the ranges that are still open, and frees all but the count. */
void ranges_close(struct ranges *ranges, int64_t end_ns);
