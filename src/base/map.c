#include "base/map.h"

#include "base/mem.h"

/* The slot that holds `key`, or the empty one where it belongs. */
static struct map_entry *find(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1;
	size_t i = hash_u64(key) & mask;
	while (map->slots[i].value && map->slots[i].key != key)
		i = (i + 1) & mask;
	return &map->slots[i];
}

static struct err *grow(struct map *map)
{
	struct map bigger = { .count = map->count, .capacity = MAX(map->capacity * 2, 16) };
	bigger.slots = mem_alloc(bigger.capacity, sizeof(*bigger.slots));
	if (!bigger.slots)
		return err_no_memory();
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*find(&bigger, map->slots[i].key) = map->slots[i];
	mem_free(map->slots);
	*map = bigger;
	return NULL;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->count ? find(map, key)->value : 0;
}

struct err *map_put(struct map *map, uint64_t key, uint64_t value)
{
	if (!value) {
		map_remove(map, key);
		return NULL;
	}
	struct map_entry *slot = map->count ? find(map, key) : NULL;
	if (!slot || !slot->value) {
		if ((map->count + 1) * 3 > map->capacity * 2)
			TRY(grow(map));
		slot = find(map, key);
		map->count++;
	}
	*slot = (struct map_entry){ key, value };
	return NULL;
}

struct err *map_add(struct map *map, uint64_t key, uint64_t amount)
{
	return map_put(map, key, map_get(map, key) + amount);
}

void map_remove(struct map *map, uint64_t key)
{
	struct map_entry *slot = map->count ? find(map, key) : NULL;
	if (!slot || !slot->value)
		return;
	/* Close the hole with later entries whose search would otherwise stop at it. */
	size_t mask = map->capacity - 1;
	size_t hole = slot - map->slots;
	for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		size_t home = hash_u64(map->slots[i].key) & mask;
		if (((i - home) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = 0;
	map->count--;
}

const struct map_entry *map_next(const struct map *map, size_t *position)
{
	while (*position < map->capacity)
		if (map->slots[(*position)++].value)
			return &map->slots[*position - 1];
	return NULL;
}

void map_deinit(struct map *map)
{
	mem_free(map->slots);
	*map = (struct map){ 0 };
}
