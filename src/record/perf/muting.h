/*
 * Switches perf_event's samples off while only threads that sample themselves are running, which
 * would otherwise pay for both samplers. The kernel can only do that for all threads at once. A new
 * program switches its own on at `exec`; any other thread goes unsampled until the next round.
 */
#pragma once

#include "record/perf/events.h"

/* Zeroed, it has never been on. */
struct muting {
	int64_t until_ns; /* samples up to here may be missing; INT64_MAX while they are off */
	/* For the decoder to add to. */
	int64_t wasted_samples; /* of threads that sample themselves */
	int64_t others_ns;	/* the CPU time of the rest */

	int64_t counted_since_ns;
	unsigned reversals;
	bool has_just_reversed;
};

enum muting_change { MUTING_NONE, MUTING_OFF, MUTING_ON };

/* Call it after each round of draining. After MUTING_ON has been applied, set `until_ns`. */
enum muting_change muting_decide(struct muting *muting, int64_t now_ns);

/* Switching on includes the recorder's own thread, from which the events are inherited. */
void muting_apply(const struct perf_events *events, enum muting_change change);
