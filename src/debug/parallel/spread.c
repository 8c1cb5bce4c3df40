#include "debug/parallel/spread.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"

struct point {
	size_t rank;
	double value;
};

struct points {
	struct point *items; /* a vector, by rank */
	size_t count, capacity;
};

struct numbers {
	double *items; /* a vector */
	size_t count, capacity;
};

struct err *spread_add(struct spread *spread, size_t rank, const char *text)
{
	size_t at = 0;
	while (at < spread->groups.count && strcmp(spread->groups.items[at].text, text) != 0)
		at++;
	if (at == spread->groups.count)
		TRY(vec_push(&spread->groups, (struct spread_group){ .text = text }));
	ranks_add(&spread->groups.items[at].ranks, rank);
	spread->groups.items[at].count++;
	spread->count++;
	return NULL;
}

/* Addresses are not numbers: they differ for no reason that matters. */
static bool read_number(const char *text, double *number_out)
{
	const char *referred = *text == '@' ? strstr(text, ": ") : NULL;
	text = referred ? referred + 2 : text;
	char *end = NULL;
	*number_out = strtod(text, &end);
	return end != text && !str_starts(text, "0x") && (!*end || str_starts(end, " '"));
}

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

static int compare_points(const void *left, const void *right)
{
	return COMPARE(((const struct point *)left)->rank, ((const struct point *)right)->rank);
}

/* Sorts them. */
static double median_of(struct numbers *numbers)
{
	vec_sort(numbers, compare_numbers);
	return numbers->items[(numbers->count - 1) / 2] / 2 +
	       numbers->items[numbers->count / 2] / 2;
}

static bool are_few(const struct spread *spread, size_t count)
{
	return count && spread->count >= 3 && count <= MAX(spread->count / 4, 1);
}

static bool judge_by_majority(struct spread *spread)
{
	bool has_majority = false;
	VEC_FOR(group, &spread->groups)
		has_majority |= 2 * group->count > spread->count;
	if (!has_majority)
		return false;
	/* Where most are split between two values, a third value still stands out. */
	size_t count = 0;
	VEC_FOR(group, &spread->groups)
		count += are_few(spread, group->count) ? group->count : 0;
	VEC_FOR(group, &spread->groups)
		if (are_few(spread, count) && are_few(spread, group->count))
			RANKS_FOR(rank, &group->ranks)
				ranks_add(&spread->outliers, rank);
	return true;
}

/* Adds those that are more than `limit` from the line, if they are few. */
static bool mark_far(struct spread *spread, const struct points *points, double slope,
		     double offset, double limit)
{
	struct ranks far = spread->outliers;
	VEC_FOR(point, points)
		if (fabs(point->value - slope * (double)point->rank - offset) > limit)
			ranks_add(&far, point->rank);
	size_t count = ranks_count(&far);
	if (are_few(spread, count))
		spread->outliers = far;
	return !count || are_few(spread, count);
}

/* `scratch` has as many items as there are points. */
static void judge_numbers(struct spread *spread, const struct points *points,
			  struct numbers *scratch)
{
	enum { FEWEST = 5 };
	const struct point *items = points->items;
	if (points->count < FEWEST - 1)
		return;
	size_t half = points->count / 2;
	scratch->count = 0;
	for (size_t gap = 1; gap <= MAX(half, 2); gap += MAX(half, 2) - 1)
		for (size_t i = 0; i + gap < points->count && scratch->count < scratch->capacity;
		     i++)
			scratch->items[scratch->count++] =
				(items[i + gap].value - items[i].value) /
				(double)(items[i + gap].rank - items[i].rank);
	double slope = median_of(scratch);
	scratch->count = points->count;
	for (size_t i = 0; i < points->count; i++)
		scratch->items[i] = items[i].value - slope * (double)items[i].rank;
	if (slope != 0 && mark_far(spread, points, slope, median_of(scratch), fabs(slope) * 1e-4))
		return;

	for (size_t i = 0; i < points->count; i++)
		scratch->items[i] = fabs(items[i].value - spread->median);
	double deviation = 1.4826 * median_of(scratch);
	if (points->count >= FEWEST && deviation > 0)
		mark_far(spread, points, 0, spread->median, 3.5 * deviation);
}

struct err *spread_judge(struct spread *spread)
{
	AUTO(vec_deinit) struct points points = { 0 };
	AUTO(vec_deinit) struct numbers scratch = { 0 };
	TRY(vec_reserve(&scratch, 2 * spread->count));
	struct ranks not_finite = { 0 };
	VEC_FOR(group, &spread->groups) {
		double value = 0;
		if (!read_number(group->text, &value))
			continue;
		RANKS_FOR(rank, &group->ranks) {
			if (!isfinite(value)) {
				ranks_add(&not_finite, rank);
				continue;
			}
			TRY(vec_push(&points, (struct point){ rank, value }));
			TRY(vec_push(&scratch, value));
		}
	}
	vec_sort(&points, compare_points);
	if ((spread->number_count = points.count)) {
		spread->median = median_of(&scratch);
		spread->least = scratch.items[0];
		spread->most = scratch.items[points.count - 1];
	}
	if (!judge_by_majority(spread)) {
		if (are_few(spread, ranks_count(&not_finite)))
			spread->outliers = not_finite;
		judge_numbers(spread, &points, &scratch);
	}

	/* A group that holds both kinds is split. */
	for (size_t i = 0, count = spread->groups.count; i < count; i++) {
		struct spread_group *group = &spread->groups.items[i];
		struct spread_group odd = { group->text, .is_outlier = true };
		RANKS_FOR(rank, &spread->outliers)
			if (ranks_has(&group->ranks, rank)) {
				ranks_remove(&group->ranks, rank);
				ranks_add(&odd.ranks, rank);
				odd.count++;
			}
		group->count -= odd.count;
		if (!group->count)
			*group = odd;
		else if (odd.count)
			TRY(vec_push(&spread->groups, odd));
	}
	return NULL;
}

void spread_deinit(struct spread *spread)
{
	vec_deinit(&spread->groups);
}
