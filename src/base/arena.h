/*
 * An arena holds data that dies together. A zeroed struct is an empty arena. Pointers stay valid
 * until arena_deinit(). Allocations return NULL when memory runs out. Not thread-safe.
 */
#pragma once

#include <stdarg.h>

#include "base/macros.h"

struct arena {
	struct arena_block *blocks;
	char *next;
	size_t free_bytes;
	size_t total_bytes;
};

/* Zeroed and aligned to 8 bytes. */
MUST_USE void *arena_alloc(struct arena *arena, size_t count, size_t size_bytes);

/* Copies the bytes and adds a terminating zero. */
MUST_USE void *arena_copy(struct arena *arena, const void *bytes, size_t size_bytes);

MUST_USE char *arena_strdup(struct arena *arena, const char *text);
MUST_USE PRINTF_LIKE(2) char *arena_printf(struct arena *arena, const char *format, ...);
MUST_USE __attribute__((format(printf, 2, 0))) char *
arena_vprintf(struct arena *arena, const char *format, va_list arguments);
void arena_deinit(struct arena *arena);
