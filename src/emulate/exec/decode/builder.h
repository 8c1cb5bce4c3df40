/*
 * What the steps that make a program share. While a routine is decoded, an operand that is a
 * register holds INT64_MIN plus its number; allocate_rows() turns those into offsets.
 */
#pragma once

#include "emulate/exec/ops/forms.h"
#include "emulate/exec/ops/ops.h"

struct virtual_register {
	enum row_kind kind;
	bool is_scratch; /* not one of the PTX's */
};

/* Edges as the indexes of instructions, until all of a routine's blocks exist. */
struct exits {
	uint32_t target;
	const struct ptx_operand *cases;
};

/* What is known of a register that may hold a product; see fusions.c. */
struct product {
	const struct ptx_instruction *instruction;
	bool is_ruled_out, needs_copies;
	int64_t factors[2];
};

/* What is known of a register that may hold a pointer; see bases.c. */
struct base {
	bool is_loaded, is_address;
	int64_t row; /* 0 unless it is both */
};

struct builder {
	struct program *program;
	struct err *err; /* the first; later calls then do no harm */
	struct map constants[2];
	int64_t zero; /* a wide row */
	struct op spare_op;

	/* Of the routine that is being decoded. */
	struct routine *routine;
	VEC(struct virtual_register) registers;
	VEC(struct exits) exits;
	struct origin *origins; /* by the PTX's registers; NULL unless the program is strict */
	struct base *bases;	/* the same */
	struct product *products;
	int64_t local_start, carry;
};

enum { MAX_WORDS = 16, MAX_TYPES = 4, MAX_FIXES = OP_MAX_RESULTS };

/* One instruction. Functions that take something from it give harmless values after a refusal. */
struct decoder {
	struct builder *builder;
	const struct ptx_instruction *instruction;
	const struct ptx_operand *operands;
	uint32_t index;
	char opcode[128];
	const char *name, *words[MAX_WORDS]; /* a word is NULL once it is taken */
	enum ptx_type types[MAX_TYPES];
	unsigned word_count, type_count;
	bool is_refused, has_emitted;
	/* Results that are yet to be widened into their registers. */
	struct {
		int64_t to, from;
		bool is_signed;
	} fixes[MAX_FIXES];
	unsigned fix_count;
};

/* Adds the ops of the routine's instruction. */
void decode_instruction(struct builder *builder, const struct ptx_instruction *instruction);

/* Links and ranks the blocks of the routine, once all routines are decoded. */
MUST_USE struct err *flow_link(struct builder *builder);

MUST_USE struct err *prologue_gather(struct builder *builder);
MUST_USE struct err *allocate_rows(struct builder *builder);

/* The caller frees the array, which has an item for each of the routine's registers. */
MUST_USE struct err *origins_find(const struct program *program, const struct routine *routine,
				  struct origin **origins_out);

MUST_USE struct err *bases_find(struct builder *builder, struct base **bases_out);
MUST_USE struct err *products_find(const struct ptx_function *function,
				   struct product **products_out);

/* The row of the loaded pointer that the operand was computed from, or 0. */
int64_t bases_row(const struct builder *builder, const struct ptx_operand *operand);

/* Adds the ops that keep those rows in step with the instruction's results. */
void bases_follow(struct decoder *decoder);

/* For arithmetic on two floats, in rows 1 and 2. If it is fused, makes the rows those of an `fma`.
 */
bool fuse_product(struct decoder *decoder, int64_t rows[4]);

/* `names` has spaces between them. */
bool opcode_is_one_of(const char *opcode, const char *names);

/* Zeroed memory that lasts as long as the program; NULL after noting an error. */
void *builder_alloc(struct builder *builder, size_t count, size_t size_bytes);
int64_t builder_register(struct builder *builder, enum row_kind kind);
/* One that, like the PTX's own, may be written under a guard and keeps its other lanes. */
int64_t builder_lasting_register(struct builder *builder, enum row_kind kind);
int64_t builder_constant(struct builder *builder, uint64_t value, enum row_kind kind);
void builder_open_block(struct builder *builder);

/* Ends the open block with the op that was added last, and opens the next. */
void builder_end_block(struct builder *builder, enum ending ending, struct exits exits);

/* Ends the open block with an op of its own, unless it is empty and `may_be_empty` is false. */
void builder_close_block(struct builder *builder, enum ending ending, bool may_be_empty);

/* The op is valid until the next is added. */
struct op *builder_add(struct builder *builder, op_handler *run, unsigned result_count,
		       const int64_t *operands, unsigned count);

/* These return false, and refuse the instruction if the condition does not hold. */
static inline bool decoder_need(struct decoder *decoder, bool condition)
{
	decoder->is_refused |= !condition;
	return condition && !decoder->is_refused;
}

bool decoder_need_shape(struct decoder *decoder, unsigned types, unsigned least_operands,
			unsigned most_operands);

/* Takes a modifier out of the opcode. Any that is left at the end refuses the instruction. */
bool take(struct decoder *decoder, const char *word);

/* The position of the first of these words, which have spaces between them, that it has; or -1. */
int take_any(struct decoder *decoder, const char *words);

/* The row of a source, as a value of this type. */
int64_t source(struct decoder *decoder, const struct ptx_operand *operand, enum ptx_type type);

/* The row to write a result of this type to. */
int64_t result(struct decoder *decoder, const struct ptx_operand *operand, enum ptx_type type);

/* The items of a list of this many, or the operand itself for 1. NULL after a refusal. */
const struct ptx_operand *items_of(struct decoder *decoder, const struct ptx_operand *operand,
				   unsigned count);

/* The two halves of `a|b`; the second is a sink for any other operand. */
const struct ptx_operand *half_of(const struct ptx_operand *operand, unsigned index);

enum row_kind row_kind_of(enum ptx_type type);
int64_t scratch(struct decoder *decoder, enum ptx_type type);
int64_t constant(struct decoder *decoder, uint64_t value, enum ptx_type type);

/* Adds an op that has the instruction's guard. */
struct op *emit(struct decoder *decoder, op_handler *run, unsigned result_count,
		const int64_t *operands, unsigned count);

#define OPERANDS(...) (int64_t[]){ __VA_ARGS__ }, COUNT_OF(((int64_t[]){ __VA_ARGS__ }))

/* A form of the table, with its result and sources. */
#define EMIT(decoder, form, ...) emit(decoder, forms[form].run, 1, OPERANDS(__VA_ARGS__))

/* The same into a new row, which it gives. */
#define VALUE(decoder, form, ...) emit_value(decoder, form, OPERANDS(0, __VA_ARGS__))
int64_t emit_value(struct decoder *decoder, enum form form, int64_t *operands, unsigned count);

void emit_copy(struct decoder *decoder, int64_t to, int64_t from, enum ptx_type type);
int64_t emit_special(struct decoder *decoder, enum special special, enum ptx_type type);

/* Makes an op round as the instruction says. */
void emit_rounding(struct op *op, int rounding);

/* The row of a special register, or 0 if there is no such. Its type is `*type_out`. */
int64_t special_register(struct decoder *decoder, const char *name, enum ptx_type *type_out);

/* Waits until the whole warp has come. */
void emit_convergence(struct decoder *decoder);

/* An access at `address`, with the space, order and scope that the modifiers name. */
struct site *site_new(struct decoder *decoder, const struct ptx_operand *address,
		      enum access_kind kind, int64_t *row_out);

typedef void decoding(struct decoder *decoder);
decoding decode_arithmetic, decode_carry, decode_compare, decode_select, decode_select_by_sign,
	decode_move, decode_convert, decode_convert_address, decode_is_space, decode_load,
	decode_store, decode_atomic, decode_fence, decode_copy, decode_mbarrier, decode_branch,
	decode_switch, decode_call, decode_return, decode_barrier, decode_shuffle, decode_vote,
	decode_match, decode_reduce, decode_elect, decode_mma, decode_wmma, decode_tile_access,
	decode_transpose, decode_texture, decode_surface;
