#include "model/intervals.h"

#include "base/mem.h"
#include "base/search.h"

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct interval *)a)->start_ns,
		       ((const struct interval *)b)->start_ns);
}

/* Appends to what is settled, whose last start is no later. Returns the new end. */
static inline struct interval *join(const struct interval *first, struct interval *end,
				    struct interval next)
{
	if (end == first || next.start_ns > end[-1].end_ns)
		*end++ = next;
	else
		end[-1].end_ns = MAX(end[-1].end_ns, next.end_ns);
	return end;
}

static const struct interval *end_of_run(const struct interval *at, const struct interval *end)
{
	for (at += at < end; at < end && at[-1].start_ns <= at->start_ns;)
		at++;
	return at;
}

/* Merges each two runs of rising starts, and joins what meets. Returns the number of runs left. */
static size_t merge_runs(const struct interval *from, size_t *count, struct interval *to)
{
	const struct interval *end = from + *count, *all = to;
	size_t runs = 0;
	for (; from < end; runs++) {
		const struct interval *left = from, *middle = end_of_run(from, end),
				      *right = middle;
		const struct interval *first = to;
		from = end_of_run(middle, end);
		while (left < middle || right < from) {
			bool takes_left = right == from ||
					  (left < middle && left->start_ns <= right->start_ns);
			to = join(first, to, takes_left ? *left++ : *right++);
		}
	}
	*count = to - all;
	return runs;
}

/* Events come track by track, each in order, and overlap: so runs are few, and shrink as they
 * merge. */
void intervals_settle(struct intervals *set)
{
	if (!set->count)
		return;
	bool is_sorted = end_of_run(set->items, set->items + set->count) == set->items + set->count;
	AUTO(mem_release)
	struct interval *spare = is_sorted ? NULL : mem_resize(NULL, set->count, sizeof(*spare));
	if (spare) {
		do
			merge_runs(set->items, &set->count, spare);
		while (merge_runs(spare, &set->count, set->items) > 1);
		return;
	}
	vec_sort(set, compare_starts);
	merge_runs(set->items, &set->count, set->items);
}

struct err *intervals_add(struct intervals *set, int64_t start_ns, int64_t end_ns)
{
	if (start_ns >= end_ns)
		return NULL;
	struct interval *last = set->count ? &set->items[set->count - 1] : NULL;
	if (last && start_ns >= last->start_ns && start_ns <= last->end_ns) {
		last->end_ns = MAX(last->end_ns, end_ns);
		return NULL;
	}
	/* Joining before each growth keeps the memory near the size of the result. */
	if (!set->items || set->count == set->capacity) {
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
	return SEARCH(set->count, i, set->items[i].end_ns <= time_ns);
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
