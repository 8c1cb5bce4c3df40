/*
 * A block is a matrix of 64-bit integers, and optional trailing bytes, packed column by column and
 * compressed. Each column is reduced to small numbers and split into planes of bytes, so that the
 * compressor sees each plane's own statistics. A codec is for one thread; zeroed, it is ready.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

struct block_codec {
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *decompressor;
	struct bytes plain;
	VEC(size_t) breaks; /* where in `plain` the statistics change */
	VEC(uint64_t) values;
};

/* A pass over one column after another stays in the processor's cache for this many rows. */
enum { BLOCK_TILE_ROWS = 128 };

/* Row after row. */
struct cells {
	int64_t *items;
	size_t count, capacity;
};

struct block {
	const int64_t *cells;
	size_t rows;
	unsigned columns;
	const void *tail;
	size_t tail_bytes;
};

/* Appends to `packed`. `is_rare` spends more time, for tables that do not grow with the run. */
MUST_USE struct err *block_pack(struct block_codec *codec, const struct block *block, bool is_rare,
				struct bytes *packed);

/*
 * Replaces `cells` with rows of `columns` columns, whatever number the block has. `*tail_out` lasts
 * until the codec's next use.
 */
MUST_USE struct err *block_unpack(struct block_codec *codec, struct cursor packed, unsigned columns,
				  struct cells *cells, struct cursor *tail_out);

void block_codec_deinit(struct block_codec *codec);
