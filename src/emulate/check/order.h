/*
 * Follows what orders the accesses of different threads. Each block has a clock, which ticks
 * whenever any of its threads synchronises, and an access is stamped with its time.
 */
#pragma once

#include "emulate/check/jobs.h"
#include "emulate/check/knowledge.h"
#include "emulate/exec/warp.h"

/* Each time below means the accesses before it. Arrays of two are by scope, less SCOPE_BLOCK. */
struct warp_order {
	uint32_t met_all, met_any;
	uint32_t last_fence[2], fenced[2]; /* of any lane; and that, when lanes last met */
	bool has_fenced, has_met_some, has_learned;
	struct knower *knower;
	/* By lane and level of party, if `has_fenced`: what its fences put before its next release.
	 */
	uint32_t released[2][LANES][3];
	uint32_t met[LANES][LANES]; /* what a lane knows of another, if `has_met_some` */
};

enum { LOGGED_READS = 4096, LOGGED_PATTERNS = 192 };

struct logged_read {
	uint64_t own;
	const struct op *op;
	uint32_t address;
	uint8_t pattern, bytes;
};

/* Reads of shared memory since the last barrier; see shortcuts.c. */
struct read_log {
	uint32_t count, pattern_count;
	uint32_t logged, written, examined; /* a bit for each variable's number */
	uint32_t set_ends[32];		    /* by that number: the end of one that is wholly set */
	uint8_t hints[256];		    /* by site: its last pattern */
	const struct pattern *sources[LOGGED_PATTERNS];
	struct pattern patterns[LOGGED_PATTERNS];
	struct logged_read reads[LOGGED_READS];
};

struct block_order {
	/* In packed accesses: the block, with its time too; its bits; and the time to its last
	 * barrier. */
	uint64_t block_start, now, block_mask, past_span;
	struct read_log *log;
	uint32_t time, barrier_time;
	uint32_t last_fence[2], fenced[2]; /* of any thread; and that, at the last barrier */
	struct knower *knower;
	struct shadow *shared;
	struct warp_order warps[];
};

struct checker {
	struct observer observer;
	pthread_mutex_t lock; /* for what follows */
	struct knowledge knowledge;
	bool has_releases;
	VEC(struct shadow *) shared_shadows; /* of this launch's blocks */
	VEC(struct allocation *) touched;    /* by this launch */

	struct jobs *jobs;
	struct packing packing;
	uint32_t last_time;
	bool has_strong_sites;
};

static inline struct checker *checker_of(const struct launch *launch)
{
	return launch->machine->observer_state;
}

/* The observer's hooks. */
void order_fence(struct warp *warp, enum access_scope scope);
void order_meet(struct warp *warp, uint32_t lanes);
void order_arrive(struct warp *warp, const struct barrier *barrier);
void order_open(struct block *block, const struct barrier *barrier);
void order_acquire(struct warp *warp, const struct op *op, const struct piece *piece);

/* For a store or atomic that is not weak, before it is made. */
void order_release(struct warp *warp, const struct op *op, const struct piece *piece);

/* As knowledge_search(), for an access that no barrier of the lane's own block precedes. */
unsigned order_knows(const struct warp *warp, unsigned lane, uint64_t block, uint32_t thread,
		     uint32_t time, bool is_flag);

/* The thread that made an access, and what it did. */
struct actor packed_actor(struct packing packing, const struct program *program, uint64_t access);

/* The observer's hook for accesses. */
void shortcuts_check(struct warp *warp, const struct op *op, const struct piece *piece);

/* For an access at `start` in the shadow, which lane 0 would pack as `own`. */
void races_check(struct warp *warp, const struct op *op, const struct piece *piece,
		 struct shadow *shadow, uint64_t start, uint64_t era, uint64_t own);

/* Made when first needed. */
struct shadow *checker_shadow(struct allocation *allocation);

/* The same, for an allocation that the launch may not have touched before. */
struct shadow *checker_touch(struct worker *worker, struct allocation *allocation);
_Noreturn void checker_out_of_memory(struct worker *worker);
