/* Who waits for whom, in MPI and on the locks of POSIX threads, and whether that can ever end. */
#pragma once

#include "debug/parallel/traffic.h"

/* One thread's wait, or the same wait of several ranks. */
struct debug_wait {
	struct ranks ranks;
	int thread;
	const char *call; /* "MPI_Recv" or "pthread_mutex_lock" */
	struct debug_frame place;
	const char *text; /* "a message from rank 3 with tag 7" */
	struct ranks awaited_ranks;
	int awaited_thread; /* 0 if none is known */
	bool is_lock, is_polling, is_stuck;
};

struct debug_waits {
	bool is_job;
	VEC(struct debug_wait) waits;
	VEC(const char *) deadlocks; /* a sentence for each cause */
	struct ranks culprits;	     /* the ranks that those name */
	struct arena arena;
};

/* Start with a zeroed struct. The snapshots need stacks, messages and locks. */
MUST_USE struct err *debug_waits_find(struct debug_waits *waits, const struct traffic *traffic);
void debug_waits_deinit(struct debug_waits *waits);

void debug_waits_put_deadlocks(FILE *out, const struct debug_waits *waits);
void debug_waits_put(FILE *out, const struct debug_waits *waits);
json_t *debug_waits_json(const struct debug_waits *waits);

/* For the files of this module. */
MUST_USE struct err *debug_waits_add(struct debug_waits *waits, const struct debug_wait *wait);
MUST_USE struct err *debug_waits_find_in_mpi(struct debug_waits *waits,
					     const struct traffic *traffic);
MUST_USE struct err *debug_waits_find_on_locks(struct debug_waits *waits,
					       const struct snapshot *snapshot);

/* " (MPI_Recv at ring.c:12)" */
void debug_waits_put_place(FILE *out, const char *call, const struct debug_frame *place);
