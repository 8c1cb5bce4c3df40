/* Sets of stretches of time. A zeroed struct is the empty set. */
#pragma once

#include "base/vec.h"

struct interval {
	int64_t start_ns, end_ns;
};

struct intervals {
	struct interval *items; /* a vector */
	size_t count, capacity;
};

/* In any order. Call intervals_settle() before any of the functions after it. */
MUST_USE struct err *intervals_add(struct intervals *set, int64_t start_ns, int64_t end_ns);

/* Sorts, and joins what overlaps or touches. */
void intervals_settle(struct intervals *set);

int64_t intervals_total_ns(const struct intervals *set);
bool intervals_contain(const struct intervals *set, int64_t time_ns);

/* How much of [start_ns, end_ns) lies in the set. */
int64_t intervals_overlap_ns(const struct intervals *set, int64_t start_ns, int64_t end_ns);

/* How much time lies in both. */
int64_t intervals_common_ns(const struct intervals *a, const struct intervals *b);

MUST_USE struct err *intervals_subtract(struct intervals *set, const struct intervals *removed);
