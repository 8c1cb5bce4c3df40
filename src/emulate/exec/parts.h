/*
 * The pools that a program keeps inside an allocation, and the pieces that it hands out of them.
 * Kernels may use a pool only through its live pieces. Parts change only between launches.
 */
#pragma once

#include "emulate/exec/memory.h"

/* A pool, or with `pool` a piece of that one. NULL if it lies outside, or memory ran out. */
struct allocation *parts_add(struct allocation *whole, struct allocation *pool, uint64_t address,
			     uint64_t size_bytes);

/* Takes a pool away, with its pieces. */
void parts_remove(struct allocation *whole, struct allocation *pool);

/*
 * The part that an access at the address is meant for, or NULL for the whole; and the bounds around
 * the address within which that answer holds.
 */
struct allocation *parts_find(const struct allocation *whole, uint64_t address, uint64_t *start_out,
			      uint64_t *end_out);

void parts_deinit(struct allocation *whole);
