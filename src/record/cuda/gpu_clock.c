#include "record/cuda/gpu_clock.h"

#include <string.h>

/* Only damaged records come near it. It keeps sums of times from overflowing. */
#define MAX_SHIFT_NS (INT64_C(1) << 59)

static void add_knot(struct gpu_clock *clock, int64_t gpu_ns, int64_t offset_ns)
{
	enum { HALF = GPU_CLOCK_KNOTS / 2 };
	if (clock->knot_count == GPU_CLOCK_KNOTS) {
		if (!clock->has_forgotten)
			clock->least_forgotten_ns = INT64_MAX;
		clock->has_forgotten = true;
		for (size_t i = 0; i <= HALF; i++)
			clock->least_forgotten_ns =
				MIN(clock->least_forgotten_ns, clock->knots[i].offset_ns);
		memcpy(clock->knots, clock->knots + HALF, HALF * sizeof(*clock->knots));
		clock->knot_count = HALF;
	}
	clock->knots[clock->knot_count++] = (struct gpu_knot){ gpu_ns, offset_ns };
}

size_t gpu_clock_fit(struct gpu_clock *clock, int64_t base_offset_ns,
		     const struct gpu_window *window)
{
	int64_t offset_ns = MIN(base_offset_ns + clock->correction_ns, window->greatest_offset_ns);
	offset_ns = MAX(offset_ns, window->least_offset_ns);
	clock->correction_ns = MAX(MIN(offset_ns - base_offset_ns, MAX_SHIFT_NS), -MAX_SHIFT_NS);

	size_t added = !clock->knot_count;
	if (clock->knot_count) {
		struct gpu_knot last = clock->knots[clock->knot_count - 1];
		int64_t idle_ns = MAX(window->first_start_ns - clock->last_end_ns - 1, 0);
		offset_ns = MAX(offset_ns, last.offset_ns - idle_ns);
		added = offset_ns != last.offset_ns;
		if (added && last.gpu_ns < clock->last_start_ns) {
			add_knot(clock, clock->last_start_ns, last.offset_ns);
			added++;
		}
	}
	if (added)
		add_knot(clock, window->first_start_ns, offset_ns);
	clock->last_start_ns = window->last_start_ns;
	clock->last_end_ns = MAX(clock->last_end_ns, window->last_end_ns);
	return added;
}

int64_t gpu_clock_offset_ns(const struct gpu_clock *clock, int64_t gpu_ns)
{
	size_t after = clock->knot_count;
	while (after && clock->knots[after - 1].gpu_ns > gpu_ns)
		after--;
	if (!after)
		return clock->has_forgotten ? clock->least_forgotten_ns : clock->knots[0].offset_ns;
	const struct gpu_knot *from = &clock->knots[after - 1], *to = from + 1;
	if (after == clock->knot_count || from->offset_ns == to->offset_ns ||
	    gpu_ns == from->gpu_ns)
		return from->offset_ns;
	__int128 change = (__int128)(to->offset_ns - from->offset_ns) * (gpu_ns - from->gpu_ns);
	/* Less 2, however the reader rounds. */
	return from->offset_ns + (int64_t)(change / (to->gpu_ns - from->gpu_ns)) - 2;
}

int64_t gpu_clock_not_before(const struct gpu_clock *clock, int64_t gpu_ns, int64_t cause_ns)
{
	if (gpu_ns + gpu_clock_offset_ns(clock, gpu_ns) >= cause_ns)
		return gpu_ns;
	/* `high` is always late enough; the search keeps it as early as it can. */
	int64_t low = gpu_ns, high = gpu_ns;
	for (int64_t step = 1; high + gpu_clock_offset_ns(clock, high) < cause_ns; step *= 2) {
		if (step > MAX_SHIFT_NS)
			return gpu_ns;
		high = gpu_ns + step;
	}
	while (high - low > 1) {
		int64_t middle = low + (high - low) / 2;
		if (middle + gpu_clock_offset_ns(clock, middle) < cause_ns)
			low = middle;
		else
			high = middle;
	}
	return high;
}
