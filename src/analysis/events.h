/* The counted events of a recording, such as cache misses, summed over the model's selection. */
#pragma once

#include "model/model.h"

struct event_sum {
	const char *name;
	unsigned flags; /* enum event_flag */
	int64_t all;
	int64_t *by_stack;
};

struct event_sums {
	struct event_sum *items; /* a vector, in the order in which the recording names them */
	size_t count, capacity;
};

/* `sums` starts zeroed. Call event_sums_deinit() even if it fails. */
MUST_USE struct err *event_sums_make(struct model *model, struct event_sums *sums);
void event_sums_deinit(struct event_sums *sums);

/* The event of that name, with or without modifiers such as ":u"; NULL if there is none. */
const struct event_sum *event_sums_find(const struct event_sums *sums, const char *name);
