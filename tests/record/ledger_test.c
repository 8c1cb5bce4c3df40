#include "record/perf/ledger.h"
#include "support/test.h"

enum { TICK_NS = 1000, CPUS = 4 };

/* A thread hops among CPUs, each with a clock of its own, and a third of the ticks are dropped. */
static void dropped_ticks_are_recovered_exactly(void **state)
{
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	int64_t until_tick_ns[CPUS] = { TICK_NS, TICK_NS, TICK_NS, TICK_NS };
	int64_t dropped_ns = 0, recovered_ns = 0;
	uint64_t seed = 1;
	for (int stay = 0; stay < 10000; stay++) {
		unsigned cpu = test_random(&seed) % CPUS;
		int64_t left_ns = (int64_t)(test_random(&seed) % 3000);
		for (; left_ns >= until_tick_ns[cpu]; until_tick_ns[cpu] = TICK_NS) {
			left_ns -= until_tick_ns[cpu];
			assert_ok(ledger_run(&ledger, cpu, until_tick_ns[cpu]));
			if (test_random(&seed) % 3 == 0)
				dropped_ns += TICK_NS;
			else
				recovered_ns += ledger_tick(&ledger, cpu, TICK_NS);
		}
		until_tick_ns[cpu] -= left_ns;
		assert_ok(ledger_run(&ledger, cpu, left_ns));
		recovered_ns += ledger_overdue(&ledger, cpu, TICK_NS);
		assert_in_range(dropped_ns - recovered_ns, 0, CPUS * TICK_NS);
	}
	assert_true(dropped_ns > 4000 * (int64_t)TICK_NS);
}

static void a_late_tick_is_not_a_dropped_one(void **state)
{
	AUTO(ledger_deinit) struct ledger ledger = { 0 };
	for (int i = 0; i < 100; i++) {
		assert_ok(ledger_run(&ledger, 0, i % 2 ? 600 : 1400));
		assert_int_equal(ledger_tick(&ledger, 0, TICK_NS), 0);
	}
	assert_int_equal(ledger_claim(&ledger, INT64_MAX), 100 * TICK_NS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dropped_ticks_are_recovered_exactly),
		cmocka_unit_test(a_late_tick_is_not_a_dropped_one),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
