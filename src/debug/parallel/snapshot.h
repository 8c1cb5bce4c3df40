/*
 * What some stopped processes are doing, gathered from all of them at once. A process that cannot
 * answer has a `problem`, and holds up no other.
 */
#pragma once

#include "debug/parallel/peek.h"
#include "debug/session.h"

enum snapshot_part {
	SNAPSHOT_STACKS = 1,	  /* of the threads that run the program's own code */
	SNAPSHOT_ALL_THREADS = 2, /* and of the others */
	SNAPSHOT_LOCALS = 4,
	SNAPSHOT_MESSAGES = 8,
	SNAPSHOT_LAUNCHES = 16,
	SNAPSHOT_LOCKS = 32,
};

enum { SNAPSHOT_DEEPEST = 200 };

/* What a thread sleeps on. */
enum lock_kind {
	LOCK_NONE,
	LOCK_MUTEX,
	LOCK_RWLOCK,
	LOCK_JOIN,
	LOCK_CONDITION,
	LOCK_BARRIER,
	LOCK_SEMAPHORE
};

struct lock_wait {
	enum lock_kind kind;
	const char *name; /* its symbol or address */
	int holder_tid;	  /* 0 if unknown */
	bool has_timeout, is_shared;
};

struct seen_thread {
	int id, tid;		/* 0 on the GPU */
	struct gpu_focus focus; /* set on the GPU */
	bool is_cause;		/* of a stop by a signal or a fault */
	bool is_hidden;		/* it only runs a library's code */
	struct debug_frames frames;
	struct debug_values *locals; /* for each frame, if they were asked for; most are empty */
	const char *mpi_function;    /* that it is blocked in, or polls with */
	bool is_polling;
	struct lock_wait lock;
};

struct snapshot {
	struct debuggee *process;
	size_t session_ranks;
	struct arena arena;
	struct places places;
	const char *problem;
	VEC(struct seen_thread) threads;
	struct gpu_kernels kernels;

	struct probe probe; /* zeroed if the process has none */
	bool has_probe;
	bool has_gone_on; /* it has been seen to end a call since */
	struct LIST(struct probe_thread) mpi_threads;
	struct LIST(struct probe_operation) operations;
	struct LIST(struct probe_channel) channels;
	struct LIST(struct probe_team) teams;
	struct LIST(struct probe_launch) launches; /* that have not ended, oldest first */
};

struct snapshots {
	struct session *session;
	struct ranks taken;	/* those that were stopped, and answered */
	struct snapshot *ranks; /* for every rank of the session */
	unsigned parts;
};

/* Start with a zeroed struct. Leaves what is selected in each process as it was. */
MUST_USE struct err *snapshots_take(struct snapshots *snapshots, struct session *session,
				    const struct ranks *ranks, unsigned parts);
void snapshots_deinit(struct snapshots *snapshots);

/* A line for each reason why some of `ranks` are not in `taken`. */
void snapshots_put_missing(FILE *out, const struct snapshots *snapshots, const struct ranks *ranks);

/* NULL if there is none. */
const struct seen_thread *snapshot_thread(const struct snapshot *snapshot, int tid);

/* Its innermost frame of the program's own code, else its innermost; never NULL. */
const struct debug_frame *seen_thread_place(const struct seen_thread *thread);

/* "MPI_Recv". */
const char *mpi_function_name(unsigned function);

/* "rank 3" or "ranks 0-2,4". */
void ranks_put_named(FILE *out, const struct ranks *set);
json_t *ranks_json(const struct ranks *set);
