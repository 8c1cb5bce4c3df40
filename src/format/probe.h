/*
 * The tables that the debugger's two preloaded libraries keep in a debugged process. The debugger
 * reads them from the stopped process's memory, so it needs neither a call into the program nor
 * debug information for MPI, CUDA or the C library. Ranks are those of MPI_COMM_WORLD.
 */
#pragma once

#include "base/macros.h"

#define PROBE_LIBRARY "libwarpline-debug.so"
#define PROBE_HEAP_LIBRARY "libwarpline-debug-heap.so"
#define PROBE_HEAP_VARIABLE "WARPLINE_HEAP_GUARD" /* "after", "before" or "aligned" */

enum {
	PROBE_FRAMES = 16,
	PROBE_THREADS = 1024,
	PROBE_OPERATIONS = 65536,
	PROBE_CHANNELS = 65536,
	PROBE_TEAMS = 16384,
	PROBE_LAUNCHES = 4096,
	PROBE_CONTEXTS = 64,
	PROBE_ANY = -1, /* as a peer or a tag */
};

struct probe_table {
	uint64_t address, count;
	uint64_t dropped; /* what found no room */
};

/* Return addresses from the innermost on, until a 0. */
struct probe_stack {
	uint64_t returns[PROBE_FRAMES];
};

enum probe_doing { PROBE_OUTSIDE, PROBE_BLOCKED, PROBE_POLLING };

/* A thread that has called MPI. */
struct probe_thread {
	int32_t tid;
	uint16_t doing;	   /* enum probe_doing */
	uint16_t function; /* enum mpi_function */
};

/* A send, receive or part in a collective that has begun, and that the program has not seen end. */
struct probe_operation {
	int64_t communicator, bytes;
	/* The how-manyth send on its channel, receive of the process, or collective of its team. */
	int64_t order;
	int32_t peer, tag; /* a collective's peer is its root */
	int32_t waiter;	   /* the thread that is blocked on it, or 0 */
	uint16_t function;
	uint8_t kind; /* enum operation_kind; 0 in a free row */
	bool is_done;
	struct probe_stack stack;
};

/* The messages between this rank and one peer with one tag. */
struct probe_channel {
	int64_t communicator;
	int32_t peer, tag;
	int64_t sent, received; /* sends begun, receives ended */
	int64_t last_bytes;
	struct probe_stack last_send;
};

/* A communicator, window or file on which this rank has begun a collective. */
struct probe_team {
	int64_t communicator, collectives;
	uint64_t members_address, member_count; /* of int32_t */
};

/* It has ended once the row of marks of its context holds `serial` at the launch's own index. */
struct probe_launch {
	uint32_t serial; /* 0 in a free row */
	uint32_t context;
	uint32_t grid[3], block[3];
	uint64_t stream;
	char name[256];
	struct probe_stack stack;
};

enum probe_stage { PROBE_NO_MPI, PROBE_UNKNOWN_MPI, PROBE_MPI, PROBE_FINALIZED };

/* What would end the job. It is set while the library raises SIGTRAP, just before. */
enum probe_alarm { PROBE_NO_ALARM, PROBE_ABORT, PROBE_MPI_ERROR, PROBE_EARLY_EXIT };

/* The symbol `warpline_probe`. */
struct probe {
	uint32_t stage;	      /* enum probe_stage */
	uint32_t alarm;	      /* enum probe_alarm */
	int64_t code;	      /* of the abort or the error */
	uint64_t ranks;	      /* 0 until MPI is initialised */
	uint64_t calls;	      /* of MPI, that have ended */
	uint64_t is_threaded; /* with MPI_THREAD_MULTIPLE */
	char error[512];
	struct probe_table threads, operations, channels, teams, launches;
	uint64_t mark_addresses[PROBE_CONTEXTS]; /* each of PROBE_LAUNCHES times uint32_t */
};

enum { PROBE_GUARDED_BLOCKS = 24576, PROBE_OWN_SITES = 32768, PROBE_SITES = 262144 };

/* A stack that allocates or frees. */
struct probe_site {
	struct probe_stack stack;
	uint64_t blocks, bytes;
	uint64_t leaked_blocks, leaked_bytes;
};

struct probe_block {
	uint64_t address, size_bytes; /* the address is 0 in a free row */
	uint32_t site;
	uint32_t freeing_site; /* 1 more than its index; 0 while the block lives */
	uint32_t lead_bytes;   /* from the start of the memory around it */
	uint32_t next_free;
};

enum probe_fault {
	PROBE_NO_FAULT,
	/* These abort. */
	PROBE_OVERWRITTEN,
	PROBE_FREED_TWICE,
	/* This raises SIGTRAP at exit. */
	PROBE_LEAKED,
};

/* The symbol `warpline_heap_probe`. */
struct heap_probe {
	/* The blocks beside a guard page. Dropped ones of the program's own have only a pattern. */
	struct probe_table guarded;
	/* Those of the program's own code. Those of libraries follow from PROBE_OWN_SITES on. */
	struct probe_table sites;
	uint64_t library_bytes;
	uint32_t page_bytes;
	uint32_t fault; /* enum probe_fault */
	struct probe_block faulty;
	int64_t fault_offset; /* of a byte that was overwritten, from the block's address */
};
