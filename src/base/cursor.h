/*
 * Bounds-checked reading of outside bytes, little-endian. A read past the end gives zeroes and
 * sets `failed` for good, so a parser checks once after a group of reads. Never allocates; safe in
 * a signal handler.
 */
#pragma once

#include <string.h>

#include "base/macros.h"

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size_bytes)
{
	const uint8_t *at = bytes ? bytes : (const void *)"";
	return (struct cursor){ .at = at, .end = at + (bytes ? size_bytes : 0) };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

/* Steps over the bytes and returns where they start, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, size_t size_bytes)
{
	if (cursor->failed || size_bytes > cursor_left(cursor)) {
		cursor_fail(cursor);
		return NULL;
	}
	cursor->at += size_bytes;
	return cursor->at - size_bytes;
}

static inline bool cursor_read(struct cursor *cursor, size_t size_bytes, void *bytes_out)
{
	const void *bytes = cursor_take(cursor, size_bytes);
	if (bytes)
		memcpy(bytes_out, bytes, size_bytes);
	else
		memset(bytes_out, 0, size_bytes);
	return bytes != NULL;
}

/* Steps over the bytes and returns a cursor over them alone. */
static inline struct cursor cursor_slice(struct cursor *cursor, size_t size_bytes)
{
	struct cursor slice = cursor_over(cursor_take(cursor, size_bytes), size_bytes);
	slice.failed = cursor->failed;
	return slice;
}

#define CURSOR_READER(name, type)                                                                  \
	static inline type name(struct cursor *cursor)                                             \
	{                                                                                          \
		type value;                                                                        \
		cursor_read(cursor, sizeof(value), &value);                                        \
		return value;                                                                      \
	}
CURSOR_READER(cursor_u8, uint8_t)
CURSOR_READER(cursor_u16, uint16_t)
CURSOR_READER(cursor_u32, uint32_t)
CURSOR_READER(cursor_u64, uint64_t)
#undef CURSOR_READER

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	return (int64_t)cursor_leb(cursor, true);
}

/* A zero-terminated text; "" on failure. */
static inline const char *cursor_text(struct cursor *cursor)
{
	const uint8_t *zero = memchr(cursor->at, 0, cursor_left(cursor));
	const char *text = cursor_take(cursor, zero ? (size_t)(zero - cursor->at) + 1 : SIZE_MAX);
	return text ? text : "";
}
