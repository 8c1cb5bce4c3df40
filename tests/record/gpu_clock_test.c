#include "record/cuda/gpu_clock.h"

#include "support/test.h"

enum { SPANS = 3000 };

static struct gpu_knot knots[2 * SPANS];
static size_t knot_count;

/* As a reader does it, from all the knots that were written. */
static int64_t to_host(int64_t gpu_ns)
{
	size_t after = 0;
	while (after < knot_count && knots[after].gpu_ns <= gpu_ns)
		after++;
	if (!after || after == knot_count)
		return gpu_ns + knots[after ? after - 1 : 0].offset_ns;
	const struct gpu_knot *from = &knots[after - 1], *to = &knots[after];
	return gpu_ns + from->offset_ns +
	       (to->offset_ns - from->offset_ns) * (gpu_ns - from->gpu_ns) /
		       (to->gpu_ns - from->gpu_ns);
}

static void fit(struct gpu_clock *clock, int64_t base_ns, struct gpu_window window)
{
	for (size_t added = gpu_clock_fit(clock, base_ns, &window); added; added--)
		knots[knot_count++] = clock->knots[clock->knot_count - added];
}

static void a_right_clock_is_left_alone(void **state)
{
	struct gpu_clock clock = { 0 };
	knot_count = 0;
	for (int64_t at = 1000; at < 100000; at += 1000)
		fit(&clock, 500, (struct gpu_window){ at, at + 10, at + 20, 490, 510 });
	assert_int_equal(knot_count, 1);
	assert_int_equal(to_host(50000), 50500);
}

static void a_correction_stays_until_a_wait_refutes_it(void **state)
{
	struct gpu_clock clock = { 0 };
	knot_count = 0;
	fit(&clock, 500, (struct gpu_window){ 1000, 1000, 1100, 700, INT64_MAX });
	fit(&clock, 500, (struct gpu_window){ 2000, 2000, 2100, INT64_MIN, INT64_MAX });
	fit(&clock, 500, (struct gpu_window){ 3000, 3000, 3100, INT64_MIN, 550 });
	assert_int_equal(to_host(1000), 1700);
	assert_int_equal(to_host(2000), 2700);
	assert_int_equal(to_host(3000), 3550);
}

static void any_bounds_keep_causes_and_order(void **state)
{
	static struct {
		int64_t start_ns, end_ns, cause_ns;
	} spans[SPANS];
	struct gpu_clock clock = { 0 };
	uint64_t seed = 1;
	int64_t at = 1000000;
	knot_count = 0;
	for (size_t i = 0; i < SPANS; i++) {
		int64_t least_ns = (int64_t)(test_random(&seed) % 4000) - 2000;
		int64_t greatest_ns = (int64_t)(test_random(&seed) % 4000) - 2000;
		spans[i].start_ns = at += 1 + (int64_t)(test_random(&seed) % 3000);
		spans[i].end_ns = at += (int64_t)(test_random(&seed) % 3000);
		spans[i].cause_ns = spans[i].start_ns + least_ns;
		fit(&clock, 0,
		    (struct gpu_window){ spans[i].start_ns, spans[i].start_ns, at, least_ns,
					 greatest_ns });
		assert_int_equal(gpu_clock_not_before(&clock, spans[i].start_ns, spans[i].cause_ns),
				 spans[i].start_ns);
	}
	assert_true(clock.has_forgotten);
	for (size_t i = 0; i < SPANS; i++) {
		int64_t start_ns = to_host(spans[i].start_ns);
		assert_true(start_ns >= spans[i].cause_ns);
		if (i + 1 < SPANS)
			assert_true(start_ns + spans[i].end_ns - spans[i].start_ns <=
				    to_host(spans[i + 1].start_ns));
		int64_t late_cause_ns = spans[i].end_ns + (int64_t)(test_random(&seed) % 3000);
		assert_true(to_host(gpu_clock_not_before(&clock, spans[i].end_ns, late_cause_ns)) >=
			    late_cause_ns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_right_clock_is_left_alone),
		cmocka_unit_test(a_correction_stays_until_a_wait_refutes_it),
		cmocka_unit_test(any_bounds_keep_causes_and_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
