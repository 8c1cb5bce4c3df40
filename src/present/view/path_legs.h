/* The critical path as the viewer draws it: where it is, and when. It outlives the graph. */
#pragma once

#include "analysis/stacks.h"

/* A time in which the path stays on one thread or stream. */
struct leg {
	int64_t start_ns, end_ns, tid;
	uint32_t process, track; /* only a stream has a track */
};

struct legs {
	struct leg *items; /* a vector, by time */
	size_t count, capacity;
};

/* False if the recording has no path, or is too large for the report's page to have one. */
bool legs_exist(const struct model *model);

MUST_USE struct err *legs_find(struct model *model, const struct stack_traits *traits,
			       struct legs *legs);

/*
 * Appends at most `width` legs for the window: the true ones if they are that few, else for each
 * pixel the place where the path spends most of it.
 */
MUST_USE struct err *legs_fit(const struct legs *all, struct interval window, int64_t width,
			      struct legs *fitted, bool *is_exact_out);
