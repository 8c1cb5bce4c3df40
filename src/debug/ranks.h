/* Sets of ranks, written as "0-3,7". A set is a plain value. */
#pragma once

#include <stdio.h>

#include "base/err.h"

enum { RANKS_MAX = 16384 };

struct ranks {
	uint64_t words[RANKS_MAX / 64];
};

static inline bool ranks_has(const struct ranks *set, size_t rank)
{
	return rank < RANKS_MAX && set->words[rank / 64] >> rank % 64 & 1;
}

static inline void ranks_add(struct ranks *set, size_t rank)
{
	set->words[rank / 64] |= UINT64_C(1) << rank % 64;
}

static inline void ranks_remove(struct ranks *set, size_t rank)
{
	set->words[rank / 64] &= ~(UINT64_C(1) << rank % 64);
}

/* The least member from `rank` on, or RANKS_MAX. */
size_t ranks_next(const struct ranks *set, size_t rank);

#define RANKS_FOR(rank, set)                                                                       \
	for (size_t rank = ranks_next((set), 0); (rank) < RANKS_MAX;                               \
	     (rank) = ranks_next((set), (rank) + 1))

size_t ranks_count(const struct ranks *set);

/* 0 to count - 1. */
struct ranks ranks_all(size_t count);

/* Also takes "all". Fails with ERR_USAGE, also for a rank from `count` on. */
MUST_USE struct err *ranks_parse(const char *text, size_t count, struct ranks *set_out);

void ranks_put(FILE *out, const struct ranks *set);
