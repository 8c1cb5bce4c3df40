/*
 * The memory that kernels can reach. Device addresses lie in a reserved range that the host cannot
 * touch, and their bytes lie elsewhere; pinned and managed memory has one address for both.
 * Thread-safe.
 */
#pragma once

#include <pthread.h>

#include "base/vec.h"

enum allocation_kind {
	ALLOCATION_DEVICE,
	ALLOCATION_HEAP,     /* by malloc() in a kernel */
	ALLOCATION_VARIABLE, /* __device__ */
	ALLOCATION_CONSTANT, /* __constant__, or a kernel's parameters */
	/* The host can reach these too. */
	ALLOCATION_MANAGED,
	ALLOCATION_PINNED,
	ALLOCATION_REGISTERED, /* the program's own memory */
};

struct allocation {
	uint64_t address, size_bytes;
	char *host;
	enum allocation_kind kind;
	bool is_freed, is_mirrored;
	bool is_dormant;	     /* a graph's, outside its life; it keeps its address */
	unsigned flags;		     /* the runtime's */
	const char *name;	     /* of a variable */
	uint32_t stack, freed_stack; /* the runtime's numbers for who made and freed it */
	void *shadow;		     /* the observer's */

	/* What the program has said of it; see parts.h. */
	char *label;
	unsigned denied; /* a bit for each enum access_kind */
	VEC(struct allocation *) parts;
	bool is_pool;
	struct allocation *pool; /* of a piece */
};

/* A zeroed struct, with `is_strict` set or not, is ready for memory_init(). */
struct memory {
	/* Keeps allocations far apart, and remembers the freed ones. */
	bool is_strict;
	/* Lets a debugger, though not the program, read device memory at its own addresses. */
	bool has_mirrors;
	void (*on_free)(struct allocation *allocation);

	pthread_rwlock_t lock;
	VEC(struct allocation *) sorted;
	VEC(struct allocation *) freed; /* a ring, once it is full */
	size_t oldest_freed;
	uint64_t range_start, range_bytes, next;
	uint64_t used_bytes;
};

/* Hardware does not notice an access up to the next such boundary past an allocation's end. */
enum { MEMORY_GRAIN = 512 };
/* Allocations are at least this far apart, unless the program has placed them. */
enum { MEMORY_LEAST_GAP_BYTES = 1 << 16 };

MUST_USE struct err *memory_init(struct memory *memory);
void memory_deinit(struct memory *memory);

/* Zeroed; NULL if there is no room. `host` is only for ALLOCATION_REGISTERED. */
struct allocation *memory_allocate(struct memory *memory, enum allocation_kind kind,
				   uint64_t size_bytes, void *host);

void memory_free(struct memory *memory, struct allocation *allocation);

/* The allocation, perhaps a freed one, that starts last at or before the address; or NULL. */
struct allocation *memory_before(struct memory *memory, uint64_t address);

/* The live allocation that holds the address, or NULL. */
struct allocation *memory_find(struct memory *memory, uint64_t address);

/* The allocation, perhaps a freed one, that the address was probably meant for; or NULL. */
struct allocation *memory_nearest(struct memory *memory, uint64_t address);

static inline bool memory_is_device_address(const struct memory *memory, uint64_t address)
{
	return address - memory->range_start < memory->range_bytes;
}

static inline bool allocation_is_on_host(const struct allocation *allocation)
{
	return allocation->kind >= ALLOCATION_MANAGED;
}

static inline char *allocation_at(const struct allocation *allocation, uint64_t address)
{
	return allocation->host + (address - allocation->address);
}
