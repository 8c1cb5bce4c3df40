/* GDB/MI, the machine interface of gdb: reading a line of its output, and quoting for its input. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/err.h"

enum { MI_MAX_DEPTH = 64 };

/* The character that starts each kind of line. */
enum mi_kind {
	MI_OTHER = 0, /* not MI: the output of a shell command, or of a dying engine */
	MI_PROMPT = '(',
	MI_RESULT = '^',
	MI_EXECUTION = '*',
	MI_STATUS = '+',
	MI_NOTICE = '=',
	MI_CONSOLE = '~',
	MI_PROGRAM = '@',
	MI_LOG = '&',
};

struct mi_record {
	enum mi_kind kind;
	uint64_t token; /* 0 if it has none */
	char name[40];	/* "done", "stopped" */
	/*
	 * An object of the results, or for text a string. A list keeps only its values, and a value
	 * that a tuple gives no name is left out. Strings need not be UTF-8.
	 */
	json_t *data;
};

/* `line` has no newline. A line that breaks the grammar is MI_OTHER; only memory can fail. */
MUST_USE struct err *mi_parse(const char *line, size_t length, struct mi_record *record_out);

static inline void mi_record_deinit(struct mi_record *record)
{
	json_decref(record->data);
	record->data = NULL;
}

static inline void mi_release(json_t **data)
{
	json_decref(*data);
}

/* The string under `key`, or NULL. `tuple` may be NULL. */
static inline const char *mi_text(const json_t *tuple, const char *key)
{
	return json_string_value(json_object_get(tuple, key));
}

bool mi_is(const json_t *tuple, const char *key, const char *text);

/* Decimal, octal or hexadecimal as in C; 0 if it is absent. */
uint64_t mi_number(const json_t *tuple, const char *key);

/* As a C string, with its quotes; NULL if memory ran out. */
char *mi_quote(struct arena *arena, const char *text);
