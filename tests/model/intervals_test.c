#include "model/intervals.h"
#include "support/test.h"

/* Builds a set, and the same as a bit for each nanosecond. */
static uint64_t random_set(uint64_t *seed, struct intervals *set)
{
	uint64_t bits = 0;
	for (uint64_t count = test_random(seed) % 8; count > 0; count--) {
		int64_t start = (int64_t)(test_random(seed) % 54),
			length = (int64_t)(test_random(seed) % 10);
		assert_ok(intervals_add(set, start, start + length));
		bits |= ((1ull << length) - 1) << start;
	}
	intervals_settle(set);
	return bits;
}

static void sets_agree_with_bit_masks(void **state)
{
	uint64_t seed = 1;
	for (int round = 0; round < 5000; round++) {
		AUTO(vec_deinit) struct intervals a = { 0 };
		AUTO(vec_deinit) struct intervals b = { 0 };
		uint64_t a_bits = random_set(&seed, &a), b_bits = random_set(&seed, &b);
		assert_int_equal(intervals_total_ns(&a), __builtin_popcountll(a_bits));
		assert_int_equal(intervals_common_ns(&a, &b),
				 __builtin_popcountll(a_bits & b_bits));
		assert_ok(intervals_subtract(&a, &b));
		for (int at = 0; at < 64; at++)
			assert_int_equal(intervals_contain(&a, at), (a_bits & ~b_bits) >> at & 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(sets_agree_with_bit_masks) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
