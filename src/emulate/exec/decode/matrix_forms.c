/* Decodes mma, wmma, and the instructions that move their fragments. */
#include <stdio.h>
#include <string.h>

#include "emulate/exec/decode/builder.h"

enum { MAX_OPERANDS = 4 * OP_MAX_RESULTS, MAX_CELLS = 4096 };

static bool take_shape(struct decoder *decoder, struct matrix *matrix)
{
	static const struct matrix shapes[] = {
#define SHAPES(X)                                                                                  \
	X(8, 8, 4)                                                                                 \
	X(8, 8, 16)                                                                                \
	X(8, 8, 32)                                                                                \
	X(8, 8, 128)                                                                               \
	X(16, 8, 4)                                                                                \
	X(16, 8, 8)                                                                                \
	X(16, 8, 16)                                                                               \
	X(16, 8, 32)                                                                               \
	X(16, 8, 64)                                                                               \
	X(16, 8, 128) X(16, 8, 256) X(16, 16, 8) X(16, 16, 16) X(32, 8, 16) X(8, 32, 16)
#define SHAPE(rows, columns, depth) { .m = rows, .n = columns, .k = depth },
#define NAME(rows, columns, depth) "m" #rows "n" #columns "k" #depth " "
		SHAPES(SHAPE)
	};
	int shape = take_any(decoder, SHAPES(NAME));
	*matrix = shapes[MAX(shape, 0)];
	return decoder_need(decoder, shape >= 0);
}

/* Adds the rows of a fragment of this many cells, and returns how many there are. */
static unsigned add_fragment(struct decoder *decoder, const struct ptx_operand *list,
			     enum ptx_type type, unsigned cells, bool is_result, int64_t *rows)
{
	unsigned bits = ptx_type_bits(type), row_bits = MAX(bits, 32),
		 count = list->kind == PTX_LIST ? list->count : 1;
	const struct ptx_operand *items = items_of(decoder, list, count);
	unsigned needed = cells * bits / LANES / row_bits;
	if (!decoder_need(decoder, needed && count >= needed && count <= OP_MAX_RESULTS &&
					   (ptx_is_integer(type) || cells <= MAX_CELLS / 4)))
		return 0;
	enum ptx_type row_type = bits == 64 ? PTX_B64 : PTX_B32;
	for (unsigned i = 0; i < count; i++)
		rows[i] = is_result ? result(decoder, &items[i], row_type)
				    : source(decoder, &items[i], row_type);
	return count;
}

static bool is_product(const enum ptx_type *types)
{
	enum ptx_type part = types[1];
	bool is_real = (types[0] == PTX_F32 || types[0] == PTX_F16) &&
		       (types[3] == PTX_F32 || types[3] == PTX_F16);
	if (ptx_is_integer(part))
		return ptx_type_bits(part) <= 8 && ptx_type_bits(part) == ptx_type_bits(types[2]) &&
		       types[0] == PTX_S32 && types[3] == PTX_S32;
	if (part == PTX_F64)
		return types[0] == part && types[2] == part && types[3] == part;
	return is_real && types[2] == part &&
	       (part == PTX_F16 || part == PTX_BF16 || part == PTX_TF32);
}

static void emit_product(struct decoder *decoder, const enum ptx_type *types)
{
	struct matrix *matrix = builder_alloc(decoder->builder, 1, sizeof(*matrix));
	if (!decoder_need(decoder, matrix && is_product(types)) || !take_shape(decoder, matrix))
		return;
	memcpy(matrix->types, types, sizeof(matrix->types));
	matrix->saturates = ptx_is_integer(types[0]) && take(decoder, "satfinite");
	matrix->uses_and =
		types[1] == PTX_B1 && take(decoder, "popc") && take_any(decoder, "xor and") == 1;
	take(decoder, "rn");
	emit_convergence(decoder);
	unsigned cells[] = { matrix->m * matrix->n, matrix->m * matrix->k, matrix->n * matrix->k,
			     matrix->m * matrix->n };
	int64_t rows[MAX_OPERANDS];
	unsigned count = 0;
	for (unsigned i = 0; i < 4; i++) {
		matrix->registers[i] = add_fragment(decoder, &decoder->operands[i], types[i],
						    cells[i], !i, rows + count);
		count += matrix->registers[i];
	}
	emit(decoder, op_matrix_multiply, matrix->registers[0], rows, count)->detail = matrix;
}

void decode_mma(struct decoder *decoder)
{
	if (decoder_need(decoder, strstr(decoder->instruction->opcode, ".row.col.") &&
					  take(decoder, "row") && take(decoder, "col")) &&
	    decoder_need_shape(decoder, 4, 4, 4))
		emit_product(decoder, decoder->types);
}

static void decode_fragment_access(struct decoder *decoder, bool stores)
{
	enum ptx_type type = decoder->types[0];
	struct matrix shape;
	int fragment = take_any(decoder, "a b c d"), layout = take_any(decoder, "row col");
	if (!decoder_need(decoder, fragment >= 0 && layout >= 0) ||
	    !decoder_need_shape(decoder, 1, 2, 3) || !take_shape(decoder, &shape))
		return;
	unsigned rows = fragment == 1 ? shape.n : shape.m,
		 columns = fragment < 2 ? shape.k : shape.n;
	bool is_transposed = layout != (fragment == 1);
	unsigned length = is_transposed ? rows : columns,
		 line_bytes = length * ptx_type_bits(type) / 8;
	emit_convergence(decoder);
	int64_t operands[OP_MAX_RESULTS + 2];
	unsigned count = add_fragment(decoder, &decoder->operands[stores], type, rows * columns,
				      !stores, operands + stores);
	struct site *site =
		site_new(decoder, &decoder->operands[!stores], stores ? ACCESS_STORE : ACCESS_LOAD,
			 &operands[stores ? 0 : count]);
	if (!decoder_need(decoder, site && line_bytes && rows * columns <= MAX_CELLS / 4))
		return;
	site->address_at = stores ? 0 : count;
	site->bytes = MIN(line_bytes, 16);
	operands[count + 1] = decoder->instruction->operand_count == 3
				      ? source(decoder, &decoder->operands[2], PTX_U32)
				      : constant(decoder, length, PTX_U32);
	struct op *op = emit(decoder, op_matrix_move, stores ? 0 : count, operands, count + 2);
	op->site = site;
	op->variant = ops_matrix_variant(rows, columns, type, fragment >= 2, is_transposed);
}

void decode_wmma(struct decoder *decoder)
{
	int action = take_any(decoder, "load store mma");
	if (action < 2) {
		if (decoder_need(decoder, action >= 0))
			decode_fragment_access(decoder, action);
		return;
	}
	/* A fragment is the same whichever layout it was loaded from. */
	take_any(decoder, "row col");
	take_any(decoder, "row col");
	const enum ptx_type *types = decoder->types;
	if (decoder_need_shape(decoder, decoder->type_count == 2 ? 2 : 4, 4, 4))
		emit_product(decoder,
			     decoder->type_count == 4
				     ? types
				     : (enum ptx_type[]){ types[0], PTX_F16, PTX_F16, types[1] });
}

void decode_tile_access(struct decoder *decoder)
{
	bool stores = *decoder->name == 's', is_transposed = take(decoder, "trans");
	int size = take_any(decoder, "x1 x2 x4");
	if (!decoder_need(decoder,
			  size >= 0 && take(decoder, "m8n8") && decoder->types[0] == PTX_B16) ||
	    !decoder_need_shape(decoder, 1, 2, 2))
		return;
	emit_convergence(decoder);
	unsigned count = 1u << size;
	int64_t address, words[4], tiles[4], rows[8];
	const struct ptx_operand *items = items_of(decoder, &decoder->operands[stores], count);
	struct site *site = site_new(decoder, &decoder->operands[!stores],
				     stores ? ACCESS_STORE : ACCESS_LOAD, &address);
	if (!site)
		return;
	site->element_bytes = 4;
	site->bytes = 16;
	site->address_at = stores ? 0 : 4;
	for (unsigned i = 0; i < 4; i++)
		words[i] = scratch(decoder, PTX_B32);
	for (unsigned i = 0; i < count; i++)
		tiles[i] = stores ? source(decoder, &items[i], PTX_B32)
				  : result(decoder, &items[i], PTX_B32);
	memcpy(rows + (stores ? 0 : count), words, sizeof(words));
	memcpy(rows + (stores ? 4 : 0), tiles, count * sizeof(*tiles));

	/* Only the first 8 lanes for each tile give an address. */
	int64_t users =
		builder_constant(decoder->builder, ALL_LANES >> (LANES - 8 * count), ROW_PREDICATE);
	if (decoder->instruction->guard.kind)
		users = VALUE(decoder, FORM_and_pred, users,
			      source(decoder, &decoder->instruction->guard, PTX_PRED));
	if (stores)
		emit(decoder, op_tiles_to_rows, 4, rows, 4 + count)->variant = is_transposed;
	struct op *op = stores ? emit(decoder, ops_storer(site), 0,
				      OPERANDS(address, words[0], words[1], words[2], words[3]))
			       : emit(decoder, ops_loader(site), 4,
				      OPERANDS(words[0], words[1], words[2], words[3], address));
	op->site = site;
	op->guard = users;
	op->guard_flip = 0;
	if (!stores)
		emit(decoder, op_rows_to_tiles, count, rows, 4 + count)->variant = is_transposed;
}

void decode_transpose(struct decoder *decoder)
{
	if (!decoder_need(decoder, take(decoder, "m8n8") && take(decoder, "trans")) ||
	    !decoder_need_shape(decoder, 1, 2, 2))
		return;
	emit_convergence(decoder);
	emit(decoder, op_transpose_tile, 1,
	     OPERANDS(result(decoder, decoder->operands, PTX_B32),
		      source(decoder, &decoder->operands[1], PTX_B32)));
}
