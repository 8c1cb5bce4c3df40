/*
 * Walks the calling thread's stack, with its Python frames, and sends it with all that explains it
 * on one ring. A walker belongs to that thread and ring. Safe in a signal handler; changes errno.
 */
#pragma once

#include "agent/core/api.h"
#include "format/ring.h"
#include "unwind/unwind.h"

struct walker;

/* With room for 2^`cache_bits` rules. NULL if memory ran out. */
struct walker *walker_new(unsigned cache_bits);
void walker_free(struct walker *walker);

/*
 * `epoch` is the loader's. With 0 instead, each library that is met is checked to be the same as
 * before, which takes no lock, and Python frames are read as warily as a signal handler must.
 */
enum unwind_end walker_walk(struct walker *walker, const struct unwind_registers *registers,
			    uint64_t epoch);

/*
 * The hash that was remembered with this seed for the stack as it is now, or 0. The seed must
 * change with the epoch.
 */
uint64_t walker_recall(const struct walker *walker, const struct unwind_registers *registers,
		       uint64_t seed);

/* May remember the last walk, which began at these registers, if it is short. */
void walker_remember(struct walker *walker, const struct unwind_registers *registers, uint64_t seed,
		     uint64_t hash);

/* Of the last walk. */
uint64_t walker_hash(const struct walker *walker, uint64_t seed);

/* Drops the innermost frames for as long as they are the agent's or lie in one of the ranges. */
void walker_trim(struct walker *walker, const struct agent_range *ranges, size_t count);

/* Makes the last walk the ring's frames. False if the ring is full. */
bool walker_send(struct walker *walker, struct ring_writer *writer);
