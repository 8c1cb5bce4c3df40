/* Writes JSON documents. */
#pragma once

#include "base/err.h"
#include "present/text.h"

/* Consumes `document`. Jansson builds NULL out of NULL, so a failure anywhere in it ends up here.
 */
MUST_USE struct err *json_put(FILE *out, json_t *document);

/* Without a line ending, and with Jansson's `flags`. No control character is left as it is. */
void json_put_value(FILE *out, const json_t *value, size_t flags);

/* Consumes `item`. Makes `*array` NULL if either is, or if memory runs out. */
void json_push(json_t **array, json_t *item);

/* Consumes `value`. Makes `*object` NULL if either is, or if memory runs out. */
void json_set(json_t **object, const char *key, json_t *value);

/* `object` with the members of `more`. Consumes both; NULL if either is, or if memory runs out. */
json_t *json_joined(json_t *object, json_t *more);

/* The number, or null for 0. */
static inline json_t *json_unless_zero(int64_t number)
{
	return number ? json_integer(number) : json_null();
}

/* The number, or null if it was not measured. */
static inline json_t *json_if(bool was_measured, int64_t number)
{
	return was_measured ? json_integer(number) : json_null();
}
