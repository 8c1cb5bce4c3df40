#include "debug/mi.h"

#include <stdlib.h>
#include <string.h>

#include "debug/gpu.h"
#include "debug/ranks.h"
#include "support/test.h"

static void lines_become_records(void **state)
{
	static const struct {
		const char *line;
		enum mi_kind kind;
		const char *json;
	} cases[] = {
		{ "12^done", MI_RESULT, "{}" },
		{ "^done,a=\"1\",b={c=[\"x\",\"y\"]}\r", MI_RESULT,
		  "{\"a\":\"1\",\"b\":{\"c\":[\"x\",\"y\"]}}" },
		{ "*stopped,stack=[frame={n=\"0\"},frame={}]", MI_EXECUTION,
		  "{\"stack\":[{\"n\":\"0\"},{}]}" },
		{ "=made,bkpt={script={\"p x\"}},{n=\"1.1\"}", MI_NOTICE,
		  "{\"bkpt\":{\"script\":{}}}" },
		{ "~\"a\\t\\\"\\303\\251\\\\\\n\"", MI_CONSOLE, "\"a\\t\\\"\xc3\xa9\\\\\\n\"" },
		{ "~\"open", MI_OTHER, "\"~\\\"open\\n\"" },
		{ "^done,a=", MI_OTHER, "\"^done,a=\\n\"" },
		{ "^done,a={}}", MI_OTHER, "\"^done,a={}}\\n\"" },
		{ "* a program's line", MI_OTHER, "\"* a program's line\\n\"" },
		{ "", MI_OTHER, "\"\\n\"" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(mi_record_deinit) struct mi_record record = { 0 };
		assert_null(mi_parse(cases[i].line, strlen(cases[i].line), &record));
		char *json = json_dumps(record.data, JSON_COMPACT | JSON_ENCODE_ANY);
		assert_string_equal(json, cases[i].json);
		assert_int_equal(record.kind, cases[i].kind);
		free(json);
	}
}

static void deep_nesting_is_not_followed(void **state)
{
	static char line[1 << 20] = "^done,a=";
	AUTO(mi_record_deinit) struct mi_record record = { 0 };
	memset(line + 8, '[', sizeof(line) - 8);
	assert_null(mi_parse(line, sizeof(line), &record));
	assert_int_equal(record.kind, MI_OTHER);
}

static void every_byte_survives_quoting(void **state)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(mi_record_deinit) struct mi_record record = { 0 };
	char text[256] = "";
	for (int i = 1; i < 256; i++)
		text[i - 1] = (char)i;
	const char *line = arena_printf(&arena, "~%s", mi_quote(&arena, text));
	assert_null(strchr(line, '\n'));
	assert_null(mi_parse(line, strlen(line), &record));
	assert_string_equal(json_string_value(record.data), text);
}

static void sets_of_ranks_are_read_and_written(void **state)
{
	static const char *const cases[][2] = {
		{ "7, 0-3", "0-3,7" }, { "all", "0-129" }, { "63-64,65,129", "63-65,129" },
		{ "130", NULL },       { "3-1", NULL },	   { "1,", NULL },
		{ "", NULL },	       { "-1", NULL },	   { "99999999999999999999", NULL },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct ranks ranks = { 0 };
		char text[32] = "";
		AUTO(err_release) struct err *err = ranks_parse(cases[i][0], 130, &ranks);
		FILE *out = fmemopen(text, sizeof(text), "w");
		ranks_put(out, &ranks);
		fclose(out);
		assert_int_equal(err_code(err), cases[i][1] ? ERR_NONE : ERR_USAGE);
		assert_string_equal(text, cases[i][1] ?: "");
	}
}

static void coordinates_are_read(void **state)
{
	static const char *const cases[][2] = {
		{ "3", "(3,0,0)" },
		{ "(1, 2,3)", "(1,2,3)" },
		{ "4,5 thread", "(4,5,0)" },
		{ "1,2,3,4", NULL },
		{ "(1", NULL },
		{ "4294967296", NULL },
		{ "-1", NULL },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct triple triple = { 0 };
		assert_int_equal(!triple_parse(cases[i][0], &triple), !cases[i][1]);
		assert_string_equal(triple_text(triple).text, cases[i][1] ?: "(0,0,0)");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_become_records),
		cmocka_unit_test(deep_nesting_is_not_followed),
		cmocka_unit_test(every_byte_survives_quoting),
		cmocka_unit_test(sets_of_ranks_are_read_and_written),
		cmocka_unit_test(coordinates_are_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
