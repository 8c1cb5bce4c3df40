#include "debug/parallel/graph.h"

#include <string.h>

static bool can_go_on(const struct waiter *waiter, const struct ranks *going, size_t words)
{
	bool has_one = !waiter->needs_any;
	for (size_t i = 0; i < words; i++) {
		if (waiter->all.words[i] & ~going->words[i])
			return false;
		has_one |= (waiter->any.words[i] & going->words[i]) != 0;
	}
	return has_one;
}

struct ranks graph_find_stuck(const struct waiter *waiters, size_t count)
{
	struct ranks going = { 0 }, stuck = { 0 };
	for (size_t i = 0; i < count; i++)
		if (!waiters[i].has_ended)
			ranks_add(&stuck, i);
	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		RANKS_FOR(i, &stuck)
			if (can_go_on(&waiters[i], &going, (count + 63) / 64)) {
				ranks_add(&going, i);
				ranks_remove(&stuck, i);
				has_changed = true;
			}
	}
	return stuck;
}

/* One that has ended is the better explanation. `count` if it needs nobody who exists. */
static size_t obstacle_of(const struct waiter *waiters, size_t count, const struct ranks *stuck,
			  size_t who)
{
	size_t found = count;
	for (int pass = 0; pass < 2 && found == count; pass++)
		RANKS_FOR(other, pass ? &waiters[who].any : &waiters[who].all) {
			if (other < count && waiters[other].has_ended && !pass)
				return other;
			if (other < count &&
			    (ranks_has(stuck, other) || waiters[other].has_ended) &&
			    (found == count || waiters[found].has_ended))
				found = other;
		}
	return found;
}

size_t graph_find_cause(const struct waiter *waiters, size_t count, const struct ranks *stuck,
			size_t first, size_t *chain_out)
{
	struct ranks seen = { 0 };
	size_t length = 0, who = first;
	for (; ranks_has(stuck, who) && !ranks_has(&seen, who);
	     who = obstacle_of(waiters, count, stuck, who)) {
		ranks_add(&seen, who);
		chain_out[length++] = who;
	}
	if (!ranks_has(stuck, who)) {
		chain_out[0] = chain_out[length - 1];
		if (who < count)
			chain_out[1] = who;
		return who < count ? 2 : 1;
	}
	size_t start = 0;
	while (chain_out[start] != who)
		start++;
	memmove(chain_out, chain_out + start, (length - start) * sizeof(*chain_out));
	return length - start;
}
