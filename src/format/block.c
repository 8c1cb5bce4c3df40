#include "format/block.h"

#include <zstd.h>

#include "format/chunk.h"
#include "format/schema.h"

enum { QUICK_LEVEL = 3, THOROUGH_LEVEL = 9 };

/* A shorter plane does not pay for a code table of its own. */
enum { MIN_SEPARATE_PLANE_BYTES = 200 };

enum { COLUMN_STEPS = 0x10, COLUMN_WIDTH_MASK = 0x0f };

/* Each number is `base + scale * n`, with n stored in `width` bytes. Arithmetic wraps. */
struct reduction {
	uint64_t base, scale;
	unsigned width;
};

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b;
		a = b;
		b = rest;
	}
	return a;
}

static struct reduction reduce(uint64_t *numbers, size_t count)
{
	int64_t least = INT64_MAX, most = INT64_MIN;
	for (size_t i = 0; i < count; i++) {
		least = MIN(least, (int64_t)numbers[i]);
		most = MAX(most, (int64_t)numbers[i]);
	}
	struct reduction reduction = { .base = least };
	if (least >= most)
		return reduction;

	/* Many columns have just two values, and need no division. */
	for (size_t i = 0; i < count && reduction.scale != 1; i++) {
		uint64_t number = numbers[i] - reduction.base;
		if (number && number != reduction.scale)
			reduction.scale = common_divisor(number, reduction.scale);
	}
	for (size_t i = 0; reduction.base && i < count; i++)
		numbers[i] -= reduction.base;
	for (size_t i = 0; reduction.scale > 1 && i < count; i++)
		numbers[i] =
			numbers[i] > reduction.scale ? numbers[i] / reduction.scale : !!numbers[i];
	for (uint64_t top = ((uint64_t)most - least) / MAX(reduction.scale, 1); top; top >>= 8)
		reduction.width++;
	return reduction;
}

/* 16 times the binary logarithm, roughly. */
static unsigned log2_sixteenths(uint32_t number)
{
	unsigned whole = 31 - __builtin_clz(number);
	return whole * 16 + (((uint64_t)number << 4 >> whole) & 15);
}

/* The entropy of the planes. A byte that repeats the last is taken to be nearly free. */
static uint64_t estimate_cost(const uint64_t *numbers, size_t count, unsigned width)
{
	uint64_t cost = 0;
	for (unsigned shift = 0; shift < width * 8; shift += 8) {
		uint32_t histogram[256] = { 0 }, changes = 1;
		for (size_t i = 0; i < count; i++) {
			histogram[(uint8_t)(numbers[i] >> shift)]++;
			changes += i && (uint8_t)((numbers[i] ^ numbers[i - 1]) >> shift);
		}
		uint64_t entropy = 0;
		for (unsigned byte = 0; byte < 256; byte++)
			if (histogram[byte])
				entropy +=
					(uint64_t)histogram[byte] *
					(log2_sixteenths(count) - log2_sixteenths(histogram[byte]));
		cost += MIN(entropy, (uint64_t)changes * 20 * 16) + 64;
	}
	return cost;
}

static void put_uleb(struct bytes *bytes, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		bytes->items[bytes->count++] = number | 0x80;
	bytes->items[bytes->count++] = number;
}

static void put_zigzag(struct bytes *bytes, uint64_t number)
{
	put_uleb(bytes, (number << 1) ^ -(number >> 63));
}

static uint64_t take_zigzag(struct cursor *cursor)
{
	uint64_t number = cursor_uleb(cursor);
	return (number >> 1) ^ -(number & 1);
}

/* Of a long column, a few stretches are enough to tell. */
static bool is_smaller_by_steps(const uint64_t *numbers, size_t count)
{
	enum { STRETCHES = 4, STRETCH_ROWS = 256 };
	uint64_t values[STRETCHES * STRETCH_ROWS], steps[STRETCHES * STRETCH_ROWS];
	size_t taken = MIN(count, COUNT_OF(values)), skipped = (count - taken) / (STRETCHES - 1);
	for (size_t i = 0; i < taken; i++) {
		size_t row = i + i / STRETCH_ROWS * skipped;
		values[i] = numbers[row];
		steps[i] = row ? numbers[row] - numbers[row - 1] : 0;
	}
	unsigned value_width = reduce(values, taken).width;
	unsigned step_width = reduce(steps + 1, taken - 1).width;
	return estimate_cost(steps + 1, taken - 1, step_width) <
	       estimate_cost(values, taken, value_width);
}

/* `numbers` is the column, which this changes; of a constant one, only the first is needed. */
static struct err *pack_column(struct block_codec *codec, uint64_t *numbers, size_t count)
{
	uint64_t first = count ? numbers[0] : 0;
	bool by_steps = count > 1 && is_smaller_by_steps(numbers, count);
	count -= by_steps;
	for (size_t i = 0; by_steps && i < count; i++)
		numbers[i] = numbers[i + 1] - numbers[i];
	struct reduction reduction = reduce(numbers, count);

	struct bytes *plain = &codec->plain;
	TRY(vec_reserve(plain, plain->count + 32 + count * reduction.width));
	plain->items[plain->count++] = reduction.width | (by_steps ? COLUMN_STEPS : 0);
	if (by_steps)
		put_zigzag(plain, first);
	put_zigzag(plain, reduction.base);
	if (reduction.width)
		put_uleb(plain, reduction.scale);
	for (unsigned shift = 0; shift < reduction.width * 8; shift += 8) {
		uint8_t *plane = plain->items + plain->count;
		for (size_t i = 0; i < count; i++)
			plane[i] = numbers[i] >> shift;
		plain->count += count;
		if (count >= MIN_SEPARATE_PLANE_BYTES)
			TRY(vec_push(&codec->breaks, plain->count));
	}
	return NULL;
}

enum { TABLE_BITS = 16 };

static struct err *compress(struct block_codec *codec, int level, struct bytes *packed)
{
	if (!codec->compressor && !(codec->compressor = ZSTD_createCCtx()))
		return err_no_memory();
	ZSTD_CCtx_reset(codec->compressor, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel, level);
	/* Left to itself, the thorough level takes 8 MB of tables for the largest blocks. */
	bool is_large = level == THOROUGH_LEVEL && codec->plain.count > 1 << TABLE_BITS;
	ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_hashLog, is_large ? TABLE_BITS : 0);
	ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_chainLog, is_large ? TABLE_BITS : 0);
	ZSTD_CCtx_setPledgedSrcSize(codec->compressor, codec->plain.count);

	size_t bound = ZSTD_compressBound(codec->plain.count) + 8 * codec->breaks.count;
	TRY(vec_reserve(packed, packed->count + bound));
	ZSTD_outBuffer out = { packed->items + packed->count, bound, 0 };
	ZSTD_inBuffer in = { codec->plain.items, 0, 0 };
	for (size_t i = 0; i <= codec->breaks.count; i++) {
		bool is_last = i == codec->breaks.count;
		in.size = is_last ? codec->plain.count : codec->breaks.items[i];
		size_t left = ZSTD_compressStream2(codec->compressor, &out, &in,
						   is_last ? ZSTD_e_end : ZSTD_e_flush);
		/* The output has room for the worst case, so only an allocation can fail. */
		if (left)
			return err_no_memory();
	}
	packed->count += out.pos;
	return NULL;
}

static bool tile_varies(const struct block *block, size_t tile, size_t column)
{
	const int64_t *cells = block->cells + column;
	int64_t difference = 0;
	for (size_t i = tile; i < MIN(tile + BLOCK_TILE_ROWS, block->rows); i++)
		difference |= cells[i * block->columns] ^ cells[0];
	return difference;
}

/* Reads the rows twice in all, since they seldom fit in the processor's cache. */
static struct err *pack_columns(struct block_codec *codec, const struct block *block)
{
	size_t rows = block->rows, columns = block->columns, varying = 0;
	bool varies[SCHEMA_MAX_COLUMNS] = { false };
	for (size_t tile = 0; tile < rows; tile += BLOCK_TILE_ROWS)
		for (size_t column = 0; column < columns; column++)
			varies[column] = varies[column] || tile_varies(block, tile, column);
	size_t starts[SCHEMA_MAX_COLUMNS];
	for (size_t column = 0; column < columns; column++)
		starts[column] = varies[column] ? rows * varying++ : 0;
	TRY(vec_reserve(&codec->values, rows * varying));

	for (size_t tile = 0; tile < rows; tile += BLOCK_TILE_ROWS) {
		size_t end = MIN(tile + BLOCK_TILE_ROWS, rows);
		for (size_t column = 0; column < columns; column++) {
			if (!varies[column])
				continue;
			uint64_t *numbers = codec->values.items + starts[column];
			const int64_t *cells = block->cells + column;
			for (size_t i = tile; i < end; i++)
				numbers[i] = cells[i * columns];
		}
	}
	for (size_t column = 0; column < columns; column++) {
		uint64_t constant = rows ? block->cells[column] : 0;
		TRY(varies[column] ? pack_column(codec, codec->values.items + starts[column], rows)
				   : pack_column(codec, &constant, MIN(rows, 1)));
	}
	return NULL;
}

struct err *block_pack(struct block_codec *codec, const struct block *block, bool is_rare,
		       struct bytes *packed)
{
	codec->plain.count = codec->breaks.count = 0;
	TRY(vec_reserve(&codec->plain, 32));
	put_uleb(&codec->plain, block->rows);
	put_uleb(&codec->plain, block->columns);
	TRY(pack_columns(codec, block));
	TRY(vec_append(&codec->plain, block->tail, block->tail_bytes));
	return compress(codec, is_rare ? THOROUGH_LEVEL : QUICK_LEVEL, packed);
}

/* A stored column. A zeroed one reads as zeroes. */
struct packed_column {
	struct reduction reduction;
	bool by_steps;
	uint64_t value; /* by steps: the last that was unpacked */
	const uint8_t *planes;
	size_t count; /* of numbers in each plane */
};

static struct packed_column take_column(struct cursor *cursor, size_t rows)
{
	unsigned form = cursor_u8(cursor), width = form & COLUMN_WIDTH_MASK;
	if (width > 8 || form & ~(COLUMN_STEPS | COLUMN_WIDTH_MASK))
		cursor_fail(cursor);
	struct packed_column column = { .reduction.width = width, .by_steps = form & COLUMN_STEPS };
	column.value = column.by_steps ? take_zigzag(cursor) : 0;
	column.reduction.base = take_zigzag(cursor);
	column.reduction.scale = width ? cursor_uleb(cursor) : 0;
	column.count = rows - column.by_steps;
	column.planes = cursor_take(cursor, column.count * width);
	return column;
}

/* Inlined with a constant `width`, this has no loop over the planes. */
static inline __attribute__((always_inline)) void unpack_numbers(struct packed_column *column,
								 unsigned width, size_t first,
								 size_t end, size_t stride,
								 int64_t *cell)
{
	const uint8_t *planes = column->planes;
	uint64_t base = column->reduction.base, scale = column->reduction.scale;
	uint64_t value = column->value, kept = column->by_steps ? UINT64_MAX : 0;
	size_t count = column->count;
	if (!width && !kept) {
#pragma GCC unroll 4
		for (size_t i = first; i < end; i++, cell += stride)
			*cell = (int64_t)base;
		return;
	}
	for (size_t i = first; i < end; i++) {
		uint64_t number = 0;
#pragma GCC unroll 4
		for (unsigned plane = 0; plane < width; plane++)
			number |= (uint64_t)planes[plane * count + i] << plane * 8;
		value = (value & kept) + (base + scale * number);
		cell[(i - first) * stride] = (int64_t)value;
	}
	column->value = value;
}

/* `cell` is the column's in row `first`. Rows must be asked for in order. */
static void unpack_rows(struct packed_column *column, size_t first, size_t end, size_t stride,
			int64_t *cell)
{
	if (column->by_steps && !first) {
		*cell = (int64_t)column->value;
		if (++first == end)
			return;
		cell += stride;
	}
	first -= column->by_steps;
	end -= column->by_steps;
	switch (column->reduction.width) {
	case 0:
		unpack_numbers(column, 0, first, end, stride, cell);
		break;
	case 1:
		unpack_numbers(column, 1, first, end, stride, cell);
		break;
	case 2:
		unpack_numbers(column, 2, first, end, stride, cell);
		break;
	case 3:
		unpack_numbers(column, 3, first, end, stride, cell);
		break;
	case 4:
		unpack_numbers(column, 4, first, end, stride, cell);
		break;
	default:
		unpack_numbers(column, column->reduction.width, first, end, stride, cell);
	}
}

static struct err *decompress(struct block_codec *codec, struct cursor packed)
{
	unsigned long long size = ZSTD_getFrameContentSize(packed.at, cursor_left(&packed));
	if (size > CHUNK_MAX_BLOCK_BYTES)
		return err_new(ERR_MALFORMED, "a block has no valid size");
	if (!codec->decompressor && !(codec->decompressor = ZSTD_createDCtx()))
		return err_no_memory();
	TRY(vec_reserve(&codec->plain, size));
	size_t got = ZSTD_decompressDCtx(codec->decompressor, codec->plain.items, size, packed.at,
					 cursor_left(&packed));
	if (got != size)
		return err_new(ERR_MALFORMED, "a block does not decompress");
	codec->plain.count = size;
	return NULL;
}

struct err *block_unpack(struct block_codec *codec, struct cursor packed, unsigned columns,
			 struct cells *cells, struct cursor *tail_out)
{
	TRY(decompress(codec, packed));
	struct cursor cursor = cursor_over(codec->plain.items, codec->plain.count);
	uint64_t rows = cursor_uleb(&cursor), stored_columns = cursor_uleb(&cursor);
	if (rows == 0 || rows > CHUNK_MAX_ROWS || stored_columns > SCHEMA_MAX_COLUMNS)
		return err_new(ERR_MALFORMED, "a block has too many or too few rows or columns");

	struct packed_column packed_columns[SCHEMA_MAX_COLUMNS] = { 0 };
	for (unsigned column = 0; column < stored_columns; column++)
		packed_columns[column] = take_column(&cursor, rows);
	if (cursor.failed)
		return err_new(ERR_MALFORMED, "a block has a malformed column");

	TRY(vec_reserve(cells, rows * columns));
	cells->count = rows * columns;
	for (size_t first = 0; first < rows; first += BLOCK_TILE_ROWS)
		for (unsigned column = 0; column < columns; column++)
			unpack_rows(&packed_columns[column], first,
				    MIN(first + BLOCK_TILE_ROWS, rows), columns,
				    cells->items + first * columns + column);
	*tail_out = cursor;
	return NULL;
}

void block_codec_deinit(struct block_codec *codec)
{
	ZSTD_freeCCtx(codec->compressor);
	ZSTD_freeDCtx(codec->decompressor);
	vec_deinit(&codec->plain);
	vec_deinit(&codec->breaks);
	vec_deinit(&codec->values);
	*codec = (struct block_codec){ 0 };
}
