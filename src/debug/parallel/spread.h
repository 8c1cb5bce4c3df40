/* One value across ranks: who has which, and who stands out. */
#pragma once

#include "base/vec.h"
#include "debug/ranks.h"

struct spread_group {
	const char *text; /* borrowed */
	struct ranks ranks;
	size_t count;
	bool is_outlier;
};

/* Zeroed, it is empty. */
struct spread {
	VEC(struct spread_group) groups; /* in the order that they were first added */
	size_t count;
	struct ranks outliers;
	/* Of the values that are finite numbers, once spread_judge() has run. */
	size_t number_count;
	double least, median, most;
};

/* Each rank once. */
MUST_USE struct err *spread_add(struct spread *spread, size_t rank, const char *text);

/*
 * Marks the outliers, which are never more than a quarter of the ranks, or one of three. They are
 * the few that differ from a value that most share; else those off a straight line over the ranks
 * that all others lie on; else those that are not finite, or over 3.5 robust standard deviations
 * (from the median absolute deviation) from the median.
 */
MUST_USE struct err *spread_judge(struct spread *spread);

void spread_deinit(struct spread *spread);
