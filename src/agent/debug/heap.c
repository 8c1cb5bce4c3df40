#include "agent/debug/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/core/system.h"
#include "base/map.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_memalign(size_t alignment, size_t size_bytes);
void *__libc_calloc(size_t count, size_t size_bytes);
void *__libc_realloc(void *block, size_t size_bytes);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier) */

enum {
	USUAL_ALIGNMENT = 16,
	PATTERN_BYTES = 16,
	PATTERN = 0xfb,
	QUARANTINED = 4096,
	LARGEST_HELD_BYTES = 1 << 16, /* without a guard, a block in quarantine keeps its memory */
};

EXPORT struct heap_probe warpline_heap_probe;
struct heap_tables *heap_tables;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map by_address; /* 1 + index, by the complement, which is not taken for a pointer */
static uint32_t free_rows[2]; /* 1 + index: without a guard, with one */
static uint32_t plain_count;
static uint32_t quarantine[QUARANTINED];
static size_t quarantine_next, page_bytes;
static bool guards_before, keeps_alignment;
static _Thread_local bool is_inside;

static void enter(void)
{
	is_inside = true;
	pthread_mutex_lock(&mutex);
}

static void leave(void)
{
	pthread_mutex_unlock(&mutex);
	is_inside = false;
}

/* As enter(), and gives the caller's site. */
static uint32_t enter_at_site(void)
{
	is_inside = true;
	struct probe_stack stack;
	stack_take(&stack);
	uint32_t site = 0;
	pthread_mutex_lock(&mutex);
	if (site_find(&stack, &site))
		return site;
	pthread_mutex_unlock(&mutex);
	enum site_kind kind = site_classify(&stack);
	pthread_mutex_lock(&mutex);
	return site_add(&stack, kind);
}

static bool is_guarded(const struct probe_block *block)
{
	return block < heap_tables->blocks + PROBE_GUARDED_BLOCKS;
}

static struct probe_block *take_row(bool with_guard)
{
	uint32_t *first = &free_rows[with_guard];
	if (*first) {
		struct probe_block *row = &heap_tables->blocks[*first - 1];
		*first = row->next_free;
		return row;
	}
	if (with_guard)
		return warpline_heap_probe.guarded.count < PROBE_GUARDED_BLOCKS
			       ? &heap_tables->blocks[warpline_heap_probe.guarded.count++]
			       : NULL;
	return PROBE_GUARDED_BLOCKS + plain_count < HEAP_BLOCKS
		       ? &heap_tables->blocks[PROBE_GUARDED_BLOCKS + plain_count++]
		       : NULL;
}

static void return_row(struct probe_block *row)
{
	*row = (struct probe_block){ .next_free = free_rows[is_guarded(row)] };
	free_rows[is_guarded(row)] = row - heap_tables->blocks + 1;
}

/* A guarded block's pages lie between two that are shut. */
static char *memory_of(const struct probe_block *block)
{
	return (char *)block->address - block->lead_bytes;
}

static size_t mapped_bytes(const struct probe_block *block)
{
	return align_up(block->lead_bytes + block->size_bytes, page_bytes) + page_bytes;
}

/* The pattern runs from so many bytes before the block, and for so many after it. */
static size_t pattern_before(const struct probe_block *block)
{
	return MIN(block->lead_bytes - (is_guarded(block) ? page_bytes : 0), PATTERN_BYTES);
}

static size_t pattern_after(const struct probe_block *block)
{
	size_t end = block->lead_bytes + block->size_bytes;
	return is_guarded(block) ? MIN(align_up(end, page_bytes) - end, PATTERN_BYTES)
				 : PATTERN_BYTES;
}

static bool map_block(struct probe_block *block, size_t alignment)
{
	size_t used_bytes = align_up(block->size_bytes, alignment);
	size_t open_bytes = align_up(used_bytes, page_bytes);
	char *memory = mmap(NULL, open_bytes + 2 * page_bytes, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return false;
	if (open_bytes && mprotect(memory + page_bytes, open_bytes, PROT_READ | PROT_WRITE) != 0) {
		munmap(memory, open_bytes + 2 * page_bytes);
		return false;
	}
	block->lead_bytes = page_bytes + (guards_before ? 0 : open_bytes - used_bytes);
	block->address = (uintptr_t)memory + block->lead_bytes;
	return true;
}

static bool pad_block(struct probe_block *block, size_t alignment)
{
	alignment = MAX(alignment, USUAL_ALIGNMENT);
	char *memory = __libc_memalign(alignment, alignment + block->size_bytes + PATTERN_BYTES);
	block->lead_bytes = alignment;
	block->address = (uintptr_t)memory + alignment;
	return memory;
}

static void release(struct probe_block *block)
{
	map_remove(&by_address, ~block->address);
	if (is_guarded(block))
		munmap(memory_of(block), mapped_bytes(block));
	else
		__libc_free(memory_of(block));
	return_row(block);
}

static struct probe_block *place(size_t size_bytes, size_t alignment, bool with_guard)
{
	struct probe_block *block = take_row(with_guard);
	if (!block)
		return NULL;
	*block = (struct probe_block){ .size_bytes = size_bytes };
	if (!(with_guard ? map_block(block, alignment) : pad_block(block, alignment))) {
		return_row(block);
		return NULL;
	}
	AUTO(err_release)
	struct err *err = map_put(&by_address, ~block->address, block - heap_tables->blocks + 1);
	if (err) {
		release(block);
		return NULL;
	}
	char *start = (char *)block->address;
	memset(start - pattern_before(block), PATTERN, pattern_before(block));
	memset(start + size_bytes, PATTERN, pattern_after(block));
	return block;
}

/*
 * No object needs more alignment than divides its size. With just that much, a block ends exactly
 * where its guard begins. But a larger block of an odd size may be a header with text after it.
 */
static size_t least_alignment(size_t size_bytes, uint32_t site)
{
	enum { SHORT_TEXT_BYTES = 32 };
	if (keeps_alignment || site_kind(site) != SITE_DIRECT || size_bytes % USUAL_ALIGNMENT == 0)
		return USUAL_ALIGNMENT;
	return size_bytes % 4 == 0 || size_bytes < SHORT_TEXT_BYTES ? size_bytes & -size_bytes
								    : sizeof(void *);
}

static void count_block(const struct probe_block *block, int sign)
{
	heap_tables->sites[block->site].blocks += sign;
	heap_tables->sites[block->site].bytes += sign * block->size_bytes;
	if (site_kind(block->site) == SITE_LIBRARY)
		warpline_heap_probe.library_bytes += sign * block->size_bytes;
}

static bool is_off(void)
{
	return !heap_tables || is_inside;
}

/* An alignment of 0 is malloc's. */
static void *allocate(size_t size_bytes, size_t alignment, bool is_zeroed)
{
	if (is_off() || size_bytes > PTRDIFF_MAX / 2 || alignment > UINT32_MAX / 2)
		return is_zeroed ? __libc_calloc(size_bytes, 1)
				 : __libc_memalign(MAX(alignment, USUAL_ALIGNMENT), size_bytes);
	int old_errno = errno;
	uint32_t site = enter_at_site();
	bool is_own = site_kind(site) != SITE_LIBRARY;
	if (!alignment)
		alignment = least_alignment(size_bytes, site);
	struct probe_block *block =
		is_own && alignment <= page_bytes ? place(size_bytes, alignment, true) : NULL;
	is_zeroed &= !block;
	if (!block && (block = place(size_bytes, alignment, false)))
		warpline_heap_probe.guarded.dropped += is_own;
	void *memory = block ? (void *)block->address : NULL;
	if (block) {
		block->site = site;
		count_block(block, 1);
	}
	leave();
	errno = memory ? old_errno : ENOMEM;
	return memory && is_zeroed ? memset(memory, 0, size_bytes) : memory;
}

static _Noreturn void fail(enum probe_fault fault, const struct probe_block *block, int64_t offset)
{
	warpline_heap_probe.faulty = *block;
	warpline_heap_probe.fault_offset = offset;
	warpline_heap_probe.fault = fault;
	leave();
	abort();
}

static void check_pattern(const struct probe_block *block)
{
	const uint8_t *start = (const uint8_t *)block->address;
	for (size_t i = 0; i < pattern_after(block); i++)
		if (start[block->size_bytes + i] != PATTERN)
			fail(PROBE_OVERWRITTEN, block, (int64_t)(block->size_bytes + i));
	for (int64_t i = -(int64_t)pattern_before(block); i < 0; i++)
		if (start[i] != PATTERN)
			fail(PROBE_OVERWRITTEN, block, i);
}

static struct probe_block *find(const void *memory)
{
	uint64_t number = map_get(&by_address, ~(uintptr_t)memory);
	return number ? &heap_tables->blocks[number - 1] : NULL;
}

/* False if the block is not one of ours. */
static bool size_of(const void *memory, size_t *size_bytes_out)
{
	if (is_off())
		return false;
	enter();
	const struct probe_block *block = find(memory);
	if (block && block->freeing_site)
		fail(PROBE_FREED_TWICE, block, 0);
	*size_bytes_out = block ? block->size_bytes : 0;
	leave();
	return block;
}

static void retire(struct probe_block *block)
{
	bool is_held = site_kind(block->site) != SITE_LIBRARY;
	if (is_guarded(block)) {
		is_held = mmap(memory_of(block), mapped_bytes(block), PROT_NONE,
			       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
	} else {
		/* A pointer in freed memory would hide a leak. */
		is_held &= block->size_bytes <= LARGEST_HELD_BYTES;
		explicit_bzero((void *)block->address, MIN(block->size_bytes, 32 << 20));
	}
	if (!is_held) {
		release(block);
		return;
	}
	uint32_t *oldest = &quarantine[quarantine_next++ % QUARANTINED];
	if (*oldest)
		release(&heap_tables->blocks[*oldest - 1]);
	*oldest = block - heap_tables->blocks + 1;
}

EXPORT void free(void *memory)
{
	size_t size_bytes = 0;
	if (!memory || !size_of(memory, &size_bytes)) {
		__libc_free(memory);
		return;
	}
	KEEP_ERRNO;
	uint32_t site = enter_at_site();
	struct probe_block *block = find(memory);
	if (block && block->freeing_site)
		fail(PROBE_FREED_TWICE, block, 0);
	if (block) {
		check_pattern(block);
		count_block(block, -1);
		block->freeing_site = site + 1;
		retire(block);
	}
	leave();
}

EXPORT void *malloc(size_t size_bytes)
{
	return allocate(size_bytes, 0, false);
}

EXPORT void *calloc(size_t count, size_t size_bytes)
{
	size_t total_bytes = 0;
	if (__builtin_mul_overflow(count, size_bytes, &total_bytes))
		return __libc_calloc(count, size_bytes);
	return allocate(total_bytes, 0, true);
}

/* Always moves, so that a stale pointer faults. */
EXPORT void *realloc(void *memory, size_t size_bytes)
{
	size_t old_bytes = 0;
	if (!memory)
		return allocate(size_bytes, 0, false);
	if (!size_of(memory, &old_bytes))
		return __libc_realloc(memory, size_bytes);
	void *moved = size_bytes ? allocate(size_bytes, 0, false) : NULL;
	if (moved)
		memcpy(moved, memory, MIN(size_bytes, old_bytes));
	if (moved || !size_bytes)
		free(memory);
	return moved;
}

EXPORT void *memalign(size_t alignment, size_t size_bytes)
{
	if (alignment & (alignment - 1))
		return __libc_memalign(alignment, size_bytes);
	return allocate(size_bytes, alignment, false);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size_bytes)
{
	return memalign(alignment, size_bytes);
}

EXPORT int posix_memalign(void **memory_out, size_t alignment, size_t size_bytes)
{
	if (alignment < sizeof(void *) || alignment & (alignment - 1))
		return EINVAL;
	void *memory = allocate(size_bytes, alignment, false);
	if (memory)
		*memory_out = memory;
	return memory ? 0 : ENOMEM;
}

EXPORT size_t malloc_usable_size(void *memory)
{
	static void *_Atomic next;
	size_t size_bytes = 0;
	return size_of(memory, &size_bytes) ? size_bytes : NEXT(malloc_usable_size, next)(memory);
}

/* What was allocated before this stays libc's, and counts as alive. */
static __attribute__((constructor)) void start(void)
{
	const char *mode = getenv(PROBE_HEAP_VARIABLE);
	if (!mode || !process_is_traced())
		return;
	guards_before = strcmp(mode, "before") == 0;
	keeps_alignment = strcmp(mode, "after") != 0;
	page_bytes = warpline_heap_probe.page_bytes = getpagesize();
	stack_take(&(struct probe_stack){ 0 });
	sites_start();
	pthread_atfork(enter, leave, leave);
	struct heap_tables *tables = memory_reserve(sizeof(*tables));
	if (!tables) {
		dprintf(STDERR_FILENO, "warpline: the heap is not watched, for lack of 2 GB of "
				       "address space (ulimit -v)\n");
		return;
	}
	warpline_heap_probe.guarded.address = (uintptr_t)tables->blocks;
	warpline_heap_probe.sites.address = (uintptr_t)tables->sites;
	heap_tables = tables;
}

static __attribute__((destructor)) void stop(void)
{
	if (is_off() || !process_is_traced())
		return;
	enter();
	size_t count = PROBE_GUARDED_BLOCKS + plain_count;
	for (size_t i = 0; i < count; i++)
		if (heap_tables->blocks[i].address && !heap_tables->blocks[i].freeing_site)
			check_pattern(&heap_tables->blocks[i]);
	bool has_leaks = leaks_find(count);
	leave();
	if (has_leaks) {
		warpline_heap_probe.fault = PROBE_LEAKED;
		raise(SIGTRAP);
		warpline_heap_probe.fault = PROBE_NO_FAULT;
	}
}

static int (*program_main)(int, char **, char **);

static __attribute__((noinline)) void wipe_stack(void)
{
	char dead[32768];
	explicit_bzero(dead, sizeof(dead));
}

/* What main() left on the stack would hide its leaks. */
static int run_main(int argc, char **argv, char **environment)
{
	int status = program_main(argc, argv, environment);
	wipe_stack();
	return status;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __libc_start_main(int (*entry)(int, char **, char **), int argc, char **argv, void *init,
		      void *fini, void *loader_fini, void *stack_end);

EXPORT int __libc_start_main(int (*entry)(int, char **, char **), int argc, char **argv, void *init,
			     void *fini, void *loader_fini, void *stack_end)
{
	static void *_Atomic next;
	program_main = entry;
	return NEXT(__libc_start_main, next)(run_main, argc, argv, init, fini, loader_fini,
					     stack_end);
}
/* NOLINTEND(bugprone-reserved-identifier) */
