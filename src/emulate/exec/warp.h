/*
 * The state of running threads. The lanes of a warp that are at the same instruction of the same
 * call form a path; paths run one at a time, and join when they meet again.
 */
#pragma once

#include <setjmp.h>

#include "emulate/exec/launch.h"
#include "emulate/exec/rows.h"

enum { MAX_WARPS = MAX_BLOCK_THREADS / LANES, BARRIERS = 16, EXCHANGE_SOURCES = 4 };

struct frame {
	uintptr_t registers; /* for op_row() */
	const struct routine *routine;
	struct frame *parent;
	const struct basic_block *call; /* in the parent */
	uint32_t depth, lanes;		/* those that have not returned */
	uint32_t local_start, local_end;
};

enum path_state {
	PATH_READY,
	PATH_DEFERRED, /* it seems to wait for another, and lets the rest go first */
	PATH_AT_EXCHANGE,
	PATH_AT_BARRIER,
};

/* A waiting path is at the end of its `block`, and any other at the start. */
struct path {
	const struct basic_block *block;
	struct frame *frame;
	uint32_t mask, rank;
	enum path_state state;
	uint32_t barrier;
};

/* The offsets of a warp's addresses from that of its first active lane, and what they imply. */
struct pattern {
	ROW_ALIGNED int32_t deltas[LANES]; /* 0 for idle lanes */
	uint32_t mask;
	int32_t low, high;
	uint32_t all_bits;     /* of any delta */
	uint8_t runs, repeats; /* a bit for each 8 lanes that use consecutive, or equal, words */
	bool is_row;	       /* all 32 use consecutive words */
	uint8_t ideal;
	uint32_t version;	  /* changes with the rest */
	uint8_t transactions[32]; /* by the first address's low bits; 0 until known */
};

/* What a worker remembers of a site. */
struct memo {
	struct pattern pattern;
	uint64_t start, reach_bytes; /* of the last region, in the site's terms; 0 if none */
	char *host;		     /* of global memory */
	struct region region;
	uint64_t transactions[3], ideal[2], repeats; /* global, shared and local */
	uint64_t last_address;

	/* For words: the values of the first lane's register with which the access repeats. */
	uint64_t least, span;
	uint64_t least_address; /* in the region's space */
};

/* The part of a warp's access that lies in one region. */
struct piece {
	char *host;
	uint64_t address; /* in the region's space */
	const struct pattern *pattern;
	const struct region *region;
	unsigned bytes;
	uintptr_t registers;
};

struct block_tally {
	uint64_t warps, threads, divergent;
};

struct worker {
	struct launch *launch;
	unsigned index;
	struct memo *memos;
	struct block_tally *tallies;
	uint64_t *threads_off; /* by instruction */
	VEC(struct block *) resident, spare;
	VEC(struct frame *) frames;
	struct frame **free_frames; /* by routine, linked through `parent` */
	struct map reachable;	    /* what program_reaches() said, plus 1 */
	bool has_changed_memory;
	uint64_t random;
	jmp_buf escape;
};

enum { UNDEFINED_ROWS = 16 };

/* The lanes of rows that hold no defined value; see undefined.h. */
struct undefined {
	unsigned count;
	uint32_t lanes[UNDEFINED_ROWS];
	const void *rows[UNDEFINED_ROWS];
	struct actor shuffle; /* the last to give such a value */
};

struct warp {
	uint32_t mask; /* the lanes that run the current op */
	uint32_t alive;
	struct frame *frame;
	struct memo *memos;
	char *shared;
	const struct observer *observer;
	bool has_changed_memory, has_polled, has_polled_in_turn;
	bool has_arrived; /* at a barrier, with all its lanes */
	int32_t turn;	  /* the loop rounds that are left of it */
	uint32_t idle_rounds, turns;
	struct block *block;
	struct worker *worker;
	struct launch *launch;
	uint32_t index, path_count;
	struct path paths[LANES];

	ROW_ALIGNED uint32_t thread_ids[3][LANES];
	uint32_t staged[EXCHANGE_SOURCES][LANES]; /* the sources of lanes that wait to exchange */
	uint32_t result[LANES], result_predicate; /* of an exchange or a barrier */
	char *local;				  /* `stack_bytes` for each lane */
	struct frame *root;
	/* Under a strict program: the last real work of each lane that has exited. */
	const struct basic_block *last_work[LANES];
	uint32_t newly_exited;
	struct undefined undefined;
	/* A debugger's: the lanes that wait at a breakpoint, and those that may pass the next. */
	uint32_t held, excused;
};

struct barrier {
	uint32_t arrived, waiting; /* a bit for each warp */
	uint32_t parked;	   /* those of them that are already past it */
	uint32_t expected_warps;   /* 0 for all that are alive */
	uint32_t votes, threads;
	const struct basic_block *place; /* where the first thread came, and which it was */
	uint32_t first_thread;
};

struct block {
	struct launch *launch;
	struct worker *worker;
	uint64_t index;
	uint32_t ids[3];
	uint32_t warp_count, alive, runnable; /* a bit for each warp */
	struct warp *warps;
	char *shared;
	struct barrier barriers[BARRIERS];
	void *shadow; /* the observer's; it stays for the next block that uses this struct */
	size_t mapped_bytes;
};

enum warp_outcome {
	WARP_WAITS, /* or has ended */
	WARP_YIELDS,
	WARP_SPINS,
};

void warp_start(struct warp *warp);

/* Gives each runnable warp a turn. The result has a bit for each enum warp_outcome that one had. */
uint32_t warps_run(struct block *block);

/* Adds a path, or joins it to an equal one. */
void warp_put(struct warp *warp, struct path path);

static inline struct path path_along(struct path path, const struct edge *edge, uint32_t mask)
{
	return (struct path){ edge->to, path.frame, mask, edge->rank, PATH_READY, 0 };
}

static inline uint32_t warp_thread(const struct warp *warp, unsigned lane)
{
	return warp->index * LANES + lane;
}

static inline char *warp_local(const struct warp *warp, unsigned lane)
{
	return warp->local + (size_t)lane * warp->launch->stack_bytes;
}

static inline uint64_t worker_random(struct worker *worker)
{
	return hash_u64(worker->random += 0x9e3779b97f4a7c15);
}

/* The first of `lanes` at an op of `frame`, or at the call that led from the user's code to it. */
struct actor warp_actor(const struct warp *warp, const struct frame *frame, const struct op *op,
			uint32_t lanes, const char *verb);

/* Returns if the observer wants to go on. */
void warp_report(struct warp *warp, const struct fault *fault);

/* Ends the launch. */
_Noreturn void worker_stop(struct worker *worker, const struct fault *fault);

/* Ends the launch with a fault of the lanes that run `op`. */
_Noreturn PRINTF_LIKE(4) void warp_stop(struct warp *warp, const struct op *op,
					enum fault_kind kind, const char *detail, ...);
