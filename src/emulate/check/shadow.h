/*
 * What is remembered about each byte of an allocation or of a block's shared memory: whether it has
 * been set, and who used it last. Pages are made when they are first touched. Workers share them
 * without locks, so two accesses within nanoseconds of each other may not see one another.
 */
#pragma once

#include <pthread.h>

#include "base/macros.h"

enum { SHADOW_PAGE_BYTES = 1024 };

/*
 * Three arrays of `count` accesses, as the checker packs them, with 0 for none: the last plain
 * write, and two of the uses since then. Atomics count as uses.
 */
struct cells {
	uint32_t count;
	uint32_t shift; /* a cell stands for 4 bytes, until a smaller access needs one for each */
	uint64_t items[];
};

enum { CELL_PARTS = 3 };

struct page {
	uint64_t era; /* cells of another are stale */
	struct cells *current, *words, *bytes;
};

struct shadow {
	uint64_t size_bytes;
	struct page *pages;
	bool *is_page_set; /* wholly */
	uint8_t *is_set;   /* for each byte of the other pages */
	pthread_mutex_t lock;
};

/* NULL if memory ran out, here and below. */
struct shadow *shadow_new(uint64_t size_bytes, bool is_set);
void shadow_free(struct shadow *shadow);

struct cells *shadow_renew(struct shadow *shadow, struct page *page, uint64_t era,
			   bool needs_bytes);

static inline struct cells *shadow_cells(struct shadow *shadow, uint64_t offset, uint64_t era,
					 bool needs_bytes)
{
	struct page *page = &shadow->pages[offset / SHADOW_PAGE_BYTES];
	/* Pairs with the stores in shadow_renew(). */
	if (__atomic_load_n(&page->era, __ATOMIC_ACQUIRE) == era) {
		struct cells *cells = __atomic_load_n(&page->current, __ATOMIC_ACQUIRE);
		if (!needs_bytes || !cells->shift)
			return cells;
	}
	return shadow_renew(shadow, page, era, needs_bytes);
}

/* Makes bytes as set as those of `source`, or without one set. */
void shadow_copy(struct shadow *target, uint64_t to, const struct shadow *source, uint64_t from,
		 uint64_t bytes);
