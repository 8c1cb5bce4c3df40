/* Places on a GPU, and questions that take several of a target's operations. */
#pragma once

#include "debug/target.h"

enum { WARP_LANES = 32 };

static inline bool triple_equal(struct triple a, struct triple b)
{
	return a.x == b.x && a.y == b.y && a.z == b.z;
}

/* Its position within `size`, with x running fastest. */
static inline uint64_t triple_index(struct triple triple, struct triple size)
{
	return ((uint64_t)triple.z * size.y + triple.y) * size.x + triple.x;
}

static inline struct triple triple_at(uint64_t index, struct triple size)
{
	uint64_t width = size.x, height = size.y;
	if (!width || !height)
		return (struct triple){ 0 };
	return (struct triple){ index % width, index / width % height, index / width / height };
}

/* Reads "3", "3,4" or "(3, 4, 0)". Returns where it ends, or NULL. */
const char *triple_parse(const char *text, struct triple *triple_out);

struct triple_text {
	char text[40];
};
struct triple_text triple_text(struct triple triple);

static inline bool gpu_focus_equal(const struct gpu_focus *a, const struct gpu_focus *b)
{
	return a->is_set == b->is_set &&
	       (!a->is_set || (a->kernel == b->kernel && triple_equal(a->block, b->block) &&
			       triple_equal(a->thread, b->thread)));
}

/* The block that has the focus. */
struct gpu_block {
	struct gpu_focus focus;
	struct gpu_kernel kernel;
	struct gpu_threads threads;
};

/* Fails if the focus is on the host. */
MUST_USE struct err *gpu_block_read(struct target *target, struct arena *arena,
				    struct gpu_block *block_out);

static inline uint64_t gpu_block_warp(const struct gpu_block *block, struct triple thread)
{
	return triple_index(thread, block->kernel.block) / WARP_LANES;
}
