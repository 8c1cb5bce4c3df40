#include "base/pool.h"

#include <string.h>
#include <xxhash.h>

#include "base/mem.h"

struct pool_slot {
	uint32_t hash, id;
};

static struct pool_slot *find(const struct pool *pool, uint32_t hash, const void *bytes,
			      size_t size_bytes)
{
	size_t mask = pool->slot_count - 1;
	for (size_t i = hash & mask;; i = (i + 1) & mask) {
		struct pool_slot *slot = &pool->slots[i];
		if (!slot->id)
			return slot;
		if (slot->hash == hash && pool_size_bytes(pool, slot->id) == size_bytes &&
		    memcmp(pool_get(pool, slot->id), bytes, size_bytes) == 0)
			return slot;
	}
}

static struct err *grow(struct pool *pool)
{
	size_t count = MAX(pool->slot_count * 2, 16);
	struct pool_slot *slots = mem_alloc(count, sizeof(*slots));
	if (!slots)
		return err_no_memory();
	for (size_t from = 0; from < pool->slot_count; from++) {
		if (!pool->slots[from].id)
			continue;
		size_t to = pool->slots[from].hash & (count - 1);
		while (slots[to].id)
			to = (to + 1) & (count - 1);
		slots[to] = pool->slots[from];
	}
	mem_free(pool->slots);
	pool->slots = slots;
	pool->slot_count = count;
	return NULL;
}

struct err *pool_intern(struct pool *pool, const void *bytes, size_t size_bytes, uint32_t *id_out)
{
	size_t count = pool_count(pool);
	if (size_bytes > UINT32_MAX || count >= INT32_MAX)
		return err_no_memory();
	if ((count + 1) * 3 > pool->slot_count * 2)
		TRY(grow(pool));

	uint32_t hash = XXH3_64bits(bytes, size_bytes);
	struct pool_slot *slot = find(pool, hash, bytes, size_bytes);
	if (!slot->id) {
		TRY(vec_reserve(&pool->items, count + 1));
		TRY(vec_reserve(&pool->sizes, count + 1));
		const char *copy = arena_copy(&pool->arena, bytes, size_bytes);
		if (!copy)
			return err_no_memory();
		pool->items.items[pool->items.count++] = copy;
		pool->sizes.items[pool->sizes.count++] = size_bytes;
		*slot = (struct pool_slot){ hash, count + 1 };
	}
	*id_out = slot->id;
	return NULL;
}

uint32_t pool_find(const struct pool *pool, const void *bytes, size_t size_bytes)
{
	if (!pool->slot_count)
		return 0;
	return find(pool, XXH3_64bits(bytes, size_bytes), bytes, size_bytes)->id;
}

size_t pool_memory_bytes(const struct pool *pool)
{
	return pool->arena.total_bytes + pool->slot_count * sizeof(*pool->slots) +
	       pool->items.capacity * (sizeof(char *) + sizeof(uint32_t));
}

void pool_deinit(struct pool *pool)
{
	arena_deinit(&pool->arena);
	vec_deinit(&pool->items);
	vec_deinit(&pool->sizes);
	mem_free(pool->slots);
	*pool = (struct pool){ 0 };
}
