/* Sampled events beside the times of a tally's rows. */
#pragma once

#include "analysis/events.h"
#include "analysis/tally.h"

/*
 * Appends the code that has events but no time to a tally and, unless `order` is NULL, sorts it by
 * that event. Gives each event's own count, row by row, to free with mem_free().
 */
MUST_USE struct err *event_rows_add(const struct model *model, const struct event_sums *events,
				    const struct event_sum *order, enum tally_key key,
				    bool folds_inlined, struct tally *tally, int64_t **values_out);
