#include "base/cursor.h"
#include "base/map.h"
#include "base/pool.h"
#include "support/test.h"

static void map_agrees_with_an_array(void **state)
{
	enum { KEYS = 500 };
	uint64_t expected[KEYS] = { 0 }, seed = 1;
	AUTO(map_deinit) struct map map = { 0 };
	for (int step = 0; step < 100000; step++) {
		uint64_t key = test_random(&seed) % KEYS;
		expected[key] = test_random(&seed) % 3;
		assert_ok(map_put(&map, key, expected[key]));
		key = test_random(&seed) % KEYS;
		assert_int_equal(map_get(&map, key), expected[key]);
	}
	size_t present = 0, visited = 0, position = 0;
	for (size_t key = 0; key < KEYS; key++)
		present += expected[key] != 0;
	for (const struct map_entry *entry; (entry = map_next(&map, &position)); visited++)
		assert_int_equal(entry->value, expected[entry->key]);
	assert_int_equal(visited, present);
	assert_int_equal(map.count, present);
}

static void pool_numbers_items_in_order(void **state)
{
	AUTO(pool_deinit) struct pool pool = { 0 };
	for (int round = 0; round < 2; round++) {
		for (uint64_t item = 1; item <= 5000; item++) {
			uint32_t id = 0;
			assert_ok(pool_intern(&pool, &item, sizeof(item), &id));
			assert_int_equal(id, item);
			assert_int_equal(*(const uint64_t *)pool_get(&pool, id), item);
		}
	}
	assert_int_equal(pool_find(&pool, "\1", 1), 0);
	assert_int_equal(pool_find(&pool, "\1\0\0\0\0\0\0", 8), 1);
}

static void sizes_that_overflow_are_refused(void **state)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	assert_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
	assert_null(arena_copy(&arena, "", SIZE_MAX));
	AUTO(vec_deinit) VEC(int) numbers = { 0 };
	assert_ok(vec_push(&numbers, 7));
	assert_fails(vec_append(&numbers, numbers.items, SIZE_MAX), ERR_NO_MEMORY, "memory");
	assert_int_equal(numbers.count, 1);
}

static void cursor_reads_numbers_and_stops_at_the_end(void **state)
{
	static const struct {
		const char *bytes;
		size_t size;
		int64_t value;
		bool fails;
	} cases[] = {
		{ "\x02", 1, 2, false },
		{ "\x7e", 1, -2, false },
		{ "\xff\x00", 2, 127, false },
		{ "\x80\x7f", 2, -128, false },
		{ "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f", 10, INT64_MIN, false },
		{ "\x80", 1, 0, true },
		{ "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00", 11, 0, true },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct cursor cursor = cursor_over(cases[i].bytes, cases[i].size);
		assert_int_equal(cursor_sleb(&cursor), cases[i].value);
		assert_int_equal(cursor.failed, cases[i].fails);
	}
	struct cursor unterminated = cursor_over("abc", 3);
	assert_string_equal(cursor_text(&unterminated), "");
	assert_true(unterminated.failed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(pool_numbers_items_in_order),
		cmocka_unit_test(sizes_that_overflow_are_refused),
		cmocka_unit_test(cursor_reads_numbers_and_stops_at_the_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
