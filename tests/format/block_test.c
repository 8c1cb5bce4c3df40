#include <zstd.h>

#include "format/block.h"
#include "support/test.h"

enum { COLUMNS = 6, MAX_ROWS = 700 };

static size_t fill(uint64_t *seed, int64_t *cells)
{
	size_t rows = 1 + test_random(seed) % (test_random(seed) % 2 ? 3 : MAX_ROWS);
	for (size_t column = 0; column < COLUMNS; column++) {
		uint64_t value = test_random(seed), scale = 1 + test_random(seed) % 1000;
		unsigned shift = test_random(seed) % 64, form = test_random(seed) % 4;
		for (size_t row = 0; row < rows; row++) {
			uint64_t noise = test_random(seed) >> shift;
			value = form == 0   ? noise
				: form == 1 ? value + noise * scale
				: form == 2 ? value
					    : (uint64_t)INT64_MAX + noise % 2;
			cells[row * COLUMNS + column] = (int64_t)value;
		}
	}
	return rows;
}

static void any_matrix_comes_back_with_fewer_or_more_columns(void **state)
{
	static int64_t cells[MAX_ROWS * COLUMNS];
	AUTO(block_codec_deinit) struct block_codec codec = { 0 };
	AUTO(vec_deinit) struct cells back = { 0 };
	uint64_t seed = 1;
	for (unsigned round = 0; round < 1000; round++) {
		struct block block = { cells, fill(&seed, cells), COLUMNS, "tail", 5 };
		AUTO(vec_deinit) struct bytes packed = { 0 };
		assert_ok(block_pack(&codec, &block, round % 2, &packed));
		unsigned wanted = COLUMNS - 1 + round % 3;
		struct cursor tail;
		assert_ok(block_unpack(&codec, cursor_over(packed.items, packed.count), wanted,
				       &back, &tail));
		assert_int_equal(back.count, block.rows * wanted);
		for (size_t i = 0; i < back.count; i++)
			assert_int_equal(back.items[i],
					 i % wanted < COLUMNS
						 ? cells[i / wanted * COLUMNS + i % wanted]
						 : 0);
		assert_string_equal(cursor_text(&tail), "tail");
	}
}

static void regular_columns_cost_almost_nothing(void **state)
{
	static int64_t cells[10000];
	for (size_t i = 0; i < COUNT_OF(cells); i++)
		cells[i] = i % 2 ? 42 : (int64_t)(1000000007 + i * 500);
	AUTO(block_codec_deinit) struct block_codec codec = { 0 };
	AUTO(vec_deinit) struct bytes packed = { 0 };
	assert_ok(block_pack(&codec, &(struct block){ cells, COUNT_OF(cells) / 2, 2, NULL, 0 },
			     false, &packed));
	assert_in_range(packed.count, 1, 32);
}

static void malformed_columns_are_refused(void **state)
{
	AUTO(block_codec_deinit) struct block_codec codec = { 0 };
	AUTO(vec_deinit) struct cells back = { 0 };
	uint64_t seed = 1;
	int refused = 0;
	for (int round = 0; round < 20000; round++) {
		uint8_t plain[40], packed[128];
		for (size_t i = 0; i < sizeof(plain); i++)
			plain[i] = test_random(&seed) >> (test_random(&seed) % 4 ? 62 : 56);
		size_t size =
			ZSTD_compress(packed, sizeof(packed), plain, round % sizeof(plain), 1);
		struct cursor tail;
		AUTO(err_release)
		struct err *err = block_unpack(&codec, cursor_over(packed, size), 3, &back, &tail);
		assert_true(!err || err_code(err) == ERR_MALFORMED);
		refused += err != NULL;
	}
	assert_in_range(refused, 1000, 19000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_matrix_comes_back_with_fewer_or_more_columns),
		cmocka_unit_test(regular_columns_cost_almost_nothing),
		cmocka_unit_test(malformed_columns_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
