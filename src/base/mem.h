/* Heap allocation. Every function returns NULL when memory runs out or a size overflows. */
#pragma once

#include <stdarg.h>

#include "base/macros.h"

/* Zeroed. A count of 0 still gives a valid pointer. */
MUST_USE void *mem_alloc(size_t count, size_t size_bytes);

/* New bytes are not zeroed. On failure `block` is untouched. */
MUST_USE void *mem_resize(void *block, size_t count, size_t size_bytes);

MUST_USE char *mem_strdup(const char *text);
MUST_USE PRINTF_LIKE(1) char *mem_printf(const char *format, ...);
MUST_USE __attribute__((format(printf, 1, 0))) char *mem_vprintf(const char *format,
								 va_list arguments);
void mem_free(void *block);

/*
 * Whether any of these has failed, on any thread, since the last call. Some callers can only leave
 * a text out, so a command asks this before it calls its output whole.
 */
bool mem_take_failure(void);

/* For AUTO on a pointer of any type. */
static inline void mem_release(void *pointer_to_block)
{
	mem_free(*(void **)pointer_to_block);
}
