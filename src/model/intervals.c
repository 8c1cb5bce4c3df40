#include "model/intervals.h"

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct interval *)a)->start_ns,
		       ((const struct interval *)b)->start_ns);
}

void intervals_settle(struct intervals *set)
{
	vec_sort(set, compare_starts);
	size_t kept = 0;
	VEC_FOR(next, set) {
		if (kept && next->start_ns <= set->items[kept - 1].end_ns)
			set->items[kept - 1].end_ns =
				MAX(set->items[kept - 1].end_ns, next->end_ns);
		else
			set->items[kept++] = *next;
	}
	set->count = kept;
}

struct err *intervals_add(struct intervals *set, int64_t start_ns, int64_t end_ns)
{
	if (start_ns >= end_ns)
		return NULL;
	/* Joining before each growth keeps the memory near the size of the result. */
	if (set->count == set->capacity) {
		intervals_settle(set);
		TRY(vec_reserve(set, 2 * set->count + 1024));
	}
	set->items[set->count++] = (struct interval){ start_ns, end_ns };
	return NULL;
}

int64_t intervals_total_ns(const struct intervals *set)
{
	int64_t total_ns = 0;
	VEC_FOR(interval, set)
		total_ns += interval->end_ns - interval->start_ns;
	return total_ns;
}

static size_t first_ending_after(const struct intervals *set, int64_t time_ns)
{
	size_t low = 0, high = set->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (set->items[middle].end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool intervals_contain(const struct intervals *set, int64_t time_ns)
{
	size_t at = first_ending_after(set, time_ns);
	return at < set->count && set->items[at].start_ns <= time_ns;
}

int64_t intervals_overlap_ns(const struct intervals *set, int64_t start_ns, int64_t end_ns)
{
	int64_t total_ns = 0;
	for (size_t i = first_ending_after(set, start_ns);
	     i < set->count && set->items[i].start_ns < end_ns; i++)
		total_ns +=
			MIN(set->items[i].end_ns, end_ns) - MAX(set->items[i].start_ns, start_ns);
	return total_ns;
}

int64_t intervals_common_ns(const struct intervals *a, const struct intervals *b)
{
	int64_t total_ns = 0;
	VEC_FOR(interval, a)
		total_ns += intervals_overlap_ns(b, interval->start_ns, interval->end_ns);
	return total_ns;
}

struct err *intervals_subtract(struct intervals *set, const struct intervals *removed)
{
	if (!removed->count)
		return NULL;
	struct intervals rest = { 0 };
	TRY(vec_reserve(&rest, set->count + removed->count));
	VEC_FOR(interval, set) {
		int64_t from_ns = interval->start_ns;
		for (size_t i = first_ending_after(removed, from_ns);
		     i < removed->count && removed->items[i].start_ns < interval->end_ns; i++) {
			if (removed->items[i].start_ns > from_ns)
				rest.items[rest.count++] =
					(struct interval){ from_ns, removed->items[i].start_ns };
			from_ns = removed->items[i].end_ns;
		}
		if (from_ns < interval->end_ns)
			rest.items[rest.count++] = (struct interval){ from_ns, interval->end_ns };
	}
	vec_deinit(set);
	*set = rest;
	return NULL;
}
