/* Who waits for whom, among ranks or among the threads of one process. */
#pragma once

#include "debug/ranks.h"

struct waiter {
	bool has_ended;	       /* it will do nothing more for anyone */
	struct ranks all, any; /* it needs each of the first, and one of the second */
	bool needs_any;	       /* whether `any` counts, even if it is empty */
};

/* Those that have not ended and can never go on, whatever the others do. */
struct ranks graph_find_stuck(const struct waiter *waiters, size_t count);

/*
 * What `first`, which is stuck, comes down to: a circle of stuck waiters, each needing the next, or
 * else one waiter and the one that it needs, which has ended. `chain_out` has room for `count`.
 * Returns how many it holds.
 */
size_t graph_find_cause(const struct waiter *waiters, size_t count, const struct ranks *stuck,
			size_t first, size_t *chain_out);
