/* Any aligned word that points into a block keeps it alive, so what is reported is surely lost. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/debug/heap.h"

enum { CHUNK_WORDS = 8192 };

struct span {
	uint64_t start, end;
};

/* In a mapping of its own, like the tables. */
struct search {
	size_t size_bytes, count, pending_count;
	int memory_fd;
	uint32_t *pending; /* reached, and not yet looked into */
	uint64_t chunk[CHUNK_WORDS];
	struct candidate {
		struct span span;
		bool is_reached;
	} blocks[];
};

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return COMPARE(a->span.start, b->span.start);
}

/* qsort() would leave copies of the addresses on the heap. */
static void sift(struct candidate *items, size_t root, size_t count)
{
	for (size_t child; (child = 2 * root + 1) < count; root = child) {
		child += child + 1 < count &&
			 compare_candidates(&items[child], &items[child + 1]) < 0;
		if (compare_candidates(&items[root], &items[child]) >= 0)
			return;
		struct candidate swapped = items[root];
		items[root] = items[child];
		items[child] = swapped;
	}
}

static __attribute__((noinline)) void list_blocks(struct search *search, size_t count)
{
	struct candidate *items = search->blocks;
	for (const struct probe_block *block = heap_tables->blocks; count--; block++)
		if (block->address && !block->freeing_site)
			items[search->count++] =
				(struct candidate){ { block->address,
						      block->address + MAX(block->size_bytes, 1) },
						    false };
	for (size_t root = search->count / 2; root--;)
		sift(items, root, search->count);
	for (size_t left = search->count; left-- > 1;) {
		struct candidate last = items[left];
		items[left] = items[0];
		items[0] = last;
		sift(items, 0, left);
	}
}

/* The first block that ends after the address. */
static size_t block_from(const struct search *search, uint64_t address)
{
	size_t low = 0, high = search->count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (search->blocks[middle].span.end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Reads through the kernel, since other threads still run and may unmap anything. */
static void scan(struct search *search, struct span span)
{
	for (uint64_t at = align_up(span.start, 8); at + 8 <= span.end;
	     at += sizeof(search->chunk)) {
		ssize_t got = pread(search->memory_fd, search->chunk,
				    MIN(span.end - at, sizeof(search->chunk)), (off_t)at);
		for (ssize_t i = 0; i < got / 8; i++) {
			size_t index = search->chunk[i] ? block_from(search, search->chunk[i])
							: search->count;
			struct candidate *block = &search->blocks[index];
			if (index == search->count || block->span.start > search->chunk[i] ||
			    block->is_reached)
				continue;
			block->is_reached = true;
			search->pending[search->pending_count++] = index;
		}
	}
}

static void scan_between_blocks(struct search *search, struct span span)
{
	for (size_t i = block_from(search, span.start);
	     i < search->count && search->blocks[i].span.start < span.end; i++) {
		scan(search, (struct span){ span.start, search->blocks[i].span.start });
		span.start = search->blocks[i].span.end;
	}
	scan(search, span);
}

/* The kernel joins neighbouring mappings, so ours may lie anywhere in one. */
static void scan_mapping(struct search *search, struct span span)
{
	struct span own[] = { { (uintptr_t)search, (uintptr_t)search + search->size_bytes },
			      { (uintptr_t)heap_tables, (uintptr_t)(heap_tables + 1) } };
	bool is_reversed = own[0].start > own[1].start;
	for (size_t i = 0; i < COUNT_OF(own); i++) {
		struct span skipped = own[i ^ is_reversed];
		if (skipped.start < span.end && skipped.end > span.start) {
			scan_between_blocks(search, (struct span){ span.start, skipped.start });
			span.start = skipped.end;
		}
	}
	scan_between_blocks(search, span);
}

static bool scan_roots(struct search *search, uint64_t stack_address)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	if (!maps)
		return false;
	char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
		char *at = line;
		struct span span = { .start = strtoull(at, &at, 16) };
		span.end = strtoull(at + 1, &at, 16);
		if (strncmp(at, " rw", 3) != 0 || at[4] != 'p' || strstr(at, " /dev/"))
			continue;
		if (span.start <= stack_address && stack_address < span.end &&
		    strstr(at, "[stack]"))
			span.start = stack_address;
		scan_mapping(search, span);
	}
	free(line);
	fclose(maps);
	return true;
}

bool leaks_find(size_t count)
{
	__builtin_unwind_init(); /* puts the callers' registers on the stack */
	size_t size_bytes =
		sizeof(struct search) + count * (sizeof(struct candidate) + sizeof(uint32_t));
	struct search *search = memory_reserve(size_bytes);
	if (!search)
		return false;
	search->size_bytes = size_bytes;
	search->pending = (uint32_t *)(search->blocks + count);
	search->memory_fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	list_blocks(search, count);
	volatile char here = 0;
	bool is_scanned = search->memory_fd >= 0 && scan_roots(search, (uintptr_t)&here);
	while (search->pending_count)
		scan(search, search->blocks[search->pending[--search->pending_count]].span);

	bool has_leaks = false;
	for (size_t i = 0; is_scanned && i < count; i++) {
		const struct probe_block *block = &heap_tables->blocks[i];
		if (!block->address || block->freeing_site ||
		    search->blocks[block_from(search, block->address)].is_reached)
			continue;
		heap_tables->sites[block->site].leaked_blocks++;
		heap_tables->sites[block->site].leaked_bytes += block->size_bytes;
		has_leaks |= site_kind(block->site) != SITE_LIBRARY;
	}
	close(search->memory_fd);
	munmap(search, size_bytes);
	return has_leaks;
}
