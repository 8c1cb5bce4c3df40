/* The sums of the events that `record -e` sampled, on the page and in its JSON. */
#pragma once

#include "analysis/summary.h"
#include "present/json.h"

/* These do nothing for a recording without such events. */
MUST_USE struct err *sampled_events_print(FILE *out, const struct summary *summary);
MUST_USE struct err *sampled_events_add_json(const struct summary *summary, json_t *document);
