#include "emulate/check/shadow.h"

#include <string.h>

#include "base/mem.h"

static size_t page_count(const struct shadow *shadow)
{
	return shadow->size_bytes / SHADOW_PAGE_BYTES + 1;
}

struct shadow *shadow_new(uint64_t size_bytes, bool is_set)
{
	struct shadow *shadow = mem_alloc(1, sizeof(*shadow));
	if (!shadow)
		return NULL;
	*shadow = (struct shadow){ size_bytes, .lock = PTHREAD_MUTEX_INITIALIZER };
	shadow->pages = mem_alloc(page_count(shadow), sizeof(*shadow->pages));
	shadow->is_page_set = mem_alloc(page_count(shadow), sizeof(bool));
	shadow->is_set = mem_alloc(size_bytes, 1);
	if (!shadow->pages || !shadow->is_page_set || !shadow->is_set) {
		shadow_free(shadow);
		return NULL;
	}
	if (is_set)
		memset(shadow->is_page_set, true, page_count(shadow));
	return shadow;
}

void shadow_free(struct shadow *shadow)
{
	if (!shadow)
		return;
	for (size_t i = 0; shadow->pages && i < page_count(shadow); i++) {
		mem_free(shadow->pages[i].words);
		mem_free(shadow->pages[i].bytes);
		mem_free(shadow->pages[i].before);
		for (struct use *use = shadow->pages[i].uses, *older; use; use = older) {
			older = use->older;
			mem_free(use);
		}
	}
	mem_free(shadow->pages);
	mem_free(shadow->is_page_set);
	mem_free(shadow->is_set);
	mem_free(shadow);
}

static struct cells *room_for(struct cells **cells, unsigned shift, size_t count)
{
	if (!*cells &&
	    (*cells = mem_resize(NULL, 1, sizeof(**cells) + CELL_PARTS * count * sizeof(uint64_t))))
		**cells = (struct cells){ .count = count, .shift = shift };
	return *cells;
}

static void note_first_touch(struct shadow *shadow, struct page *page, uint64_t era)
{
	if (page->line_era == era)
		return;
	uint64_t index = page - shadow->pages, start = index * SHADOW_PAGE_BYTES;
	shadow->first_page = MIN(shadow->first_page, index);
	shadow->end_page = MAX(shadow->end_page, index + 1);
	size_t bytes = MIN(shadow->size_bytes - start, SHADOW_PAGE_BYTES);
	if (shadow->host && page->uses && (page->before = mem_resize(NULL, SHADOW_PAGE_BYTES, 1)))
		memcpy(page->before, shadow->host + start, bytes);
	memset(page->lines, 0, sizeof(page->lines));
	__atomic_store_n(&page->line_era, era, __ATOMIC_RELEASE);
}

void shadow_renew_lines(struct shadow *shadow, struct page *page, uint64_t era)
{
	pthread_mutex_lock(&shadow->lock);
	note_first_touch(shadow, page, era);
	pthread_mutex_unlock(&shadow->lock);
}

static void spread(uint64_t access, uint64_t *cells)
{
	for (uint64_t lane = 0; lane < SHADOW_LINE_BYTES / 4; lane++)
		cells[lane] = access + (lane << PACKED_THREAD_SHIFT);
}

static void fill_cells(struct cells *cells, const struct page *page)
{
	memset(cells->items, 0, CELL_PARTS * cells->count * sizeof(uint64_t));
	cells->has_writes = false;
	for (size_t i = 0; i < COUNT_OF(page->lines); i++) {
		struct line line = page->lines[i];
		uint64_t *first = cells->items + i * SHADOW_LINE_BYTES / 4;
		if (line.write)
			spread(line.write, first);
		if (line.read)
			spread(line.read, first + cells->count);
		cells->has_writes |= line.write != 0;
	}
}

bool shadow_learn_page(struct shadow *shadow, uint64_t offset)
{
	uint64_t start = offset / SHADOW_PAGE_BYTES * SHADOW_PAGE_BYTES;
	if (memchr(shadow->is_set + start, 0, MIN(shadow->size_bytes - start, SHADOW_PAGE_BYTES)))
		return false;
	return shadow->is_page_set[offset / SHADOW_PAGE_BYTES] = true;
}

struct cells *shadow_renew(struct shadow *shadow, struct page *page, uint64_t era, bool needs_bytes)
{
	uint64_t start = (uint64_t)(page - shadow->pages) * SHADOW_PAGE_BYTES;
	size_t words = (MIN(shadow->size_bytes - start, SHADOW_PAGE_BYTES) + 3) / 4;
	pthread_mutex_lock(&shadow->lock);
	struct cells *cells = page->current;
	if (page->era != era && (cells = room_for(&page->words, 2, words))) {
		note_first_touch(shadow, page, era);
		fill_cells(cells, page);
		page->current = cells;
		__atomic_store_n(&page->era, era, __ATOMIC_RELEASE);
	}
	if (cells && needs_bytes && cells->shift &&
	    (cells = room_for(&page->bytes, 0, 4 * words))) {
		cells->has_writes = true;
		for (size_t i = 0; i < CELL_PARTS * 4 * words; i++)
			cells->items[i] = page->words->items[i / 4];
		__atomic_store_n(&page->current, cells, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&shadow->lock);
	return cells;
}

void shadow_copy(struct shadow *target, uint64_t to, const struct shadow *source, uint64_t from,
		 uint64_t bytes)
{
	for (uint64_t part; bytes; to += part, from += part, bytes -= part) {
		uint64_t start = to / SHADOW_PAGE_BYTES * SHADOW_PAGE_BYTES;
		uint64_t page_bytes = MIN(target->size_bytes - start, SHADOW_PAGE_BYTES);
		part = MIN(bytes, start + page_bytes - to);
		part = source ? MIN(part, SHADOW_PAGE_BYTES - from % SHADOW_PAGE_BYTES) : part;
		bool *is_page_set = &target->is_page_set[to / SHADOW_PAGE_BYTES];
		if (source && !source->is_page_set[from / SHADOW_PAGE_BYTES]) {
			if (*is_page_set)
				memset(target->is_set + start, true, page_bytes);
			*is_page_set = false;
			memmove(target->is_set + to, source->is_set + from, part);
		} else if (part == page_bytes) {
			*is_page_set = true;
		} else if (!*is_page_set) {
			memset(target->is_set + to, true, part);
			if (!source && part == bytes && (to + part) % sizeof(uint32_t))
				target->is_set[to + part - 1] |= SHADOW_ENDS_COPY;
		}
	}
}
