#include "record/languages/jit_name.h"

#include <stdio.h>
#include <string.h>

#include "support/test.h"

static void entries_split_into_name_file_and_line(void **state)
{
	static const struct {
		const char *entry, *parts;
	} cases[] = {
		{ "JS:*fib /app/a.js:3:14", "fib|/app/a.js|3" },
		{ "LazyCompile:~get size /my app/a.js:10:1", "get size|/my app/a.js|10" },
		{ "JS:^load node:internal/modules:7:2", "load|node:internal/modules|7" },
		{ "JS:~ file:///app/a.mjs:1:1", "(anonymous)|/app/a.mjs|1" },
		{ "JS:*f :1:2", "f||1" },
		{ "LazyCompile:*old /app/a.js:3", "old|/app/a.js|3" },
		{ "JS:*cut /app/a.js", "JS:*cut /app/a.js||0" },
		{ "JS:", "JS:||0" },
		{ "Builtin:ArrayPush", "Builtin:ArrayPush||0" },
		{ "long a.b.Type.run(int, java.lang.String)", "a.b.Type.run||0" },
		{ "StubRoutines (1)", "StubRoutines (1)||0" },
		{ "", "||0" },
	};
	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct jit_name name = jit_name_parse(cases[i].entry);
		char parts[128];
		snprintf(parts, sizeof(parts), "%.*s|%.*s|%u", (int)name.name_bytes, name.name,
			 (int)name.file_bytes, name.file ? name.file : "", name.line);
		assert_string_equal(parts, cases[i].parts);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_split_into_name_file_and_line),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
