/*
 * Works out the integer instructions of SASS for one warp, as far as addresses need it: the low 32
 * bits. Each of the kernel's arguments is taken to be one large round number.
 */
#pragma once

#include "analysis/gpu/occupancy.h"
#include "analysis/gpu/op.h"

struct warp_value {
	bool is_known;
	bool is_assumed; /* an argument went into it */
	bool is_scaled;	 /* its differences between threads were multiplied by an argument */
	uint32_t lanes[WARP_THREADS];
};

enum { WARP_PREDICATES = 16 };

/* Zeroed, it knows nothing. */
struct warp {
	const struct gpu_shape *shape;
	struct warp_value registers[GPU_REGISTER_COUNT], predicates[WARP_PREDICATES];
};

/* Whatever it cannot work out becomes unknown. `op` is what sass_decode() gives. */
void warp_trace(struct warp *warp, const char *mnemonic, const char *operands,
		const struct gpu_op *op);

/* The threads that an instruction's predicate lets through, as bits. False if that is unknown. */
bool warp_guard(const struct warp *warp, const char *mnemonic, uint32_t *threads_out);

struct warp_value warp_address(const struct warp *warp, const char *operands,
			       const struct gpu_op *op);
