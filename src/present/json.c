#include "present/json.h"

/* Jansson leaves DEL and the C1 controls as they are, and a terminal would obey the latter. */
static int put_piece(const char *text, size_t size_bytes, void *out)
{
	const uint8_t *start = (const uint8_t *)text, *end = start + size_bytes;
	for (const uint8_t *at = start; at < end; at++) {
		bool is_c1 = *at == 0xc2 && at + 1 < end && at[1] < 0xa0;
		if (!is_c1 && *at != 0x7f)
			continue;
		fwrite(start, 1, at - start, out);
		at += is_c1;
		fprintf(out, "\\u%04X", *at);
		start = at + 1;
	}
	fwrite(start, 1, end - start, out);
	return 0;
}

void json_put_value(FILE *out, const json_t *value, size_t flags)
{
	json_dump_callback(value, put_piece, out, flags);
}

struct err *json_put(FILE *out, json_t *document)
{
	if (!document)
		return err_no_memory();
	/* A failed write shows in the stream's error flag. */
	json_put_value(out, document, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(document);
	return NULL;
}

void json_push(json_t **array, json_t *item)
{
	if (json_array_append_new(*array, item) < 0)
		json_decref(TAKE(*array));
}

void json_set(json_t **object, const char *key, json_t *value)
{
	if (json_object_set_new(*object, key, value) < 0)
		json_decref(TAKE(*object));
}

json_t *json_joined(json_t *object, json_t *more)
{
	if (json_object_update_new(object, more) < 0)
		json_decref(TAKE(object));
	return object;
}
