/*
 * The mix of instructions: CPU time, or a count, by the class of instruction that it belongs to.
 * It needs no counters, only the instructions that a recording stores.
 *
 * An interrupt waits for the instruction in progress, so a sample is charged to the instruction
 * before the one that it landed on. Simulated counts are exact, and are not moved.
 *
 *	AUTO(mixer_deinit) struct mixer mixer = { 0 };
 *	TRY(mixer_init(&mixer, model));
 *	struct mix mix = { 0 };
 *	mix_add(&mix, &mixer, sample->stack, sample->weight_ns);
 */
#pragma once

#include "analysis/cpu/opcode.h"

struct mix {
	int64_t all; /* without markers, such as [kernel] */
	int64_t classes[CLASS_COUNT];
	int64_t memory_operands; /* the part of the scalar and vector classes that uses memory too
				  */
};

/* The instruction that a frame's weight is charged to. */
struct culprit {
	struct opcode opcode;
	uint32_t file, line;
};

struct mixer {
	const struct model *model;
	struct culprit *culprits; /* by frame */
};

/* Scans the instructions once. Call mixer_deinit() even if it fails. */
MUST_USE struct err *mixer_init(struct mixer *mixer, struct model *model);
void mixer_deinit(struct mixer *mixer);

void mix_add(struct mix *mix, const struct mixer *mixer, int64_t stack, int64_t weight);

/* Adds `weights`, which are by stack, of the stacks that end in `routine`; of all if that is 0. */
void mix_add_stacks(struct mix *mix, const struct mixer *mixer, const int64_t *weights,
		    uint32_t routine);

struct routine_mix {
	uint32_t routine;
	struct mix mix;
};

struct routine_mixes {
	struct routine_mix *items; /* a vector, heaviest first */
	size_t count, capacity;
};

/* The mix of each routine that a stack ends in, and of them all. `weights` are by stack. */
MUST_USE struct err *mix_by_routine(const struct mixer *mixer, const int64_t *weights,
				    struct routine_mixes *routines, struct mix *whole_out);

static inline int64_t mix_scalar(const struct mix *mix)
{
	return mix->classes[CLASS_SCALAR_INTEGER] + mix->classes[CLASS_SCALAR_FLOAT];
}

/* Of all widths. */
int64_t mix_vector(const struct mix *mix);
