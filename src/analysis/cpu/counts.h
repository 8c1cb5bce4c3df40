/*
 * What stands in for time in a counted recording (see model_is_counted()): one event, the lead,
 * which orders the tables. In these weights and tallies, each field in "_ns" holds its count.
 */
#pragma once

#include "analysis/events.h"
#include "analysis/tally.h"

struct counts {
	const struct event_sum *lead; /* NULL unless the recording is counted */
	struct weights weights;
	struct tally functions;
	bool folds_inlined;
};

/* `name` is the lead, or NULL for the first event. Replaces `counts`, which starts zeroed. */
MUST_USE struct err *counts_make(const struct model *model, const struct event_sums *events,
				 const char *name, bool folds_inlined, struct counts *counts);
void counts_deinit(struct counts *counts);

/* Fails with ERR_NOT_FOUND, and the names that there are. */
MUST_USE struct err *counts_find_event(const struct model *model, const struct event_sums *events,
				       const char *name, const struct event_sum **event_out);

/* Each event's own count for each row of a tally, row by row; to free with mem_free(). */
MUST_USE struct err *counts_by_row(const struct model *model, const struct event_sums *events,
				   const struct tally *tally, enum tally_key key,
				   bool folds_inlined, int64_t **values_out);

/* The same for each of the model's threads. */
MUST_USE struct err *counts_by_thread(struct model *model, const struct event_sums *events,
				      int64_t **values_out);
