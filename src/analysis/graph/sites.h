/* Steps, grouped by the line of the user's code that made them. */
#pragma once

#include "analysis/graph/blame.h"
#include "analysis/graph/critical.h"

struct site {
	struct place place;
	int64_t count, time_ns, bytes;
	struct interval longest;
};

struct sites {
	struct site *items; /* a vector, most time first */
	size_t count, capacity;
};

typedef bool step_filter(const struct graph *graph, const struct step *step);

/* Of the selected steps that `is_wanted` accepts. */
MUST_USE struct err *sites_find(const struct graph *graph, step_filter *is_wanted,
				struct sites *sites);

bool site_holds(const struct graph *graph, const struct site *site, const struct step *step);

/* Whether a step has points of its own, and lies in the model's selection. */
bool step_is_selected(const struct graph *graph, const struct step *step);
