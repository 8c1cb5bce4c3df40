/*
 * A kernel's instructions with their stall samples and exact counts. These have no time, so the
 * model's selection does not narrow them.
 */
#pragma once

#include "analysis/gpu/op.h"
#include "analysis/gpu/stalls.h"
#include "model/model.h"

/* The GPU_COST_ metrics of format/gpu_metrics.h. */
enum gpu_count {
	COUNT_WARPS,
	COUNT_THREADS,
	COUNT_THREADS_ON,
	COUNT_SECTORS,
	COUNT_IDEAL_SECTORS,
	COUNT_LOCAL_SECTORS,
	COUNT_WAVEFRONTS,
	COUNT_IDEAL_WAVEFRONTS,
	COUNT_DIVERGENT,
	COUNT_KINDS
};

struct gpu_cost {
	int64_t counts[COUNT_KINDS];
	int64_t samples, stalls[STALL_COUNT];
	int64_t repeats; /* GPU_COST_REPEATS */
};

/* What one warp's access needs; all 0 if that is not known. */
struct gpu_spread {
	unsigned transactions, ideal; /* sectors, or in shared memory wavefronts */
	unsigned threads, addresses;  /* the different ones that they use */
	bool may_be_fewer; /* a test that could not be worked out may keep threads from it */
	bool is_scaled;	   /* it holds unless an argument that multiplies the index is small */
};

struct gpu_instruction {
	int64_t address;
	const char *mnemonic, *operands; /* "" if only its cost was recorded */
	struct gpu_op op;		 /* a generic access has the space that its counts show */
	enum flow flow;
	const struct gpu_instruction *target; /* of a direct branch or jump */
	bool starts_block;

	struct places places; /* empty without line information */
	struct place place;   /* the innermost of them outside the toolkit's headers */

	struct gpu_cost cost;
	/* By reason: the instruction that its samples waited for, if that is known. */
	const struct gpu_instruction *causes[STALL_COUNT];
	/* Its samples, less those waits, plus the waits of others for it. */
	int64_t blamed;

	unsigned vector_bits; /* that it and the thread's accesses next to it move; 0 if alone */
	struct gpu_spread predicted;
};

struct gpu_code {
	VEC(struct gpu_instruction) instructions; /* by address */
	struct gpu_cost total;
	bool has_text, has_lines;
	bool is_ptx; /* it ran in the emulator, and nothing about it has a time */
};

/* `code` starts zeroed, borrows from the model, and needs gpu_code_deinit() after a failure too. */
MUST_USE struct err *gpu_code_load(struct model *model, int64_t function, struct gpu_code *code);
void gpu_code_deinit(struct gpu_code *code);

/* The code that is, or inlines, a device function of this name, whatever its scope; else 0. */
uint32_t gpu_code_holding(const struct model *model, const char *name);

const char *gpu_count_name(enum gpu_count count);

void gpu_cost_add(struct gpu_cost *sum, const struct gpu_cost *cost);

/* Samples if the code has any, else runs by warps. */
static inline int64_t gpu_cost_weight(const struct gpu_code *code, const struct gpu_cost *cost)
{
	return code->total.samples ? cost->samples : cost->counts[COUNT_WARPS];
}

/* The costs of one source line. */
struct gpu_line {
	struct place place;
	struct gpu_cost cost;
	int64_t weight, blamed;
};

struct gpu_lines {
	struct gpu_line *items; /* a vector, by weight or `blamed`, whichever is more */
	size_t count, capacity;
};

/* Adds the lines that have a weight, by each instruction's `place`. */
MUST_USE struct err *gpu_code_lines(const struct gpu_code *code, struct gpu_lines *lines);
