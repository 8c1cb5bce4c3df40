/*
 * One kernel and all that it calls, decoded for running. A PTX instruction becomes one or more ops,
 * each of which works on all 32 lanes of a warp. A register is a row of 32 values of 4 or 8 bytes,
 * or for a predicate one word with a bit for each lane.
 */
#pragma once

#include "base/map.h"
#include "emulate/ptx/ptx.h"

enum { LANES = 32, OP_NEAR_OPERANDS = 5, OP_MAX_RESULTS = 8 };
#define ALL_LANES UINT32_MAX

/* Where shared and local memory lie among generic addresses. No host has such addresses. */
#define SHARED_WINDOW (UINT64_C(1) << 56)
#define LOCAL_WINDOW (UINT64_C(2) << 56)
#define WINDOW_BYTES (UINT64_C(1) << 32)

/* A block's own shared memory starts here, after that of the toolkit's headers. */
enum { RESERVED_SHARED_BYTES = 1024 };

struct op;
struct warp;

/* `registers` is for op_row(). */
#define HANDLER(name)                                                                              \
	void name(const struct op *op __attribute__((unused)),                                     \
		  uintptr_t registers __attribute__((unused)),                                     \
		  struct warp *warp __attribute__((unused)))
typedef HANDLER(op_handler);

enum row_kind { ROW_NONE, ROW_PREDICATE, ROW_NARROW, ROW_WIDE };

static inline size_t row_bytes(enum row_kind kind)
{
	return kind == ROW_WIDE ? 8 * LANES : kind == ROW_NARROW ? 4 * LANES : 4;
}

/*
 * An operand is the address of a constant row, or INT64_MIN plus an offset in the frame. A handler
 * may write all lanes of its results: `kept` tells the caller which to preserve for idle lanes.
 */
struct op {
	op_handler *run;
	int64_t at[OP_NEAR_OPERANDS]; /* the first of `operands` */
	uint32_t variant;
	uint32_t instruction;
	union {
		const struct site *site;
		const void *detail;
		op_handler *inner;
	};

	int64_t guard; /* 0 if it has none */
	uint32_t guard_flip;
	uint16_t kept; /* an enum row_kind for each result, in two bits each */
	uint8_t result_count, operand_count;
	int64_t *operands; /* the results, then the sources */
	bool starts_instruction;
};

static inline void *op_row(uintptr_t registers, int64_t operand)
{
	return (void *)((uintptr_t)operand + (registers & (uintptr_t)(operand >> 63)));
}

enum access_kind { ACCESS_LOAD, ACCESS_STORE, ACCESS_ATOMIC };

static inline const char *access_verb(enum access_kind kind)
{
	return kind == ACCESS_LOAD ? "reads" : kind == ACCESS_STORE ? "writes" : "updates";
}

enum access_order { ORDER_WEAK, ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_BOTH };
enum access_scope { SCOPE_NONE, SCOPE_BLOCK, SCOPE_DEVICE };

/* What an address was computed from, as far as the code shows. */
struct origin {
	uint64_t parameters; /* a bit for each 8 bytes of the kernel's */
	const struct ptx_variable *variable;
	bool is_unknown;
};

/* An op that accesses memory. */
struct site {
	int64_t offset;
	uint32_t index, instruction;
	uint8_t bytes;		 /* that one lane moves */
	uint8_t element_bytes;	 /* of each register's part of that */
	uint8_t address_at;	 /* which operand it is; the values to store follow */
	bool is_wide, is_signed; /* the address's row; a loaded element */
	bool is_volatile;
	enum ptx_space space;
	enum access_kind kind;
	enum access_order order;
	enum access_scope scope;
	struct origin origin;
};

enum ending {
	END_JUMP,   /* to `next` */
	END_BRANCH, /* to `target`, for the lanes that the guard lets through */
	END_SWITCH,
	END_CALL,
	END_RETURN,
	END_EXIT,
	END_BARRIER,
	END_EXCHANGE, /* waits for other lanes of the warp: a shuffle, vote or the like */
};

struct edge {
	struct basic_block *to;
	uint32_t rank; /* of two paths in one frame, the one with the lower rank runs first */
	bool loops;
};

struct basic_block {
	const struct op *ops, *last; /* `last` follows the ops; it has the ending's operands */
	enum ending ending;
	uint32_t index;
	bool has_guards;
	bool is_simple;	 /* it has none, and ends in a jump, a branch or a plain barrier */
	bool only_exits; /* nothing but jumps lies between it and the kernel's end */
	struct edge next, target;
	struct edge *cases;
	uint32_t case_count;
	uint32_t first_op, op_count; /* in the program's; `op_count` includes `last` */
};

/* A parameter or variable, in a frame's local memory, in shared memory or among a kernel's. */
struct slot {
	const struct ptx_variable *variable;
	uint32_t offset, size_bytes;
};

struct slots {
	struct slot *items;
	size_t count, capacity;
};

struct routine {
	const struct ptx_function *function;
	uint32_t index, first_block, block_count, first_instruction;
	uint32_t register_bytes, local_bytes;
	struct slots results, parameters, variables;
	int64_t *registers; /* the operand for each of the function's; see `keeps_registers` */
};

/* The detail of a call. */
struct call {
	const struct routine *callee; /* NULL if the op's operand holds its address */
	struct slot *results, *arguments;
	uint32_t result_count, argument_count;
};

enum count {
	COUNT_WARPS,
	COUNT_THREADS,
	COUNT_THREADS_OFF,
	COUNT_SECTORS,
	COUNT_IDEAL_SECTORS,
	COUNT_LOCAL_SECTORS,
	COUNT_WAVEFRONTS,
	COUNT_IDEAL_WAVEFRONTS,
	COUNT_DIVERGENT,
	COUNT_REPEATS, /* atomics on the address that the one before them used */
	COUNT_KINDS
};

struct instruction {
	const struct ptx_instruction *source;
	const struct routine *routine;
	uint32_t block;
	uint64_t counts[COUNT_KINDS]; /* over all launches, until the owner resets them */
};

struct program_options {
	bool is_strict;	      /* puts gaps between shared variables, and finds origins */
	bool keeps_registers; /* for a debugger: a row for each, and a block for each instruction */
};

struct program {
	struct program_options options;
	VEC(struct routine *) routines; /* the kernel is first */
	struct map routine_at;		/* by the function's address */
	VEC(struct instruction) instructions;
	VEC(struct basic_block) blocks;
	VEC(struct op) ops;
	VEC(struct op) prologue; /* to be run once on a warp's frame, before any block uses it */
	VEC(struct site *) sites;

	struct slots parameters, shared;
	uint32_t parameter_bytes;
	uint32_t static_shared_bytes; /* as CUDA counts it */
	uint32_t dynamic_shared_offset;
	uint32_t stack_bytes; /* the most that a thread can need, unless it recurses */
	bool may_recurse, uses_reserved_shared;
	bool signals_in_shared; /* it has a fence, or waits in a loop on a volatile */
	struct arena arena;
};

/*
 * The module must be loaded, and outlive the program. An instruction that is not supported is no
 * error until a thread reaches it.
 */
MUST_USE struct err *program_new(const struct ptx_function *kernel, struct program_options options,
				 struct program **program_out);

/* Accepts NULL. */
void program_free(struct program *program);

/* Whether any path through one routine leads from the end of a block to another. */
bool program_reaches(const struct program *program, const struct basic_block *from,
		     const struct basic_block *to);

static inline const struct ptx_function *program_kernel(const struct program *program)
{
	return program->routines.items[0]->function;
}

static inline const struct slot *slots_find(const struct slots *slots,
					    const struct ptx_variable *variable)
{
	VEC_FOR(slot, slots)
		if (slot->variable == variable)
			return slot;
	return NULL;
}
