#include "emulate/exec/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/mem.h"
#include "emulate/exec/parts.h"

enum {
	PAGE_BYTES = 1 << 16, /* the largest that Linux uses */
	LARGE_BYTES = 1 << 17,
	HOST_GUARD_BYTES = 1 << 20,
	MAX_FREED = 1 << 14,
	MAX_MIRRORS = 1 << 13, /* each takes three of the 65,530 mappings of a process */
};
#define RANGE_BYTES (UINT64_C(1) << 43)
#define MAX_BYTES (UINT64_C(1) << 40)

static void *reserve(size_t size_bytes)
{
	void *start = mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
			   -1, 0);
	return start == MAP_FAILED ? NULL : start;
}

struct err *memory_init(struct memory *memory)
{
	pthread_rwlock_init(&memory->lock, NULL);
	for (uint64_t size = RANGE_BYTES; size >= UINT64_C(1) << 28; size /= 4) {
		if ((memory->range_start = (uintptr_t)reserve(size))) {
			memory->range_bytes = size;
			memory->next = memory->range_start;
			return NULL;
		}
	}
	return err_os(errno, "cannot reserve addresses for the emulated GPU's memory");
}

/* The number of allocations that start at or before the address. */
static size_t count_before(const struct memory *memory, uint64_t address)
{
	size_t low = 0, high = memory->sorted.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (memory->sorted.items[middle]->address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Goes round the range, so that an address is used again as late as can be. 0 if it is full. */
static uint64_t place(struct memory *memory, enum allocation_kind kind, uint64_t size_bytes)
{
	bool is_spaced = memory->is_strict && kind == ALLOCATION_DEVICE;
	uint64_t gap = is_spaced ? memory->range_bytes >> 17 : MEMORY_LEAST_GAP_BYTES;
	uint64_t at = memory->next, end = memory->range_start + memory->range_bytes;
	for (int rounds = 0; rounds < 2;) {
		uint64_t address = align_up(at + gap, PAGE_BYTES),
			 past = address + size_bytes + gap;
		size_t before = count_before(memory, past);
		const struct allocation *last = before ? memory->sorted.items[before - 1] : NULL;
		if (past > end) {
			at = memory->range_start;
			gap = MEMORY_LEAST_GAP_BYTES;
			rounds++;
		} else if (last && last->address + last->size_bytes > at) {
			at = last->address + last->size_bytes;
		} else {
			memory->next = past;
			return address;
		}
	}
	return 0;
}

static size_t guard_bytes(const struct allocation *allocation)
{
	return allocation_is_on_host(allocation) ? HOST_GUARD_BYTES : 0;
}

static size_t mapped_bytes(const struct allocation *allocation)
{
	bool is_mapped = allocation_is_on_host(allocation) || allocation->is_mirrored ||
			 allocation->size_bytes >= LARGE_BYTES;
	return is_mapped ? align_up(allocation->size_bytes + 1, PAGE_BYTES) : 0;
}

static char *make_bytes(const struct allocation *allocation)
{
	size_t size_bytes = mapped_bytes(allocation), guard = guard_bytes(allocation);
	if (!size_bytes) {
		size_bytes = align_up(allocation->size_bytes + 1, MEMORY_GRAIN);
		char *bytes = aligned_alloc(64, size_bytes);
		return bytes ? memset(bytes, 0, size_bytes) : NULL;
	}
	if (allocation->is_mirrored) {
		char *bytes = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		return bytes == MAP_FAILED ? NULL : bytes;
	}
	char *start = reserve(size_bytes + 2 * guard);
	if (start && mprotect(start + guard, size_bytes, PROT_READ | PROT_WRITE) == 0) {
		madvise(start + guard, size_bytes, MADV_HUGEPAGE);
		return start + guard;
	}
	if (start)
		munmap(start, size_bytes + 2 * guard);
	return NULL;
}

/* Maps the same pages again without any rights, which ptrace ignores for reading. */
static void mirror(const struct allocation *allocation)
{
	size_t size_bytes = mapped_bytes(allocation);
	void *at = (void *)allocation->address;
	if (mremap(allocation->host, 0, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, at) == at)
		mprotect(at, size_bytes, PROT_NONE);
}

static void drop_bytes(struct allocation *allocation)
{
	size_t size_bytes = mapped_bytes(allocation), guard = guard_bytes(allocation);
	if (allocation->host && allocation->is_mirrored && allocation->address)
		(void)mmap((void *)allocation->address, size_bytes, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
	if (allocation->host && allocation->kind != ALLOCATION_REGISTERED) {
		if (size_bytes)
			munmap(allocation->host - guard, size_bytes + 2 * guard);
		else
			free(allocation->host);
	}
	allocation->host = NULL;
}

static void allocation_free(struct allocation *allocation)
{
	drop_bytes(allocation);
	parts_deinit(allocation);
	mem_free(allocation->label);
	mem_free(allocation);
}

static bool insert(struct memory *memory, struct allocation *allocation)
{
	allocation->address = allocation_is_on_host(allocation)
				      ? (uintptr_t)allocation->host
				      : place(memory, allocation->kind, allocation->size_bytes);
	AUTO(err_release) struct err *err = vec_reserve(&memory->sorted, memory->sorted.count + 1);
	if (err || !allocation->address)
		return false;
	size_t index = count_before(memory, allocation->address);
	struct allocation **at = memory->sorted.items + index;
	memmove(at + 1, at, (memory->sorted.count++ - index) * sizeof(*at));
	*at = allocation;
	memory->used_bytes += allocation->kind <= ALLOCATION_MANAGED ? allocation->size_bytes : 0;
	return true;
}

struct allocation *memory_allocate(struct memory *memory, enum allocation_kind kind,
				   uint64_t size_bytes, void *host)
{
	AUTO(mem_release) struct allocation *allocation = mem_alloc(1, sizeof(*allocation));
	if (!allocation || size_bytes > MAX_BYTES)
		return NULL;
	*allocation = (struct allocation){ .kind = kind, .size_bytes = size_bytes, .host = host };
	allocation->is_mirrored = memory->has_mirrors && kind != ALLOCATION_HEAP &&
				  !allocation_is_on_host(allocation) &&
				  memory->sorted.count - memory->freed.count < MAX_MIRRORS;
	if (!host && !(allocation->host = make_bytes(allocation)))
		return NULL;
	pthread_rwlock_wrlock(&memory->lock);
	bool is_in = insert(memory, allocation);
	pthread_rwlock_unlock(&memory->lock);
	if (is_in && allocation->is_mirrored)
		mirror(allocation);
	if (is_in)
		return TAKE(allocation);
	drop_bytes(allocation);
	return NULL;
}

static void forget(struct memory *memory, struct allocation *allocation)
{
	size_t index = count_before(memory, allocation->address) - 1;
	struct allocation **at = memory->sorted.items + index;
	memmove(at, at + 1, (--memory->sorted.count - index) * sizeof(*at));
	allocation_free(allocation);
}

static void remember(struct memory *memory, struct allocation *allocation)
{
	/* Its addresses stay taken, so that a later use by the host faults. */
	if (allocation_is_on_host(allocation))
		(void)mmap(allocation->host, mapped_bytes(allocation), PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
	else
		drop_bytes(allocation);
	if (memory->freed.count == MAX_FREED) {
		struct allocation **oldest =
			&memory->freed.items[memory->oldest_freed++ % MAX_FREED];
		forget(memory, *oldest);
		*oldest = allocation;
		return;
	}
	AUTO(err_release) struct err *err = vec_push(&memory->freed, allocation);
	if (err)
		forget(memory, allocation);
}

void memory_free(struct memory *memory, struct allocation *allocation)
{
	if (memory->on_free)
		memory->on_free(allocation);
	pthread_rwlock_wrlock(&memory->lock);
	allocation->is_freed = true;
	memory->used_bytes -= allocation->kind <= ALLOCATION_MANAGED ? allocation->size_bytes : 0;
	if (memory->is_strict && allocation->kind != ALLOCATION_REGISTERED)
		remember(memory, allocation);
	else
		forget(memory, allocation);
	pthread_rwlock_unlock(&memory->lock);
}

struct allocation *memory_before(struct memory *memory, uint64_t address)
{
	pthread_rwlock_rdlock(&memory->lock);
	size_t before = count_before(memory, address);
	struct allocation *found = before ? memory->sorted.items[before - 1] : NULL;
	pthread_rwlock_unlock(&memory->lock);
	return found;
}

struct allocation *memory_find(struct memory *memory, uint64_t address)
{
	struct allocation *found = memory_before(memory, address);
	return found && !found->is_freed && address - found->address < found->size_bytes ? found
											 : NULL;
}

struct allocation *memory_nearest(struct memory *memory, uint64_t address)
{
	struct allocation *nearest = NULL;
	uint64_t least = memory_is_device_address(memory, address) ? UINT64_MAX : HOST_GUARD_BYTES;
	pthread_rwlock_rdlock(&memory->lock);
	size_t before = count_before(memory, address);
	for (size_t i = before - !!before; i < MIN(before + 1, memory->sorted.count); i++) {
		struct allocation *at = memory->sorted.items[i];
		uint64_t end = at->address + at->size_bytes;
		uint64_t distance =
			i == before ? at->address - address : address - MIN(end, address);
		if (distance < least) {
			least = distance;
			nearest = at;
		}
	}
	pthread_rwlock_unlock(&memory->lock);
	return nearest;
}

void memory_deinit(struct memory *memory)
{
	VEC_FOR(allocation, &memory->sorted) {
		if (memory->on_free && !(*allocation)->is_freed)
			memory->on_free(*allocation);
		allocation_free(*allocation);
	}
	vec_deinit(&memory->sorted);
	vec_deinit(&memory->freed);
	if (memory->range_start)
		munmap((void *)memory->range_start, memory->range_bytes);
	pthread_rwlock_destroy(&memory->lock);
}
