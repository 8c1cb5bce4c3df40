/*
 * What emulated processes tell `warpline emulate` and `warpline check`. They append messages to one
 * file, which is read when the command has ended. Both sides come from one build, so the structs
 * travel as they are. Texts follow their struct, each ending in a zero byte.
 */
#pragma once

#include "base/macros.h"

#define JOURNAL_VARIABLE_PREFIX "WARPLINE_EMULATOR_"
#define JOURNAL_VARIABLE JOURNAL_VARIABLE_PREFIX "JOURNAL" /* the file's path */
#define JOURNAL_CHECK_VARIABLE JOURNAL_VARIABLE_PREFIX "CHECK"
#define JOURNAL_SEED_VARIABLE JOURNAL_VARIABLE_PREFIX "SEED"

/* The GPU that programs see. */
#define EMULATED_GPU_NAME "Warpline emulated GPU"
#define EMULATED_MEMORY_BYTES (UINT64_C(8) << 30)
enum {
	EMULATED_ARCHITECTURE = 90,
	EMULATED_MULTIPROCESSORS = 132,
	/* The limits of one multiprocessor. */
	EMULATED_WARPS = 64,
	EMULATED_BLOCKS = 32,
	EMULATED_REGISTERS = 65536,
	EMULATED_SHARED_BYTES = 233472,
};

enum journal_type {
	JOURNAL_BEGIN = 1, /* uint32_t pid, the program's name */
	JOURNAL_END,	   /* all that it counted has been written */
	JOURNAL_STACK,	   /* struct journal_stack; for each frame from the innermost, a uint64_t
			      address in a file and that file's path */
	JOURNAL_KERNEL,	   /* struct journal_kernel, its symbol, its locations, its instructions */
	JOURNAL_LAUNCH,
	JOURNAL_TRANSFER,
	JOURNAL_COUNTS, /* uint32_t kernel, then any number of struct journal_counts; they add up */
	JOURNAL_DEFECT, /* struct journal_defect and its texts */
	JOURNAL_REPEATS,
};

struct journal_head {
	uint32_t type, size_bytes; /* of what follows */
	uint64_t process;	   /* the numbers of stacks, kernels and defects are its own */
};

struct journal_stack {
	uint32_t number, count;
};

struct journal_kernel {
	uint32_t number, is_debug;
	uint32_t location; /* counts from 1; 0 for none, here and below */
	uint32_t location_count, instruction_count;
};

/* Then the file's path, and the symbol of the function. */
struct journal_location {
	uint32_t line, caller;
};

/* Then the opcode after its guard, and the operands. */
struct journal_instruction {
	uint32_t location;
	uint32_t flow; /* enum flow */
	uint32_t target;
};

struct journal_launch {
	uint32_t kernel, stack, stream;
	uint32_t grid[3], block[3];
	uint32_t registers; /* 0 if the program has no cubin that says */
	uint32_t static_shared_bytes, dynamic_shared_bytes;
};

struct journal_transfer {
	uint64_t bytes;
	uint32_t stack, stream;
	uint8_t is_fill;
	uint8_t source, destination; /* enum cuda_memory */
};

/* In the order of enum count, in emulate/exec/program.h. */
enum { JOURNAL_COUNT_KINDS = 10 };

struct journal_counts {
	uint64_t instruction, counts[JOURNAL_COUNT_KINDS];
};

/* Where a thread of the GPU was, or if `stack` is set, one of the host. */
struct journal_actor {
	uint32_t stack, line, ptx_line;
	uint32_t block[3], thread[3];
};

/* The texts of a defect, in order. Any may be empty. */
enum journal_text {
	JOURNAL_KIND,
	JOURNAL_DETAIL,
	JOURNAL_KERNEL_SYMBOL,
	JOURNAL_SPACE,	/* "global", "shared", "local" or "constant" */
	JOURNAL_REGION, /* "device", "managed", "pinned", "registered", "heap" or "variable" */
	JOURNAL_REGION_SYMBOL,
	/* These three for each of two actors. */
	JOURNAL_VERB,
	JOURNAL_FILE,
	JOURNAL_FUNCTION_SYMBOL,
	JOURNAL_ACTOR_TEXTS = 3,
	JOURNAL_TEXT_COUNT = JOURNAL_VERB + 2 * JOURNAL_ACTOR_TEXTS
};

struct journal_defect {
	uint32_t number, access_bytes;
	uint64_t count, address;
	uint64_t region_start, region_bytes;
	uint32_t allocated_stack, freed_stack;
	struct journal_actor actors[2];
};

struct journal_repeats {
	uint64_t defect, count; /* so far */
};
