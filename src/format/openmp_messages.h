/* What the agent says about OpenMP and OpenACC. Times are on the host clock. */
#pragma once

#include "base/macros.h"
#include "format/message.h"

enum {
	OPENMP_BEGIN = MESSAGE_BASE_OPENMP + 1,
	OPENMP_END,
	OPENMP_JOIN,
	OPENMP_WAIT,
	OPENMP_TASK,
	OPENMP_TALLY,
	OPENMP_FOLDED,
};

#define SUBJECT_OPENMP "OpenMP regions" /* of a note */

enum construct {
	/* Regions. */
	CONSTRUCT_PARALLEL,
	CONSTRUCT_TARGET,
	CONSTRUCT_TARGET_DATA,
	CONSTRUCT_TARGET_END_DATA,
	CONSTRUCT_TARGET_ENTER_DATA,
	CONSTRUCT_TARGET_EXIT_DATA,
	CONSTRUCT_TARGET_UPDATE,
	CONSTRUCT_ACC_COMPUTE,
	CONSTRUCT_ACC_DATA,
	CONSTRUCT_ACC_END_DATA,
	CONSTRUCT_ACC_ENTER_DATA,
	CONSTRUCT_ACC_EXIT_DATA,
	CONSTRUCT_ACC_UPDATE,
	CONSTRUCT_ACC_WAIT,
	CONSTRUCT_ACC_INIT,
	/* What happens inside them. */
	CONSTRUCT_TASK,
	CONSTRUCT_BARRIER,
	CONSTRUCT_TASKWAIT,
	CONSTRUCT_COPYPRIVATE,
	CONSTRUCT_CRITICAL,
	CONSTRUCT_LOCK,
	CONSTRUCT_ORDERED,
	CONSTRUCT_ATOMIC,
	CONSTRUCT_COUNT
};

static inline bool construct_is_lock(unsigned construct)
{
	return construct >= CONSTRUCT_CRITICAL;
}

enum {
	OPENMP_MAX_LEVELS = 16,	  /* of regions that one thread has opened */
	OPENMP_MAX_LISTED = 512,  /* threads of a team that have spans */
	OPENMP_LONG_NS = 1000000, /* whatever takes this long has a span */
};

struct openmp_begin {
	int64_t time_ns;
	uint64_t body; /* the function that holds the region's code; 0 if unknown */
	uint32_t stack;
	uint8_t construct;
	uint8_t level;
	uint16_t depth : 15;
	uint16_t is_in_team : 1; /* of several threads */
};

/* A thread's short waits that had no span: at barriers, then for locks. */
struct openmp_folded {
	int32_t tid;
	uint32_t ns[2];
	uint16_t count[2];
};

/* A thread's part in a region: up to the end of its last work. */
struct openmp_share {
	int64_t start_ns, end_ns;
	uint32_t id; /* 0 unless a task names it */
	uint32_t depth;
};

/* Each of `listed` threads follows as a `struct openmp_folded`; if traced, then as a share too. */
struct openmp_end {
	int64_t start_ns, end_ns;
	/* Summed over the threads. The imbalance includes that at the closing barrier. */
	int64_t imbalance_ns, closing_ns, lock_ns, overhead_ns;
	int64_t bytes;
	uint32_t threads; /* 0 if it is not a parallel region */
	uint16_t listed;
	uint8_t level;
	uint8_t is_traced;
};

/* From now on, this thread works for the regions that `tid` opens at `level`. */
struct openmp_join {
	int64_t time_ns;
	int32_t tid;
	uint32_t level;
};

struct openmp_wait {
	int64_t start_ns, end_ns;
	int64_t wake_ns; /* when `waker_tid` let it go on */
	uint64_t object;
	uint32_t stack;
	int32_t waker_tid; /* 0 if unknown */
	uint32_t construct;
	uint32_t unused;
};

struct openmp_task {
	int64_t start_ns, end_ns;
	int64_t created_ns; /* 0 if unknown */
	uint64_t code;
	uint32_t id, maker_id; /* 0 if no link names it */
	uint32_t depth;
	uint32_t unused;
};

/* Sums for one place in the code, over any threads of one team. */
struct openmp_tally {
	int64_t time_ns; /* of the last addition */
	uint64_t code;	 /* inside the construct's call, or the start of its body */
	int64_t count, thread_ns;
	int64_t lost_ns; /* the part of a wait that was for other threads */
	uint32_t threads;
	uint16_t construct;
	uint16_t has_folded; /* some had no span */
};

/* The payload of OPENMP_FOLDED. */
struct openmp_folded_at {
	int64_t time_ns;
	struct openmp_folded folded;
};
