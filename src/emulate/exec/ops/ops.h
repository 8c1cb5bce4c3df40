/* The handlers of ops, but for those that work lane by lane: see forms.h. */
#pragma once

#include "emulate/exec/program.h"

/* The results are the elements; then the address; then for a store the values. */
op_handler *ops_loader(const struct site *site);
op_handler *ops_storer(const struct site *site);

/* Gives all lanes the kernel's parameter at the offset `variant`, as the site describes it. */
HANDLER(op_load_parameter);

/* Before an access: operands are its address, and the loaded pointer that it was computed from. */
HANDLER(op_check_base);

/* Its results are the 4 words of cp.async's source; it reads as many bytes as operand 5 says. */
HANDLER(op_load_some);

/* The variant of op_atomic(), with the type in the next byte. */
enum atomic {
	ATOMIC_ADD,
	ATOMIC_AND,
	ATOMIC_OR,
	ATOMIC_XOR,
	ATOMIC_EXCHANGE,
	ATOMIC_COMPARE,
	ATOMIC_INCREMENT,
	ATOMIC_DECREMENT,
	ATOMIC_MIN,
	ATOMIC_MAX,
	/* On an mbarrier. */
	ATOMIC_ARRIVE,
	ATOMIC_ARRIVE_AND_DROP,
};

/* Operands: the old value, the address and two values. */
HANDLER(op_atomic);
HANDLER(op_fence); /* the variant is the scope */
HANDLER(op_sleep);

/* An mbarrier's word: its phase, and the arrivals that are expected and that are pending. */
enum { MBARRIER_PHASE_SHIFT = 63, MBARRIER_EXPECTED_SHIFT = 20, MBARRIER_COUNT_MASK = 0xfffff };

enum special {
	SPECIAL_THREAD, /* these four have an axis added */
	SPECIAL_BLOCK_SIZE = SPECIAL_THREAD + 3,
	SPECIAL_BLOCK = SPECIAL_BLOCK_SIZE + 3,
	SPECIAL_GRID_SIZE = SPECIAL_BLOCK + 3,
	SPECIAL_WARP = SPECIAL_GRID_SIZE + 3,
	SPECIAL_MULTIPROCESSOR,
	SPECIAL_MULTIPROCESSORS,
	SPECIAL_LAUNCH,
	SPECIAL_CLOCK,
	SPECIAL_TIME,
	SPECIAL_DYNAMIC_SHARED,
	SPECIAL_TOTAL_SHARED,
	SPECIAL_WORKSPACE_LOW,
	SPECIAL_WORKSPACE_HIGH,
	SPECIAL_ACTIVE_MASK,
	SPECIAL_LOCAL_START, /* of the frame */
	SPECIAL_PARAMETERS,  /* their address */
};

HANDLER(op_special); /* into a narrow row */
HANDLER(op_special_wide);
HANDLER(op_take_result); /* of an exchange or barrier */
HANDLER(op_take_predicate);
HANDLER(op_nothing);
HANDLER(op_trap);
HANDLER(op_unsupported); /* the detail is the reason */

/* Functions that the driver provides. The detail is a `struct call`. NULL if there is none. */
op_handler *ops_builtin(const char *name, unsigned argument_count, unsigned result_count);

/* D = A B + C, where A has m rows and B has n columns. */
struct matrix {
	unsigned m, n, k;
	enum ptx_type types[4]; /* of D, A, B and C */
	unsigned registers[4];
	bool saturates, uses_and;
};

/* Operands: the registers of D, A, B and C. The detail is a `struct matrix`. */
HANDLER(op_matrix_multiply);

/* Operands as for a load or store, and the stride last. The variant is from ops_matrix_variant().
 */
HANDLER(op_matrix_move);
uint32_t ops_matrix_variant(unsigned rows, unsigned columns, enum ptx_type type,
			    bool is_accumulator, bool is_transposed);

/* Between the 4 words that ldmatrix's lanes load and its results. The variant is 1 for .trans. */
HANDLER(op_rows_to_tiles);
HANDLER(op_tiles_to_rows);
HANDLER(op_transpose_tile);

/* The variant of the texture ops: the coordinates that there are, and these. */
enum {
	TEXTURE_AXES = 3,
	TEXTURE_IS_LAYERED = 4,
	TEXTURE_IS_CUBE = 8,
	TEXTURE_BY_INDEX = 16,
	TEXTURE_TRAPS = 32,
	TEXTURE_CLAMPS = 64,
	TEXTURE_GATHERS = 128,
	TEXTURE_PART_SHIFT = 8, /* a gather's channel, or the bytes of a surface's element */
};

/* Operands: the results, the handle, the layer, three coordinates, then any values to store. */
HANDLER(op_texture);
HANDLER(op_surface);
