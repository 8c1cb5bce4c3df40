/*
 * Finds the functions that a caller would have reached if the agent did not export their names. A
 * process may hold several copies of one library, as Python wheels bring their own, and each
 * caller has to stay with the copy that its other calls go to. Thread-safe; keeps errno.
 */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

#define CALLER() __builtin_return_address(0)

enum { BINDING_MAX_NAMES = 64, BINDING_MAX_LIBRARIES = 16, BINDING_MAX_CALLERS = 512 };

/* One copy of the library, which stays loaded. */
struct binding {
	void *functions[BINDING_MAX_NAMES]; /* by name; NULL if it lacks one */
	uint64_t start, end;
};

struct bound_caller {
	uint64_t start, identity;
	atomic_ullong end; /* 0 once it is unloaded */
	const struct binding *binding;
};

/* Zeroed. */
struct binding_cache {
	atomic_uint library_count, caller_count; /* their stores publish the entries */
	atomic_int writer_pid;
	atomic_ullong epoch;
	struct bound_caller callers[BINDING_MAX_CALLERS];
	struct binding libraries[BINDING_MAX_LIBRARIES];
};

struct binding_family {
	const char *const *names; /* every copy has the first */
	size_t name_count;
	const char *prefixes[4]; /* of the library's other exports; ends in NULL */
	struct binding_cache *cache;
};

/* For binding_find(). Takes the loader's lock, unless the caller's own relocations tell. */
const struct binding *binding_search(const struct binding_family *family, const void *caller);

/* Never NULL: without any copy, all its functions are. */
static inline const struct binding *binding_find(const struct binding_family *family,
						 const void *caller)
{
	struct binding_cache *cache = family->cache;
	unsigned count = atomic_load_explicit(&cache->caller_count, memory_order_acquire);
	for (struct bound_caller *known = cache->callers; known < cache->callers + count; known++)
		if ((uintptr_t)caller >= known->start &&
		    (uintptr_t)caller < atomic_load_explicit(&known->end, memory_order_relaxed))
			return known->binding;
	return binding_search(family, caller);
}

/* Forgets callers that have been unloaded. Takes a short lock. */
void binding_refresh(const struct binding_family *family);

/* Whether the address lies in the agent itself. */
bool binding_is_agent(const void *address);
