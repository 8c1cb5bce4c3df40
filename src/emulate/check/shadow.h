/*
 * What is remembered about each byte of an allocation or of a block's shared memory: whether it has
 * been set, and who used it last. Pages are made when they are first touched. Workers share them
 * without locks, so two accesses within nanoseconds of each other may not see one another.
 */
#pragma once

#include <pthread.h>

#include "base/macros.h"

enum { SHADOW_PAGE_BYTES = 1024, SHADOW_LINE_BYTES = 128 };

/* The bits of `is_set`. The second marks the last byte of a copy or fill that ends inside a word.
 */
enum { SHADOW_SET = 1, SHADOW_ENDS_COPY = 2 };

/*
 * Three arrays of `count` accesses, as the checker packs them, with 0 for none: the last plain
 * write, and two of the uses since then. Atomics count as uses.
 */
struct cells {
	uint32_t count;
	uint32_t shift; /* a cell stands for 4 bytes, until a smaller access needs one for each */
	bool has_writes;
	uint64_t items[] __attribute__((aligned(16)));
};

enum { CELL_PARTS = 3 };

/* An access is one word: from the top, 1 + its block, its time, its site, its thread and these. */
enum { PACKED_WRITES = 1, PACKED_IS_STRONG = 2, PACKED_IS_DEVICE_WIDE = 4 };
enum { PACKED_THREAD_SHIFT = 3, PACKED_SITE_SHIFT = 13 };
enum { PACKED_THREAD_MASK = (1 << PACKED_SITE_SHIFT) - (1 << PACKED_THREAD_SHIFT) };

/* Where the rest lies, which each launch chooses. */
struct packing {
	unsigned time_shift, block_shift;
};

enum { USE_WORDS = SHADOW_PAGE_BYTES / 64 };

/* What one job did to a page, with a bit for each byte; see jobs.h. */
struct use {
	uint64_t job;
	struct use *older;
	uint64_t touched[USE_WORDS], written[USE_WORDS];
	uint64_t plain[USE_WORDS]; /* not only by atomics */
	uint64_t accesses[];	   /* of a launch: one for each 4 bytes */
};

/* Stands for the cells of 32 words that a warp's lanes have used in order. The accesses are lane
 * 0's. */
struct line {
	uint64_t write, read;
};

/* A page has lines until an access needs cells. */
struct page {
	uint64_t era, line_era; /* cells and lines of another are stale */
	struct line lines[SHADOW_PAGE_BYTES / SHADOW_LINE_BYTES];
	struct cells *current, *words, *bytes;
	struct use *uses;
	char *before; /* its bytes when the launch first touched it, if it has uses */
};

struct shadow {
	uint64_t size_bytes;
	struct page *pages;
	bool *is_page_set; /* wholly */
	uint8_t *is_set;   /* for each byte of the other pages */
	pthread_mutex_t lock;

	/* Of the last launch that used it. */
	uint64_t era, first_page, end_page;
	bool is_only_read; /* and no other job needs to know */
	const char *host;  /* the bytes themselves, if pages are to keep their `before` */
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

void shadow_renew_lines(struct shadow *shadow, struct page *page, uint64_t era);

/* NULL if the page has cells. */
static inline struct line *shadow_line(struct shadow *shadow, uint64_t offset, uint64_t era)
{
	struct page *page = &shadow->pages[offset / SHADOW_PAGE_BYTES];
	/* Pairs with the store in shadow_renew_lines(). */
	if (__atomic_load_n(&page->line_era, __ATOMIC_ACQUIRE) != era)
		shadow_renew_lines(shadow, page, era);
	return __atomic_load_n(&page->era, __ATOMIC_RELAXED) == era
		       ? NULL
		       : &page->lines[offset % SHADOW_PAGE_BYTES / SHADOW_LINE_BYTES];
}

/* Notes and returns whether the page at this offset is wholly set. */
bool shadow_learn_page(struct shadow *shadow, uint64_t offset);

/* Makes bytes as set as those of `source`, or without one set. */
void shadow_copy(struct shadow *target, uint64_t to, const struct shadow *source, uint64_t from,
		 uint64_t bytes);
