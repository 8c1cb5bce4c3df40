#include "format/fold.h"

#include "base/clock.h"
#include "support/test.h"

/* Adds 1 to each of three stacks every second, and returns how many rows that makes. */
static size_t rows_after(int64_t seconds)
{
	AUTO(fold_clear) struct fold fold = { 0 };
	size_t rows = 0;
	int64_t sum = 0;
	for (int64_t second = 1; second <= seconds; second++) {
		for (int64_t stack = 1; stack <= 3; stack++) {
			struct sample_row sample = { second * NS_PER_S, 1, stack, 1 };
			assert_ok(fold_add(&fold, TABLE_SAMPLES, (const int64_t *)&sample));
		}
		if (!fold_is_due(&fold) && second < seconds)
			continue;
		for (size_t i = 0; i < fold.sums.count; i++, rows++) {
			struct sample_row row;
			assert_int_equal(fold_row(&fold, i, (int64_t *)&row), TABLE_SAMPLES);
			assert_int_equal(row.time_ns, second * NS_PER_S);
			sum += row.weight_ns;
		}
		fold_clear(&fold);
	}
	assert_int_equal(sum, 3 * seconds);
	return rows;
}

static void a_far_longer_run_has_few_more_rows_and_loses_nothing(void **state)
{
	(void)state;
	assert_in_range(rows_after(100000) - rows_after(100), 3 * 50, 3 * 62);
}

static void counters_keep_their_peak(void **state)
{
	(void)state;
	AUTO(fold_clear) struct fold fold = { 0 };
	const struct counter_row rows[] = { { 10, 1, 5 }, { 20, 1, 9 }, { 30, 1, 2 } };
	for (size_t i = 0; i < COUNT_OF(rows); i++)
		assert_ok(fold_add(&fold, TABLE_COUNTERS, (const int64_t *)&rows[i]));
	struct counter_row row;
	assert_int_equal(fold.sums.count, 1);
	assert_int_equal(fold_row(&fold, 0, (int64_t *)&row), TABLE_COUNTERS);
	assert_memory_equal(&row, &((struct counter_row){ 10, 1, 9 }), sizeof(row));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_far_longer_run_has_few_more_rows_and_loses_nothing),
		cmocka_unit_test(counters_keep_their_peak),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
