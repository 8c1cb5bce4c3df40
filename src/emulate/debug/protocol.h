/*
 * What the emulator and its debugger say to each other over a socket. The emulator reports and then
 * waits for orders; the debugger knows the source, decides, and reads and writes values through the
 * process's memory. Both come from one build, so the structs travel as they are.
 */
#pragma once

#include <string.h>
#include <xxhash.h>

#include "format/emulator_journal.h"

#define PROBE_VARIABLE JOURNAL_VARIABLE_PREFIX "DEBUGGER" /* the socket's abstract name */

enum { PROBE_MAX_WATCHES = 16, PROBE_MAX_WATCH_BYTES = 1 << 16 };

enum probe_type {
	PROBE_HELLO = 1, /* struct probe_hello */
	PROBE_TEXT,	 /* PTX that may run later */
	PROBE_LOADED,	 /* a module's key, and the address of each of its `all_variables` */
	PROBE_LAUNCH,	 /* struct probe_launch */
	PROBE_PAUSE,	 /* struct probe_pause, and a struct probe_path for all that are running */
	PROBE_LAUNCH_END,
	PROBE_HOST_FAULT, /* it is the journal's last defect */
	PROBE_RESUMED,	  /* after a trap */
};

struct probe_head {
	uint64_t type, size_bytes; /* of what follows */
};

static inline uint64_t probe_module_key(const char *text)
{
	return XXH64(text, strlen(text), 0);
}

/* Addresses in the emulated process. */
struct probe_hello {
	uint64_t memory;    /* its struct memory */
	uint64_t attention; /* a byte; setting it makes a running kernel pause and report */
};

/* Its routines follow. */
struct probe_launch {
	uint64_t number;     /* from 0 */
	uint64_t parameters; /* their address on the device */
	uint32_t grid[3], block[3];
	uint64_t shared_bytes;
	uint32_t routine_count, instruction_count;
};

/* Then a uint32_t for each register, the offset of its row; and then the slots. */
struct probe_routine {
	uint64_t module;
	uint32_t function, first_instruction;
	uint32_t register_count, slot_count;
};
#define PROBE_NO_ROW UINT32_MAX

/* Where a variable lies: in the frame, in shared memory or among the kernel's parameters. */
struct probe_slot {
	uint32_t variable, offset;
};

enum probe_reason {
	PROBE_MARKED, /* some paths are held */
	PROBE_STEPPED,
	PROBE_STEPPER_ENDED,
	PROBE_WATCHED,
	PROBE_FAULTED, /* it is the journal's last defect, unless `is_known` */
	PROBE_ASKED,
};

struct probe_thread {
	uint64_t block;
	uint32_t thread, is_set;
};

struct probe_pause {
	uint32_t reason;
	uint32_t watches;	     /* a bit for each that was touched */
	uint32_t fault, space;	     /* enum fault_kind, enum ptx_space */
	uint32_t is_fatal, is_known; /* a GPU would end the kernel; the journal had it before */
	uint64_t address;
	struct probe_thread culprit;
};

enum probe_state { PROBE_READY, PROBE_HELD, PROBE_WAITING };

/* Lanes of a warp that are at one place. Its frames follow, from the innermost. */
struct probe_path {
	uint64_t block;
	uint64_t shared, local; /* addresses in the process; `local` is that of lane 0 */
	uint32_t warp, lanes;
	uint32_t state, frame_count;
	uint64_t stack_bytes; /* between the local memory of two lanes */
};

struct probe_frame {
	uint64_t rows;
	uint32_t routine, instruction; /* in a caller, the call */
	uint32_t local_start, local_end;
};

/* Only this thread's warp runs, and what it waits for, until the thread leaves the range. */
struct probe_step {
	struct probe_thread thread;
	uint32_t depth;	     /* of its frame; it always pauses in an outer one */
	uint32_t first, end; /* of the instructions that it may run there */
	uint32_t enters;     /* it pauses in a callee too */
	uint32_t is_single;  /* it pauses after each instruction, whatever the rest says */
};

struct probe_watch {
	uint64_t start, size_bytes;   /* in the process; a size of 0 watches nothing */
	uint32_t on_reads, on_writes; /* changes are always reported */
	struct probe_thread owner;    /* if set, the watch ends with that block */
};

/* The instructions at which warps are held follow, each a uint32_t. */
struct probe_orders {
	uint32_t traps; /* raise SIGTRAP and ask again; the rest is then ignored */
	uint32_t mark_count;
	struct probe_step step;
	struct probe_thread traced; /* it reports after each of its instructions */
	struct probe_watch watches[PROBE_MAX_WATCHES];
};
