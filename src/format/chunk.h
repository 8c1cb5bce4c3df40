/* The framing of a recording: its header, its chunks and its index. See docs/format.md. */
#pragma once

#include "base/macros.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they are");

/* As in PNG, these bytes show a transfer that changed line endings or dropped the high bit. */
#define FILE_MAGIC "\x89WARP\r\n\x1a"
#define TRAILER_MAGIC "WARP.END"

enum { FORMAT_VERSION = 1 };

/* A writer holds a POSIX lock from here on. Past any data, it hinders no reader where locks bind.
 */
#define GROWTH_LOCK_OFFSET (INT64_C(1) << 62)

struct file_header {
	char magic[8];
	uint32_t version;
	uint32_t reserved;
};

enum {
	CHUNK_INDEX =
		0xffff, /* in place of a table: the data is the header of every chunk before */
	/*
	 * In place of a table: the chunks up to the next such one came from one file of a job. The
	 * data is that file's name and what was wrong with it, each ending in a zero byte.
	 */
	CHUNK_PART = 0xfffe,
	/* In place of a table: one of several runs follows. The data is a struct run_mark. */
	CHUNK_RUN = 0xfffd,
	CHUNK_REQUIRED = 1 << 0, /* a flag: a reader that does not know the table must refuse */
	CHUNK_MAX_ROWS = 1 << 16,
	CHUNK_MAX_BLOCK_BYTES = 64 << 20, /* of a block, packed or unpacked */
};

/* Followed by the zoom block, if any, and the data block. */
struct chunk_header {
	uint16_t table;
	uint16_t flags;
	uint32_t segment;
	uint32_t rows;
	uint32_t zoom_bytes, data_bytes;
	uint32_t zoom_checksum, data_checksum;
	uint32_t checksum; /* of the fields before it */
};

/* Enough of a run to choose among them, and to give an interval, without reading each. */
struct run_mark {
	int64_t wall_ns;
	uint64_t size_bytes; /* of the run's chunks, after this one */
	uint64_t planned;    /* how many runs the file was to have */
};

/* Follows the index, and ends a complete recording. */
struct file_trailer {
	uint64_t index_offset;
	char magic[8];
};

uint32_t chunk_checksum(const void *bytes, size_t size_bytes);

static inline uint32_t chunk_header_checksum(const struct chunk_header *header)
{
	return chunk_checksum(header, offsetof(struct chunk_header, checksum));
}

static inline uint64_t chunk_size_bytes(const struct chunk_header *header)
{
	return sizeof(*header) + (uint64_t)header->zoom_bytes + header->data_bytes;
}

struct file_header chunk_file_header(void);
struct chunk_header chunk_index_header(const struct chunk_header *index, size_t count);
struct file_trailer chunk_file_trailer(uint64_t index_offset);
