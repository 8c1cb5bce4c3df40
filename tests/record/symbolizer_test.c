#include "record/symbolizer.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/reader.h"
#include "support/test.h"

#define SPECIMEN BUILD_DIR "/tests/libspecimen_plain.so"

/* A symbolizer at work, and then what it wrote, which is all in one segment. */
struct bench {
	int fd;
	struct sink *sink;
	struct symbolizer *symbolizer;
	struct image image;
	struct cells tables[TABLE_COUNT];
	struct arena arena;
	VEC(const char *) texts;
};

#define FOR_ROWS(type, row, bench, table)                                                          \
	for (const struct type *row = (const void *)(bench)->tables[table].items;                  \
	     row &&                                                                                \
	     (const int64_t *)row < (bench)->tables[table].items + (bench)->tables[table].count;   \
	     row++)

static uint64_t address_of(const char *name)
{
	void *library = dlopen(SPECIMEN, RTLD_NOW);
	struct link_map *map;
	assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &map), 0);
	return (uintptr_t)dlsym(library, name) - map->l_addr;
}

static void start(struct bench *bench, bool without_source)
{
	*bench = (struct bench){ .fd = memfd_create("recording", 0) };
	bench->image = (struct image){ .number = 1,
				       .kind = MODULE_ELF,
				       .path = SPECIMEN,
				       .root = "",
				       .fd = io_open(SPECIMEN, O_RDONLY) };
	assert_ok(sink_open(dup(bench->fd), "recording", &bench->sink));
	struct symbolizer_options options = { .without_source = without_source };
	assert_ok(symbolizer_start(bench->sink, &options, &bench->symbolizer));
}

static void sample(struct bench *bench, uint64_t address, int count)
{
	for (int i = 0; i < count; i++)
		symbolizer_request(bench->symbolizer, &bench->image, address, true);
}

static void read_back(struct bench *bench)
{
	bench->texts.count = 0;
	assert_ok(vec_push(&bench->texts, ""));
	for (int table = 0; table < TABLE_COUNT; table++)
		bench->tables[table].count = 0;
	struct reader reader;
	assert_ok(reader_open(dup(bench->fd), &reader));
	VEC_FOR(chunk, &reader.chunks) {
		AUTO(vec_deinit) struct cells cells = { 0 };
		struct cursor tail;
		assert_ok(reader_load(&reader, chunk, &cells, &tail));
		assert_ok(
			vec_append(&bench->tables[chunk->header.table], cells.items, cells.count));
		for (size_t i = 0; chunk->header.table == TABLE_STRINGS && i < cells.count; i++) {
			const void *text = cursor_take(&tail, cells.items[i]);
			assert_ok(vec_push(&bench->texts,
					   arena_copy(&bench->arena, text, cells.items[i])));
		}
	}
	reader_close(&reader);
}

static void finish(struct bench *bench)
{
	symbolizer_finish(bench->symbolizer);
	assert_ok(sink_close(bench->sink));
	read_back(bench);
}

static void clean_up(struct bench *bench)
{
	for (int table = 0; table < TABLE_COUNT; table++)
		vec_deinit(&bench->tables[table]);
	vec_deinit(&bench->texts);
	arena_deinit(&bench->arena);
	close(bench->fd);
	close(bench->image.fd);
}

static const struct function_row *function_of(const struct bench *bench, int64_t id)
{
	return (const struct function_row *)bench->tables[TABLE_FUNCTIONS].items + id - 1;
}

/* The part of a function's bytes that is listed, in percent. */
static int64_t listed_percent(const struct bench *bench, const char *name)
{
	int64_t listed_bytes = 0, size_bytes = 1;
	FOR_ROWS(instruction_row, row, bench, TABLE_INSTRUCTIONS)
	{
		const struct function_row *function = function_of(bench, row->function);
		if (strcmp(bench->texts.items[function->name], name) != 0)
			continue;
		assert_in_range(row->address, function->address,
				function->address + function->size_bytes - 1);
		listed_bytes += row->size_bytes;
		size_bytes = function->size_bytes;
	}
	return listed_bytes * 100 / size_bytes;
}

static bool has_source(const struct bench *bench, const char *text)
{
	FOR_ROWS(source_line_row, row, bench, TABLE_SOURCE_LINES)
	if (strstr(bench->texts.items[row->text], text))
		return true;
	return false;
}

static void listings_follow_the_samples(void **state)
{
	for (int without_source = 0; without_source < 2; without_source++) {
		struct bench bench;
		start(&bench, without_source);
		sample(&bench, address_of("library_copy"), 500);
		sample(&bench, address_of("library_spin"), 300);
		sample(&bench, address_of("library_before"), 200);
		sample(&bench, address_of("library_other"), 100);
		sample(&bench, address_of("library_another"), 100);
		sample(&bench, address_of("library_place"), 1);
		symbolizer_request(bench.symbolizer, &bench.image, address_of("library_sizeless"),
				   false);
		finish(&bench);
		assert_int_equal(listed_percent(&bench, "library_copy"), 100);
		assert_int_equal(listed_percent(&bench, "library_spin"), 100);
		assert_in_range(listed_percent(&bench, "library_place"), 1, 99);
		assert_int_equal(listed_percent(&bench, "library_sizeless"), 0);
		assert_int_equal(has_source(&bench, "memcpy(to, from, size);"), !without_source);
		assert_false(has_source(&bench, "at: division"));
		clean_up(&bench);
	}
}

static void every_frame_gets_one_answer(void **state)
{
	struct bench bench;
	start(&bench, false);
	struct image anonymous = {
		.number = 2, .kind = MODULE_ANONYMOUS, .path = "//anon", .fd = -1
	};
	struct image replaced = bench.image;
	replaced.number = 3;
	strcpy(replaced.build_id, "0123abcd");
	for (int round = 0; round < 3; round++) {
		sample(&bench, address_of("library_copy"), 2);
		sample(&bench, 1 << 30, 2);
		symbolizer_request(bench.symbolizer, &anonymous, 0x7f0000001000, round);
		symbolizer_request(bench.symbolizer, &replaced, address_of("library_copy"), true);
		symbolizer_submit(bench.symbolizer);
	}
	finish(&bench);
	int answers = 0, in_vain = 0;
	FOR_ROWS(location_row, row, &bench, TABLE_LOCATIONS)
	{
		answers += row->depth == 0;
		in_vain += row->function == 0;
	}
	assert_int_equal(answers, 4);
	assert_int_equal(in_vain, 3);
	clean_up(&bench);
}

static void rows_reach_the_file_before_the_end(void **state)
{
	struct bench bench;
	start(&bench, false);
	sample(&bench, address_of("library_copy"), 100);
	symbolizer_submit(bench.symbolizer);
	for (int waits = 0; waits < 600 && !has_source(&bench, "memcpy(to"); waits++) {
		usleep(50000);
		read_back(&bench);
	}
	assert_true(bench.tables[TABLE_LOCATIONS].count > 0);
	assert_int_equal(listed_percent(&bench, "library_copy"), 100);
	finish(&bench);
	assert_int_equal(listed_percent(&bench, "library_copy"), 100);
	clean_up(&bench);
}

/* More than stay open at once, so that some are closed and opened again. */
static void a_function_reads_the_same_after_its_module_was_closed(void **state)
{
	enum { IMAGES = 100 };
	struct bench bench;
	start(&bench, false);
	static struct image images[IMAGES];
	for (int i = 0; i < IMAGES; i++) {
		images[i] = bench.image;
		images[i].number = i + 1;
		images[i].path = arena_printf(&bench.arena, "/copy/%d.so", i);
		symbolizer_request(bench.symbolizer, &images[i], address_of("library_before"),
				   true);
	}
	finish(&bench);
	int functions = 0;
	FOR_ROWS(function_row, row, &bench, TABLE_FUNCTIONS)
	functions++;
	assert_int_equal(functions, IMAGES);
	bool is_listed[IMAGES] = { 0 };
	FOR_ROWS(instruction_row, row, &bench, TABLE_INSTRUCTIONS)
	is_listed[row->function - 1] = true;
	assert_null(memchr(is_listed, false, sizeof(is_listed)));
	clean_up(&bench);
}

int main(void)
{
	unsetenv("DEBUGINFOD_URLS");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(listings_follow_the_samples),
		cmocka_unit_test(every_frame_gets_one_answer),
		cmocka_unit_test(rows_reach_the_file_before_the_end),
		cmocka_unit_test(a_function_reads_the_same_after_its_module_was_closed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
