/* Sorted arrays of address ranges. Any struct that starts with `struct extent` can be an item. */
#pragma once

#include "base/macros.h"

struct extent {
	uint64_t start, end;
};

static inline bool extent_holds(const struct extent *extent, uint64_t address)
{
	return address >= extent->start && address < extent->end;
}

/* For vec_sort(). */
static inline int extent_compare(const void *left, const void *right)
{
	return COMPARE(((const struct extent *)left)->start, ((const struct extent *)right)->start);
}

/* How many items of a vector start at or before the address. */
#define extent_rank(vec, address)                                                                  \
	extent_rank_items((vec)->items, (vec)->count, sizeof(*(vec)->items), (address))

/* The last item that holds the address, or NULL. Sees through a few items nested in another. */
#define extent_find(vec, address)                                                                  \
	((__typeof__((vec)->items))extent_find_item((vec)->items, (vec)->count,                    \
						    sizeof(*(vec)->items), (address)))

/* Narrows `gap`, which holds an address that no item holds, to the room between the items. */
#define extent_fit(vec, address, gap)                                                              \
	extent_fit_items((vec)->items, (vec)->count, sizeof(*(vec)->items), (address), (gap))

static inline size_t extent_rank_items(const void *items, size_t count, size_t item_bytes,
				       uint64_t address)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * item_bytes) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline void *extent_find_item(void *items, size_t count, size_t item_bytes, uint64_t address)
{
	size_t rank = extent_rank_items(items, count, item_bytes, address);
	for (size_t back = 1; back <= MIN(rank, (size_t)8); back++) {
		void *item = (char *)items + (rank - back) * item_bytes;
		if (extent_holds(item, address))
			return item;
	}
	return NULL;
}

static inline void extent_fit_items(const void *items, size_t count, size_t item_bytes,
				    uint64_t address, struct extent *gap)
{
	size_t rank = extent_rank_items(items, count, item_bytes, address);
	if (rank > 0) {
		const struct extent *before =
			(const void *)((const char *)items + (rank - 1) * item_bytes);
		if (before->start >= gap->start && before->end <= address)
			gap->start = MAX(gap->start, before->end);
	}
	if (rank < count) {
		const struct extent *after =
			(const void *)((const char *)items + rank * item_bytes);
		gap->end = MIN(gap->end, after->start);
	}
}
