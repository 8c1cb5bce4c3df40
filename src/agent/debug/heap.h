/*
 * The debugger's allocator. A block that the program's own code asks for lies against a page that
 * cannot be touched, and its pages are shut once it is freed. Every block also has a pattern around
 * it, which is checked when it is freed and at exit.
 */
#pragma once

#include "agent/debug/stack.h"

enum { HEAP_BLOCKS = 1 << 26, HEAP_SITE_SLOTS = 2 * PROBE_SITES };

/* One reservation, which the search for leaks leaves out. */
struct heap_tables {
	struct probe_site sites[PROBE_SITES];
	uint32_t site_slots[HEAP_SITE_SLOTS];
	struct probe_block blocks[HEAP_BLOCKS]; /* the guarded ones first */
};

extern struct heap_probe warpline_heap_probe;
extern struct heap_tables *heap_tables;

enum site_kind {
	SITE_LIBRARY,
	SITE_OWN,    /* the program's code, through strdup() or the like */
	SITE_DIRECT, /* the same, through malloc or operator new alone */
};

void sites_start(void);

/* Asks the loader, so it must not be called under the heap's lock. The others must. */
enum site_kind site_classify(const struct probe_stack *stack);
bool site_find(const struct probe_stack *stack, uint32_t *site_out);
uint32_t site_add(const struct probe_stack *stack, enum site_kind kind);
enum site_kind site_kind(uint32_t site);

/*
 * Charges to their sites those of the first `count` blocks that no pointer leads to. Returns
 * whether any was the program's own.
 */
bool leaks_find(size_t count);
