#include "record/perf/muting.h"

#include "base/clock.h"
#include "support/test.h"

/* Plays rounds of 10 ms, and returns how many passed before the change; 0 if it never came. */
static int rounds_until(struct muting *muting, int64_t *now_ns, int64_t wasted, int64_t others_us,
			enum muting_change wanted)
{
	for (int round = 1; round <= 1000; round++) {
		*now_ns += 10 * NS_PER_MS;
		muting->wasted_samples += wasted;
		muting->others_ns += others_us * NS_PER_US;
		enum muting_change change = muting_decide(muting, *now_ns);
		if (change == MUTING_ON && muting->until_ns == INT64_MAX)
			muting->until_ns = *now_ns;
		if (change == wanted)
			return round;
	}
	return 0;
}

static void samples_are_off_only_while_nobody_needs_them(void **state)
{
	(void)state;
	struct muting muting = { 0 };
	int64_t now_ns = 0;
	assert_int_equal(rounds_until(&muting, &now_ns, 0, 0, MUTING_OFF), 0);
	assert_int_equal(rounds_until(&muting, &now_ns, 10, 2000, MUTING_OFF), 0);
	assert_int_equal(rounds_until(&muting, &now_ns, 10, 10, MUTING_OFF), 15);
	assert_int_equal(rounds_until(&muting, &now_ns, 0, 10, MUTING_ON), 0);
	assert_int_equal(rounds_until(&muting, &now_ns, 0, 2000, MUTING_ON), 1);
	assert_int_equal(rounds_until(&muting, &now_ns, 10, 0, MUTING_OFF), 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_are_off_only_while_nobody_needs_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
