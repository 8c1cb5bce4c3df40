#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"

#ifdef WARPLINE_SANITIZE
#include <sanitizer/asan_interface.h>
enum { REDZONE_BYTES = 8 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum { REDZONE_BYTES = 0 };
#endif

enum { MIN_BLOCK_BYTES = 4096, MAX_BLOCK_BYTES = 1 << 20 };

struct arena_block {
	struct arena_block *older;
};

static bool grow(struct arena *arena, size_t needed_bytes)
{
	size_t size = MIN(MAX(arena->total_bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES);
	size = MAX(size, needed_bytes);
	struct arena_block *block = mem_alloc(1, sizeof(*block) + size);
	if (!block)
		return false;
	block->older = arena->blocks;
	arena->blocks = block;
	arena->next = (char *)(block + 1);
	arena->free_bytes = size;
	arena->total_bytes += size;
	ASAN_POISON_MEMORY_REGION(arena->next, size);
	return true;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size_bytes)
{
	size_t size;
	if (__builtin_mul_overflow(count, size_bytes, &size) || size > SIZE_MAX / 2)
		return NULL;
	size_t padded = align_up(MAX(size, 1) + REDZONE_BYTES, 8);
	if (padded > arena->free_bytes && !grow(arena, padded))
		return NULL;
	void *block = arena->next;
	arena->next += padded;
	arena->free_bytes -= padded;
	ASAN_UNPOISON_MEMORY_REGION(block, size);
	return block;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size_bytes)
{
	void *copy = size_bytes < SIZE_MAX ? arena_alloc(arena, size_bytes + 1, 1) : NULL;
	if (copy && size_bytes)
		memcpy(copy, bytes, size_bytes);
	return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text));
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
	AUTO(mem_release) char *text = mem_vprintf(format, arguments);
	return text ? arena_strdup(arena, text) : NULL;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = arena_vprintf(arena, format, arguments);
	va_end(arguments);
	return text;
}

void arena_deinit(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *older = arena->blocks->older;
		mem_free(arena->blocks);
		arena->blocks = older;
	}
	*arena = (struct arena){ 0 };
}
