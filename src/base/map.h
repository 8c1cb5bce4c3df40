/*
 * A hash map from 64-bit keys to 64-bit values or pointers. Any key is allowed; a value of 0 means
 * "absent". A zeroed struct is an empty map. For wider keys, number them with a pool.
 */
#pragma once

#include "base/err.h"

struct map_entry {
	uint64_t key, value;
};

struct map {
	struct map_entry *slots;
	size_t count, capacity;
};

uint64_t map_get(const struct map *map, uint64_t key);

/* A value of 0 removes the key. Only adding a key can fail. */
MUST_USE struct err *map_put(struct map *map, uint64_t key, uint64_t value);

/* Adds `amount` to the key's value. */
MUST_USE struct err *map_add(struct map *map, uint64_t key, uint64_t amount);

void map_remove(struct map *map, uint64_t key);

/* Start with `*position` at 0; NULL ends. Keys must not be added or removed meanwhile. */
const struct map_entry *map_next(const struct map *map, size_t *position);

void map_deinit(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	return (void *)(uintptr_t)map_get(map, key);
}

MUST_USE static inline struct err *map_put_pointer(struct map *map, uint64_t key, const void *value)
{
	return map_put(map, key, (uintptr_t)value);
}

static inline uint64_t map_key_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}
