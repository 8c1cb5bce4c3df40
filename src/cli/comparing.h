/* Opens two recordings and compares all their runs, for `diff` and `view --against`. */
#pragma once

#include "analysis/diff/diff.h"
#include "cli/reading.h"

/* Starts zeroed. */
struct comparing {
	struct reading readings[SIDES]; /* of each side's median run */
	struct summary summaries[SIDES];
	struct diff diff;
};

/* Narrows both as `options` says. With its `run`, only that run of each is compared. */
MUST_USE struct err *comparing_open(struct comparing *comparing, const struct reading *options,
				    const char *before, const char *after);
void comparing_deinit(struct comparing *comparing);
