/*
 * Runs kernels. Workers take the blocks of a grid in order, and switch between a block's warps only
 * when one waits or has had its turn. An observer sees what threads do, and may pause them.
 */
#pragma once

#include "emulate/exec/memory.h"
#include "emulate/exec/program.h"

enum { MAX_PARAMETER_BYTES = 32768, MAX_BLOCK_THREADS = 1024, MAX_WORKERS = 256 };

enum fault_kind {
	FAULT_NONE,
	FAULT_OUT_OF_BOUNDS,
	FAULT_MISALIGNED,
	FAULT_USE_AFTER_FREE,
	FAULT_INVALID_FREE,
	FAULT_UNINITIALIZED,
	FAULT_RACE,
	FAULT_DIVERGENT_BARRIER,
	FAULT_WARP_MASK,
	FAULT_DEADLOCK,
	FAULT_ASSERTION,
	FAULT_TRAP,
	FAULT_STACK_OVERFLOW,
	FAULT_BAD_CALL,
	FAULT_UNSUPPORTED,
	FAULT_NO_MEMORY, /* the host's */
	FAULT_FORBIDDEN, /* by the program's own permissions */
};

/* A thread, and what it was doing. */
struct actor {
	const struct instruction *instruction; /* NULL if there is no such actor */
	uint64_t block;			       /* its position in the grid */
	uint32_t thread;
	const char *verb; /* "reads", "waits" */
};

/* An allocation or variable. */
struct region {
	uint64_t start, size_bytes; /* in its own space */
	enum ptx_space space;	    /* PTX_GLOBAL, PTX_SHARED or PTX_LOCAL */
	struct allocation *allocation;
	const struct ptx_variable *variable;
};

struct fault {
	enum fault_kind kind;
	struct actor actor, other;
	uint32_t threads; /* that did the same at once */
	uint64_t address;
	unsigned access_bytes; /* 0 unless it is about an access */
	struct region region;  /* that the access was meant for; of size 0 if there is none */
	const struct allocation *part; /* of the region's allocation, or NULL */
	char detail[200];
};

struct block;
struct launch;
struct piece;
struct barrier;
struct worker;

/* Each may be NULL. They are called on the workers, at once for different blocks. */
struct observer {
	void (*block_begins)(struct block *block);
	void (*block_ends)(struct block *block);
	/* Before an access to shared or global memory, and after one that is not weak. */
	void (*accesses)(struct warp *warp, const struct op *op, const struct piece *piece);
	void (*has_accessed)(struct warp *warp, const struct op *op, const struct piece *piece);
	void (*fences)(struct warp *warp, enum access_scope scope);
	void (*lanes_meet)(struct warp *warp, uint32_t lanes);
	void (*warp_arrives)(struct warp *warp, const struct barrier *barrier);
	void (*barrier_opens)(struct block *block, const struct barrier *barrier);
	/*
	 * Before each instruction of a program that `keeps_registers`; the warp's `mask` and
	 * `frame` are valid until it returns.
	 */
	void (*steps)(struct warp *warp, const struct instruction *instruction);
	/* Before these lanes begin a basic block. If it says so, the warp yields instead. */
	bool (*pauses)(struct warp *warp, const struct basic_block *block, uint32_t lanes);
	/* After each of a worker's blocks has had a turn. */
	void (*pass_ends)(struct worker *worker);
	/* Returns whether to go on, which is ignored for faults that a thread cannot survive. */
	bool (*faults)(struct launch *launch, const struct fault *fault);
};

/* The state that outlives launches. Zero it, set the first fields, and call machine_init(). */
struct machine {
	unsigned worker_count;
	uint64_t seed;	  /* if not 0, one worker runs blocks and warps in an order that it gives */
	int64_t alone_ns; /* a launch gets further workers only after this time */
	const struct observer *observer;
	void *observer_state;
	struct memory memory;

	uint64_t stack_bytes, heap_bytes, heap_used_bytes;
	struct allocation *parameters, *grid_workspace;
	struct bytes output; /* of printf, until the owner takes it */
	struct map textures; /* by handle: `struct texture *` */
	uint64_t launches;
	struct crew *crew;
};

struct launch {
	struct machine *machine;
	struct program *program;
	uint32_t grid[3], block[3];
	uint32_t dynamic_shared_bytes;
	uint32_t resident_blocks; /* the most that run at once */
	uint32_t multiprocessors;
	uint32_t blocks_in_turns; /* that a worker runs together; 0 leaves that to it */
	bool is_cooperative;
	const void *parameters;

	struct fault fault; /* the one that ended it */

	/* The rest is the executor's. */
	uint64_t block_count;
	uint32_t block_threads, shared_bytes, stack_bytes;
	pthread_mutex_t lock;
	bool is_stopped, polls_host;
	uint64_t next_block, resident, changes;
	uint64_t stuck_at[MAX_WORKERS];
	int64_t start_ns;
};

MUST_USE struct err *machine_init(struct machine *machine);
void machine_deinit(struct machine *machine);

/* Runs to the end, and adds to the program's counts. One launch at a time. */
void launch_run(struct launch *launch);
