/*
 * Tensor cores. A fragment is made of tiles of 8 rows, which go down the matrix and then across.
 * Each row of a tile is with four neighbouring lanes, which hold a few neighbouring elements each.
 * B is held as its transpose.
 */
#include "emulate/exec/access.h"
#include "emulate/exec/ops/numbers.h"
#include "emulate/exec/ops/ops.h"

enum { MAX_SIDE = 32, MAX_DEPTH = 256, MAX_ELEMENTS = 16 * MAX_DEPTH };

/* NOLINTBEGIN(clang-analyzer-core.*): the decoder admits only shapes that fill their fragments */

struct layout {
	unsigned rows, columns, bits, each; /* `each` lane's part of a tile's row */
};

static struct layout layout_of(unsigned rows, unsigned columns, enum ptx_type type,
			       bool is_accumulator)
{
	unsigned bits = ptx_type_bits(type);
	return (struct layout){ rows, columns, bits, is_accumulator ? 2 : MAX(32 / bits, 1) };
}

static unsigned elements_of(struct layout layout)
{
	return layout.rows * layout.columns / LANES;
}

static ALWAYS_INLINE void place_of(struct layout layout, unsigned lane, unsigned element,
				   unsigned *row_out, unsigned *column_out)
{
	unsigned tile = element / layout.each, down = layout.rows / 8;
	*row_out = tile % down * 8 + lane / 4;
	*column_out = (tile / down * 4 + lane % 4) * layout.each + element % layout.each;
}

/* Element (row, column) goes to `cells[row * row_step + column * column_step]`. */
static void unpack(struct layout layout, uintptr_t registers, const int64_t *operands,
		   uint64_t *cells, unsigned row_step, unsigned column_step)
{
	unsigned packed = MAX(32 / layout.bits, 1);
	for (unsigned element = 0, row, column; element < elements_of(layout); element++) {
		const void *from = op_row(registers, operands[element / packed]);
		unsigned shift = element % packed * layout.bits;
		place_of(layout, 0, element, &row, &column);
		for (unsigned lane = 0; lane < LANES; lane++)
			cells[(row + lane / 4) * row_step +
			      (column + lane % 4 * layout.each) * column_step] =
				row_get(from, lane, layout.bits == 64) >> shift &
				UINT64_MAX >> (64 - layout.bits);
	}
}

/* Registers beyond those that the fragment needs repeat it. */
static void pack(struct layout layout, uintptr_t registers, const int64_t *operands, unsigned count,
		 const uint64_t *cells, unsigned row_step, unsigned column_step)
{
	unsigned packed = MAX(32 / layout.bits, 1);
	bool is_wide = layout.bits == 64;
	for (unsigned element = 0, row, column; element < count * packed; element++) {
		void *to = op_row(registers, operands[element / packed]);
		unsigned shift = element % packed * layout.bits;
		place_of(layout, 0, element % elements_of(layout), &row, &column);
		for (unsigned lane = 0; lane < LANES; lane++) {
			uint64_t cell = cells[(row + lane / 4) * row_step +
					      (column + lane % 4 * layout.each) * column_step];
			row_set(to, lane, is_wide,
				(shift ? row_get(to, lane, is_wide) : 0) | cell << shift);
		}
	}
}

static void need_whole_warp(struct warp *warp, const struct op *op)
{
	if (warp->mask != ALL_LANES)
		warp_stop(warp, op, FAULT_WARP_MASK,
			  "a matrix instruction needs all 32 lanes, not 0x%08x", warp->mask);
}

/* Floats, with the power of two that the exponent field of each stands for. */
struct reals {
	double values[MAX_SIDE * MAX_SIDE], scales[MAX_SIDE * MAX_SIDE];
};

static void to_reals(const uint64_t *cells, unsigned count, enum ptx_type type, struct reals *reals)
{
	double least = type == PTX_F16 || type == PTX_E5M2 ? 0x1p-14
		       : type == PTX_E4M3		   ? 0x1p-6
							   : 0x1p-126;
	for (unsigned i = 0; i < count; i++) {
		double value = type == PTX_F32	  ? float_of_bits(cells[i])
			       : type == PTX_TF32 ? float_of_bits(cells[i] & 0xffffe000)
						  : small_value(cells[i], type);
		double scale = double_of_bits(bits_of_double(value) & 0x7ff0000000000000);
		reals->values[i] = value;
		reals->scales[i] = value == 0 || !isfinite(value) ? 0 : MAX(scale, least);
	}
}

static uint64_t finish_sum(double sum, enum ptx_type type)
{
	if (type == PTX_F16)
		return small_round(sum, type, ROUND_NEAREST, false);
	float rounded = (float)sum;
	bool has_grown = fabs(rounded) > fabs(sum) && fabs(sum) < 0x1p128;
	return bits_of_float(canonical(rounded)) - has_grown;
}

/*
 * As an H100 does it: the exact products and C are aligned to the largest of their exponents, cut
 * off 25 bits below it, and added. The sum is cut to a float, or rounded to a half.
 */
static void multiply_reals(const struct matrix *matrix, const uint64_t *a_cells,
			   const uint64_t *b_cells, uint64_t *cells, unsigned first, unsigned end)
{
	struct reals a, b, c;
	unsigned n = matrix->n, depth = matrix->k;
	to_reals(a_cells, matrix->m * depth, matrix->types[1], &a);
	to_reals(b_cells, n * depth, matrix->types[2], &b);
	to_reals(cells, matrix->m * n, matrix->types[3], &c);
	for (unsigned at = 0; at < matrix->m * n; at += 8) {
		unsigned row = at / n * depth, column = at % n;
		double units[8], sums[8];
		for (unsigned j = 0; j < 8; j++)
			units[j] = MAX(c.scales[at + j], 0x1p-133);
		for (unsigned k = first; k < end; k++)
			for (unsigned j = 0; j < 8; j++)
				units[j] = MAX(units[j],
					       a.scales[row + k] * b.scales[k * n + column + j]);
		for (unsigned j = 0; j < 8; j++) {
			units[j] = 0x1p25 / units[j];
			sums[j] = 0.0 + trunc(c.values[at + j] * units[j]);
		}
		for (unsigned k = first; k < end; k++)
			for (unsigned j = 0; j < 8; j++)
				sums[j] += trunc(a.values[row + k] * b.values[k * n + column + j] *
						 units[j]);
		for (unsigned j = 0; j < 8; j++)
			cells[at + j] = finish_sum(sums[j] / units[j], matrix->types[0]);
	}
}

static int64_t integer_of(uint64_t cell, enum ptx_type type)
{
	unsigned spare = ptx_is_signed(type) ? 64 - ptx_type_bits(type) : 0;
	return (int64_t)(cell << spare) >> spare;
}

static void multiply_exactly(const struct matrix *matrix, const uint64_t *a, const uint64_t *b,
			     uint64_t *cells)
{
	enum ptx_type a_type = matrix->types[1], b_type = matrix->types[2];
	for (unsigned at = 0; at < matrix->m * matrix->n; at++) {
		const uint64_t *row = a + at / matrix->n * matrix->k, *column = b + at % matrix->n;
		int64_t sum = (int32_t)cells[at];
		double real = double_of_bits(cells[at]);
		for (unsigned k = 0; k < matrix->k; k++, column += matrix->n) {
			if (a_type == PTX_F64)
				real = fma(double_of_bits(row[k]), double_of_bits(*column), real);
			else if (a_type == PTX_B1)
				sum += (int64_t)(matrix->uses_and ? row[k] & *column
								  : row[k] ^ *column);
			else
				sum += integer_of(row[k], a_type) * integer_of(*column, b_type);
		}
		sum = matrix->saturates ? MIN(MAX(sum, INT32_MIN), INT32_MAX) : sum;
		cells[at] = a_type == PTX_F64 ? bits_of_double(real) : (uint32_t)sum;
	}
}

HANDLER(op_matrix_multiply)
{
	need_whole_warp(warp, op);
	const struct matrix *matrix = op->detail;
	const enum ptx_type *types = matrix->types;
	unsigned m = matrix->m, n = matrix->n, k = matrix->k;
	uint64_t a[MAX_ELEMENTS], b[MAX_ELEMENTS], cells[MAX_SIDE * MAX_SIDE];
	const int64_t *at = op->operands + matrix->registers[0];
	unpack(layout_of(m, k, types[1], false), registers, at, a, k, 1);
	unpack(layout_of(n, k, types[2], false), registers, at += matrix->registers[1], b, 1, n);
	unpack(layout_of(m, n, types[3], true), registers, at + matrix->registers[2], cells, n, 1);
	if (ptx_is_integer(types[1]) || types[1] == PTX_F64)
		multiply_exactly(matrix, a, b, cells);
	else /* wmma goes through tf32 in two halves */
		for (unsigned first = 0, step = types[1] == PTX_TF32 && n == 16 ? k / 2 : k;
		     first < k; first += step)
			multiply_reals(matrix, a, b, cells, first, first + step);
	pack(layout_of(m, n, types[0], true), registers, op->operands, matrix->registers[0], cells,
	     n, 1);
}

uint32_t ops_matrix_variant(unsigned rows, unsigned columns, enum ptx_type type,
			    bool is_accumulator, bool is_transposed)
{
	return rows | columns << 8 | type << 16 | is_accumulator << 24 | is_transposed << 25;
}

static void move_chunks(struct warp *warp, const struct op *op, const struct piece *piece,
			void *image)
{
	bool stores = op->site->kind == ACCESS_STORE;
	LANES_OF(lane, piece->pattern->mask) {
		char *there = piece->host + piece->pattern->deltas[lane];
		char *here = (char *)image + lane * piece->bytes;
		memcpy(stores ? there : here, stores ? here : there, piece->bytes);
	}
	warp->has_changed_memory |= stores;
}

/* Moves the lines of a matrix between memory and `image`, in chunks that the lanes share out. */
static void move_lines(struct warp *warp, const struct op *op, char *image, unsigned lines,
		       unsigned line_bytes, uint64_t stride_bytes)
{
	const struct site *site = op->site;
	const void *row = op_row(warp->frame->registers, op->operands[site->address_at]);
	uint64_t start = row_get(row, 0, site->is_wide) + site->offset;
	unsigned bytes = site->bytes, per_line = line_bytes / bytes, chunks = lines * per_line;
	if (warp->observer && warp->observer->lanes_meet)
		warp->observer->lanes_meet(warp, ALL_LANES);
	for (unsigned first = 0; first < chunks; first += LANES) {
		ROW_ALIGNED uint64_t addresses[LANES];
		for (unsigned i = 0; i < LANES; i++)
			addresses[i] = start + (first + i) / per_line * stride_bytes +
				       (first + i) % per_line * bytes;
		access_lanes(warp, op, addresses, ALL_LANES >> (LANES - MIN(chunks - first, LANES)),
			     bytes, move_chunks, image + first * bytes);
	}
	if (warp->observer && warp->observer->lanes_meet)
		warp->observer->lanes_meet(warp, ALL_LANES);
}

HANDLER(op_matrix_move)
{
	need_whole_warp(warp, op);
	struct layout layout = layout_of(op->variant & 0xff, op->variant >> 8 & 0xff,
					 op->variant >> 16 & 0xff, op->variant >> 24 & 1);
	bool is_transposed = op->variant >> 25;
	unsigned lines = is_transposed ? layout.columns : layout.rows;
	unsigned count = layout.rows * layout.columns, length = count / lines, bits = layout.bits;
	unsigned row_step = is_transposed ? 1 : length, column_step = is_transposed ? length : 1;
	uint64_t stride = row_get(op_row(registers, op->operands[op->operand_count - 1]), 0, false);
	uint64_t cells[MAX_SIDE * MAX_SIDE], image[MAX_SIDE * MAX_SIDE / 4] = { 0 };
	if (op->site->kind == ACCESS_STORE) {
		unpack(layout, registers, op->operands + 1, cells, row_step, column_step);
		for (unsigned i = 0; i < count; i++)
			image[i * bits / 64] |= cells[i] << i * bits % 64;
	}
	move_lines(warp, op, (char *)image, lines, length * bits / 8, stride * bits / 8);
	if (op->site->kind == ACCESS_LOAD) {
		for (unsigned i = 0; i < count; i++)
			cells[i] =
				image[i * bits / 64] >> i * bits % 64 & UINT64_MAX >> (64 - bits);
		pack(layout, registers, op->operands, op->result_count, cells, row_step,
		     column_step);
	}
}

/* Lanes 8t to 8t + 7 each hold one row of tile t, in four words. */
static void move_tiles(const struct op *op, uintptr_t registers, const int64_t *words,
		       const int64_t *tiles, unsigned count, bool fills_tiles)
{
	uint16_t moved[4][LANES][2] = { 0 };
	for (unsigned tile = 0; tile < count; tile++) {
		for (unsigned cell = 0; cell < 64; cell++) {
			unsigned row = op->variant ? cell % 8 : cell / 8,
				 column = op->variant ? cell / 8 : cell % 8;
			const uint16_t(*word)[2] = op_row(registers, words[column / 2]);
			if (fills_tiles)
				moved[tile][cell / 2][cell % 2] = word[8 * tile + row][column % 2];
			else
				moved[column / 2][8 * tile + row][column % 2] =
					((const uint16_t *)op_row(registers, tiles[tile]))[cell];
		}
	}
	for (unsigned i = 0; i < op->result_count; i++)
		memcpy(op_row(registers, op->operands[i]), moved[i], sizeof(moved[i]));
}

HANDLER(op_rows_to_tiles)
{
	need_whole_warp(warp, op);
	move_tiles(op, registers, op->operands + op->result_count, op->operands, op->result_count,
		   true);
}

HANDLER(op_tiles_to_rows)
{
	need_whole_warp(warp, op);
	move_tiles(op, registers, op->operands, op->operands + 4, op->operand_count - 4, false);
}

HANDLER(op_transpose_tile)
{
	need_whole_warp(warp, op);
	const uint16_t *from = op_row(registers, op->at[1]);
	uint16_t moved[64];
	for (unsigned cell = 0; cell < 64; cell++)
		moved[cell] = from[cell % 8 * 8 + cell / 8];
	memcpy(op_row(registers, op->at[0]), moved, sizeof(moved));
}

/* NOLINTEND(clang-analyzer-core.*) */
