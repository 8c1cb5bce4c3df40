/*
 * Folds one thread's polls that find nothing into a few calls with `repeats`. Their counts are
 * exact. When they follow each other closely, only some are timed, since reading the clock would
 * cost as much as the poll. The time between them counts as theirs, unless the loop works too.
 */
#pragma once

#include "agent/mpi/call.h"

enum { POLL_SITES = 8 };

struct poll_site {
	const void *caller, *frame;
	const struct function *function;
	uint32_t stack, count;
	int64_t inside_ns;
};

/* Zeroed is empty. */
struct polls {
	unsigned untimed_left; /* how many more may go without the clock */
	unsigned site_count;
	struct poll_site sites[POLL_SITES];

	uint32_t untimed; /* since the last that was timed */
	uint32_t rapid;	  /* in a row */
	int64_t first_ns, last_ns;
	int64_t period_ns, share_ns; /* between the last polls, and how much of that was theirs */

	/* Of recent timed polls among untimed ones: their own times, and those of their loop. */
	int64_t probed_inside_ns, probed_period_ns;
	uint32_t probes;
	int64_t spun_ns; /* what the run was given for whole turns of such a loop */
};

/* NULL if no poll of this run came from there. */
static inline struct poll_site *polls_find(struct polls *polls, const void *caller,
					   const void *frame, const struct function *function)
{
	for (struct poll_site *site = polls->sites; site < polls->sites + polls->site_count; site++)
		if (site->caller == caller && site->frame == frame && site->function == function)
			return site;
	return NULL;
}

static inline void polls_add_untimed(struct polls *polls, struct poll_site *site)
{
	site->count++;
	site->inside_ns += polls->share_ns;
	polls->untimed++;
	polls->untimed_left--;
}

/* Adds a poll that was timed. `place` has the site's first three fields. */
void polls_add(struct polls *polls, const struct poll_site *place, int64_t start_ns,
	       int64_t end_ns);

/* When the last poll ended, as far as that is known, but not after `limit_ns`. */
int64_t polls_end_ns(const struct polls *polls, int64_t limit_ns);

/* Sends the run, because another call begins at `now_ns`. */
void polls_flush(struct polls *polls, int64_t now_ns);
