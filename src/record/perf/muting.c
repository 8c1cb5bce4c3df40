#include "record/perf/muting.h"

#include <sys/ioctl.h>

#include "base/clock.h"

/* Each reversal doubles the quiet time that is needed, so all of them lose little together. */
#define QUIET_NS (150 * NS_PER_MS)
#define MAX_OTHERS_NS NS_PER_MS

enum { MIN_WASTED_SAMPLES = 20, MAX_DOUBLINGS = 10 };

enum muting_change muting_decide(struct muting *muting, int64_t now_ns)
{
	/* A thread that was being born may have missed the first time. */
	if (muting->has_just_reversed) {
		muting->has_just_reversed = false;
		return MUTING_ON;
	}
	bool is_off = muting->until_ns == INT64_MAX, is_quiet = muting->others_ns <= MAX_OTHERS_NS;
	int64_t needed_ns = is_off ? QUIET_NS : QUIET_NS << MIN(muting->reversals, MAX_DOUBLINGS);
	if (is_quiet && now_ns - muting->counted_since_ns < needed_ns)
		return MUTING_NONE;
	bool is_wasteful = muting->wasted_samples >= MIN_WASTED_SAMPLES;
	muting->wasted_samples = muting->others_ns = 0;
	muting->counted_since_ns = now_ns;
	if (is_quiet && is_wasteful) {
		muting->until_ns = INT64_MAX;
		return MUTING_OFF;
	}
	if (is_quiet || !is_off)
		return MUTING_NONE;
	muting->reversals++;
	muting->has_just_reversed = true;
	return MUTING_ON;
}

void muting_apply(const struct perf_events *events, enum muting_change change)
{
	VEC_FOR(member, &events->members)
		if (change != MUTING_NONE &&
		    events->sources.items[member->source].role == PERF_RING_SAMPLES)
			ioctl(member->fd,
			      change == MUTING_ON ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
			      0);
}
