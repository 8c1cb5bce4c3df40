/*
 * Keeps a long recording small: adds up the samples and totals that differ only in time and value,
 * and keeps each counter's peak, over periods that grow with the run. Each period is an eighth as
 * long as all before it, so a run that is a thousand times longer has about 60 periods more.
 */
#pragma once

#include "base/pool.h"
#include "format/schema.h"

struct fold_sum {
	int64_t time_ns, value;
};

/* Zeroed is empty. */
struct fold {
	struct pool keys;
	VEC(struct fold_sum) sums; /* by key, from 0 */
	int64_t first_ns, period_start_ns, last_ns;
	bool stays_short; /* a period is over whenever that is asked */
};

static inline bool fold_takes(enum table table)
{
	return table == TABLE_SAMPLES || table == TABLE_TOTALS || table == TABLE_COUNTERS;
}

MUST_USE struct err *fold_add(struct fold *fold, enum table table, const int64_t *row);

/* Whether the period is over. */
bool fold_is_due(const struct fold *fold);

/* One of the `fold->sums.count` rows, at the time of its last part, or a counter's first. Returns
 * its table. */
enum table fold_row(const struct fold *fold, size_t index, int64_t *row_out);

/* Starts the next period, and gives back all memory. */
void fold_clear(struct fold *fold);
