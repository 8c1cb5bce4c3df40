/* Lines of GDB/MI. Whatever text one yields must also survive being quoted and read again. */
#include <stdlib.h>

#include "debug/mi.h"
#include "fuzz/fuzz.h"

static void check_quoting(const char *text)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(mi_record_deinit) struct mi_record record = { 0 };
	const char *line = arena_printf(&arena, "~%s", mi_quote(&arena, text));
	fuzz_need(mi_parse(line, strlen(line), &record));
	if (record.kind != MI_CONSOLE || strcmp(json_string_value(record.data), text) != 0)
		abort();
}

static void run(struct cursor input)
{
	while (cursor_left(&input)) {
		const uint8_t *end = memchr(input.at, '\n', cursor_left(&input));
		struct cursor line = cursor_slice(&input, (end ? end : input.end) - input.at);
		cursor_take(&input, end != NULL);
		AUTO(mi_record_deinit) struct mi_record record = { 0 };
		fuzz_need(mi_parse((const char *)line.at, cursor_left(&line), &record));
		mi_number(record.data, "thread-id");
		if (json_is_string(record.data))
			check_quoting(json_string_value(record.data));
	}
}

FUZZ_TARGET(mi, .run = run, .seeds = "tests/fixtures/fuzz/*.mi");
