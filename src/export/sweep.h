/*
 * Passes the selection row by row, and each row in order of time. What does not fit in memory is
 * sorted in a temporary file.
 *
 * Timelines need slices to nest. So a row has lanes: each slice goes to the first in which it does.
 * Within a lane time never runs backwards; between lanes there is no order.
 */
#pragma once

#include "export/flows.h"
#include "export/weights.h"
#include "model/scan.h"

struct open_slice {
	struct slice slice;
	size_t first_flow;
};

struct lane {
	uint32_t row;
	uint32_t position; /* in its row; all that is not a slice goes to lane 0 */
	uint32_t name;	   /* → STRINGS: the row's, with what tells the lane from the first */
	bool is_chart;
	int64_t number; /* free for the format, and 0 at first */
	void *pointer;	/* likewise */

	/* The rest is the sweep's own. */
	VEC(struct open_slice) open;
	VEC(struct flow_end) flows; /* at the ends of those */
};

/* The beginning or the end of a slice. */
struct edge {
	int64_t time_ns;
	const struct slice *slice; /* in a chart, its `end_ns` is known only at its end */
	const struct flow_end *flows;
	size_t flow_count;
};

/* Any function may be NULL; counters and operations are read only if theirs is not. */
struct sweep {
	void *context;
	unsigned span_kinds;
	const struct measure *measure; /* of the weights; NULL for none */
	bool has_flows;
	bool has_charts; /* lays the weights, which are CPU samples, out as slices in a lane too */

	struct err *(*open)(void *context, struct lane *lane);
	struct err *(*begin)(void *context, struct lane *lane, const struct edge *edge);
	struct err *(*end)(void *context, struct lane *lane, const struct edge *edge);
	struct err *(*weight)(void *context, struct lane *lane, const struct weight *weight);
	struct err *(*counter)(void *context, struct lane *lane, const struct counter_row *counter);
	/* Comes inside the call that began it, and again, if one did, inside that which ended it.
	 */
	struct err *(*operation)(void *context, struct lane *lane, int64_t time_ns,
				 const struct operation_row *operation, bool is_end);
	/* For each lane of a row in turn, once all of their slices have ended. */
	struct err *(*close)(void *context, struct lane *lane);
};

/* A sweep without functions, over what a timeline shows under the export's --metric. */
struct sweep sweep_of_timeline(const struct export *export);

/* The same for a format that weighs stacks: by the main measure, with spans unless one was chosen.
 */
struct sweep sweep_of_profile(const struct export *export);

MUST_USE struct err *sweep_run(struct export *export, const struct sweep *sweep);
