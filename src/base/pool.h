/*
 * A pool numbers distinct byte strings 1, 2, 3, … in the order that it first sees them: texts, or
 * structs without padding. A zeroed struct is an empty pool. Stored items never move, are aligned
 * to 8 bytes and are followed by a zero byte. Reading from several threads is safe.
 */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

struct pool {
	struct arena arena;
	VEC(const char *) items;
	VEC(uint32_t) sizes;
	struct pool_slot *slots;
	size_t slot_count;
};

MUST_USE struct err *pool_intern(struct pool *pool, const void *bytes, size_t size_bytes,
				 uint32_t *id_out);

/* 0 if absent. */
uint32_t pool_find(const struct pool *pool, const void *bytes, size_t size_bytes);

size_t pool_memory_bytes(const struct pool *pool);
void pool_deinit(struct pool *pool);

static inline uint32_t pool_count(const struct pool *pool)
{
	return pool->items.count;
}

/* `id` runs from 1 to pool_count(). */
static inline const void *pool_get(const struct pool *pool, uint32_t id)
{
	return pool->items.items[id - 1];
}

static inline size_t pool_size_bytes(const struct pool *pool, uint32_t id)
{
	return pool->sizes.items[id - 1];
}
