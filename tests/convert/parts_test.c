#include <inttypes.h>
#include <string.h>

#include "convert/decimal.h"
#include "convert/sorter.h"
#include "support/test.h"

static void decimals_are_exact_or_say_why_not(void **state)
{
	static const struct {
		const char *text;
		int shift;
		enum decimal result;
		int64_t number;
	} cases[] = {
		{ "1712345678901234.567", 3, DECIMAL_EXACT, 1712345678901234567 },
		{ "-1.2500e+2", 0, DECIMAL_EXACT, -125 },
		{ "0.0005", 3, DECIMAL_ROUNDED, 1 },
		{ "0.00049", 3, DECIMAL_ROUNDED, 0 },
		{ "9e-5", 3, DECIMAL_ROUNDED, 0 },
		{ "0e99999999999999999999", 0, DECIMAL_EXACT, 0 },
		{ "9223372036854775807", 0, DECIMAL_EXACT, INT64_MAX },
		{ "9223372036854775807.5", 0, DECIMAL_TOO_LARGE, 0 },
		{ "1e16", 3, DECIMAL_TOO_LARGE, 0 },
		{ "", 0, DECIMAL_INVALID, 0 },
		{ "-", 0, DECIMAL_INVALID, 0 },
		{ "1e", 0, DECIMAL_INVALID, 0 },
		{ "0x10", 0, DECIMAL_INVALID, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		int64_t number = 0;
		enum decimal result = decimal_parse(cases[i].text, strlen(cases[i].text),
						    cases[i].shift, &number);
		if (result != cases[i].result || number != cases[i].number)
			fail_msg("%s: result %d, %" PRId64, cases[i].text, result, number);
	}
}

static struct sort_key key_of(uint64_t serial)
{
	return (struct sort_key){ (int64_t)(hash_u64(serial) % 50) - 25, (int64_t)(serial % 3) };
}

/* Some records are larger than the smallest sorter. */
static size_t words_of(uint64_t serial)
{
	return 1 + (serial % 97 ? serial % 5 : 200);
}

static void check_sorter(size_t memory_bytes, uint64_t count)
{
	AUTO(sorter_deinit) struct sorter sorter = { .memory_bytes = memory_bytes };
	for (uint64_t serial = 0; serial < count; serial++) {
		void *record = NULL;
		assert_ok(sorter_add(&sorter, key_of(serial), 8 * words_of(serial), &record));
		for (size_t i = 0; i < words_of(serial); i++)
			((uint64_t *)record)[i] = serial;
	}
	int64_t last = INT64_MIN;
	uint64_t found = 0;
	for (const void *record = NULL;; found++) {
		assert_ok(sorter_next(&sorter, &record));
		if (!record)
			break;
		const uint64_t *words = record;
		assert_int_equal(words[words_of(*words) - 1], *words);
		struct sort_key key = key_of(*words);
		int64_t rank = (key.major * 3 + key.minor) * (int64_t)count + (int64_t)*words;
		assert_true(rank > last);
		last = rank;
	}
	assert_int_equal(found, count);
}

static void sorting_is_stable_in_any_memory(void **state)
{
	static const uint64_t counts[] = { 0, 1, 2, 3, 100, 5003 };
	for (size_t i = 0; i < COUNT_OF(counts); i++)
		for (size_t memory_bytes = 256; memory_bytes <= 1 << 20; memory_bytes *= 16)
			check_sorter(memory_bytes, counts[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decimals_are_exact_or_say_why_not),
		cmocka_unit_test(sorting_is_stable_in_any_memory),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
