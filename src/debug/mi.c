#include "debug/mi.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cursor.h"
#include "base/vec.h"

struct parser {
	struct cursor cursor;
	struct bytes text;
	bool lacks_memory;
};

static int peek(const struct parser *parser)
{
	return cursor_left(&parser->cursor) ? *parser->cursor.at : EOF;
}

static bool accept(struct parser *parser, int character)
{
	return peek(parser) == character && cursor_u8(&parser->cursor);
}

static json_t *made(struct parser *parser, json_t *value)
{
	parser->lacks_memory |= !value;
	return value;
}

static uint8_t take_escape(struct parser *parser)
{
	static const char letters[] = "abefnrtv", meanings[] = "\a\b\033\f\n\r\t\v";
	unsigned value = 0, digits = 0;
	for (; digits < 3 && peek(parser) >= '0' && peek(parser) <= '7'; digits++)
		value = value * 8 + cursor_u8(&parser->cursor) - '0';
	if (digits)
		return (uint8_t)value;
	uint8_t letter = cursor_u8(&parser->cursor);
	const char *known = memchr(letters, letter, sizeof(letters) - 1);
	return known ? (uint8_t)meanings[known - letters] : letter;
}

/* After the opening quote. `parser->text` has room for the whole line. */
static json_t *take_string(struct parser *parser)
{
	size_t length = 0;
	while (!accept(parser, '"')) {
		uint8_t byte = cursor_u8(&parser->cursor);
		byte = byte == '\\' ? take_escape(parser) : byte;
		if (parser->cursor.failed)
			return NULL;
		parser->text.items[length++] = byte;
	}
	return made(parser, json_stringn_nocheck((const char *)parser->text.items, length));
}

/* Cuts a name that is too long, which is then none that we know. */
static void take_name(struct parser *parser, size_t size_bytes, char *name_out)
{
	size_t length = 0;
	while (isalnum(peek(parser)) || peek(parser) == '-' || peek(parser) == '_') {
		name_out[length] = (char)cursor_u8(&parser->cursor);
		length += length + 1 < size_bytes;
	}
	name_out[length] = 0;
}

static json_t *take_value(struct parser *parser, unsigned depth);

/* Up to `closer`, into an array or an object, which it consumes on failure. */
static json_t *take_members(struct parser *parser, json_t *container, int closer, unsigned depth)
{
	AUTO(mi_release) json_t *members = made(parser, container);
	if (!members || depth > MI_MAX_DEPTH)
		return NULL;
	for (bool is_first = true; peek(parser) != closer; is_first = false) {
		char name[64];
		if (!is_first && !accept(parser, ','))
			return NULL;
		take_name(parser, sizeof(name), name);
		json_t *value = !*name || accept(parser, '=') ? take_value(parser, depth) : NULL;
		if (!value)
			return NULL;
		if (json_is_array(members))
			parser->lacks_memory |= json_array_append_new(members, value) != 0;
		else if (*name)
			parser->lacks_memory |=
				json_object_set_new_nocheck(members, name, value) != 0;
		else
			json_decref(value);
	}
	accept(parser, closer);
	return TAKE(members);
}

static json_t *take_value(struct parser *parser, unsigned depth)
{
	if (accept(parser, '"'))
		return take_string(parser);
	if (accept(parser, '{'))
		return take_members(parser, json_object(), '}', depth + 1);
	return accept(parser, '[') ? take_members(parser, json_array(), ']', depth + 1) : NULL;
}

static json_t *take_record(struct parser *parser, struct mi_record *record)
{
	while (isdigit(peek(parser)))
		record->token = record->token * 10 + cursor_u8(&parser->cursor) - '0';
	record->kind = cursor_u8(&parser->cursor);
	switch (record->kind) {
	case MI_CONSOLE:
	case MI_PROGRAM:
	case MI_LOG:
		return accept(parser, '"') ? take_string(parser) : NULL;
	case MI_RESULT:
	case MI_EXECUTION:
	case MI_STATUS:
	case MI_NOTICE:
		take_name(parser, sizeof(record->name), record->name);
		if (!*record->name || (peek(parser) != EOF && !accept(parser, ',')))
			return NULL;
		return take_members(parser, json_object(), EOF, 0);
	default:
		return NULL;
	}
}

struct err *mi_parse(const char *line, size_t length, struct mi_record *record_out)
{
	length -= length && line[length - 1] == '\r';
	if (length >= 5 && length <= 6 && memcmp(line, "(gdb) ", length) == 0) {
		*record_out = (struct mi_record){ .kind = MI_PROMPT };
		return NULL;
	}
	struct parser parser = { .cursor = cursor_over(line, length) };
	struct mi_record record = { 0 };
	TRY(vec_reserve(&parser.text, length + 1));
	record.data = take_record(&parser, &record);
	if (!record.data || cursor_left(&parser.cursor)) {
		json_decref(record.data);
		memcpy(parser.text.items, line, length);
		parser.text.items[length] = '\n';
		record = (struct mi_record){
			.data = made(&parser,
				     json_stringn_nocheck((char *)parser.text.items, length + 1))
		};
	}
	vec_deinit(&parser.text);
	if (parser.lacks_memory) {
		json_decref(record.data);
		return err_no_memory();
	}
	*record_out = record;
	return NULL;
}

bool mi_is(const json_t *tuple, const char *key, const char *text)
{
	const char *found = mi_text(tuple, key);
	return found && strcmp(found, text) == 0;
}

uint64_t mi_number(const json_t *tuple, const char *key)
{
	const char *text = mi_text(tuple, key);
	return text ? strtoull(text, NULL, 0) : 0;
}

char *mi_quote(struct arena *arena, const char *text)
{
	char *quoted = arena_alloc(arena, strlen(text) + 1, 4), *at = quoted;
	if (!quoted)
		return NULL;
	*at++ = '"';
	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
		if (*byte < ' ') {
			at += snprintf(at, 5, "\\%03o", *byte);
			continue;
		}
		if (*byte == '"' || *byte == '\\')
			*at++ = '\\';
		*at++ = (char)*byte;
	}
	*at = '"';
	return quoted;
}
