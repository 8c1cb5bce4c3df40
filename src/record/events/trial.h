/* Finds the settings with which this kernel and this user can have an event, or why there are none.
 */
#pragma once

#include "record/events/names.h"

/* Why something was not measured. */
struct obstacle {
	const char *reason, *remedy; /* both NULL if nothing is in the way */
};

struct trial {
	struct perf_event_attr attr;
	bool lost_kernel; /* the user did not ask for user mode alone, but gets only that */
	struct obstacle obstacle;
};

/* Puts the part and the event's modifiers into `attr`. */
void trial_encode(const struct event *event, const struct event_part *part,
		  struct perf_event_attr *attr);

/*
 * Tries `attr` with the part in it, on the caller or, with `is_system`, on a CPU. `leader` is NULL,
 * or the settings of the first event of its group.
 */
struct trial trial_run(const struct pmus *pmus, const struct event *event,
		       const struct event_part *part, struct perf_event_attr attr,
		       const struct perf_event_attr *leader, bool is_system);
