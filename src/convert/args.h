/*
 * The named values of an event, packed as text: for each, its key, a zero byte, its type, its value
 * and a zero byte.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

enum arg_type { ARG_NUMBER = 'n', ARG_TEXT = 't' };

/* A longer value is cut, and ends in "...". Arguments past the second limit are left out. */
enum { ARGS_MAX_VALUE_BYTES = 4096, ARGS_MAX_BYTES = 32768 };

struct arg {
	const char *key, *value; /* both end with a zero byte */
	size_t key_length, length;
	enum arg_type type;
};

/* Reads the next into `arg_out`; false at the end. */
bool args_next(struct cursor *args, struct arg *arg_out);

MUST_USE struct err *args_add(struct bytes *args, const struct arg *arg);
MUST_USE struct err *args_add_text(struct bytes *args, const char *key, enum arg_type type,
				   const char *value, size_t length);

/* False if it is not a whole number. */
bool arg_integer(const struct arg *arg, int64_t *number_out);

/* `literal` is a string literal. */
#define ARG_IS(arg, literal)                                                                       \
	((arg)->key_length == sizeof(literal) - 1 &&                                               \
	 memcmp((arg)->key, literal, sizeof(literal) - 1) == 0)

static inline struct cursor args_of(const struct bytes *args)
{
	return cursor_over(args->items, args->count);
}
