/*
 * Ties one GPU's times to the host clock. CUPTI's own conversion can be off by more than a launch
 * takes, so its offset is corrected by what must be true: work starts after the call that queued
 * it, and ends before a wait for it returns. The offset changes only between pieces of work, and
 * falls only as far as the GPU was idle, so their order and durations stay. A zeroed struct is new.
 */
#pragma once

#include "base/macros.h"

/* The offset is linear between knots, and constant outside them. */
struct gpu_knot {
	int64_t gpu_ns, offset_ns;
};

enum { GPU_CLOCK_KNOTS = 256 };

struct gpu_clock {
	struct gpu_knot knots[GPU_CLOCK_KNOTS]; /* the latest */
	size_t knot_count;
	bool has_forgotten;
	int64_t least_forgotten_ns; /* of the offsets before those */
	int64_t correction_ns;
	int64_t last_start_ns, last_end_ns; /* of the work so far, in GPU time */
};

/* Work that starts after `last_start_ns`, and the offsets that would suit all of it. */
struct gpu_window {
	int64_t first_start_ns, last_start_ns, last_end_ns;
	int64_t least_offset_ns; /* INT64_MIN if there is no bound; wins over the greatest */
	int64_t greatest_offset_ns;
};

/* Takes in a window, given CUPTI's offset. Returns the number of new knots, which come last. */
size_t gpu_clock_fit(struct gpu_clock *clock, int64_t base_offset_ns,
		     const struct gpu_window *window);

/* Never more than the offset that a reader will add. The clock has taken in a window. */
int64_t gpu_clock_offset_ns(const struct gpu_clock *clock, int64_t gpu_ns);

/*
 * For work that came too late to be in a window: `gpu_ns`, or a later time if that is needed for a
 * reader to see it at `cause_ns` or after.
 */
int64_t gpu_clock_not_before(const struct gpu_clock *clock, int64_t gpu_ns, int64_t cause_ns);
