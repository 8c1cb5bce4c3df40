#include "present/json.h"

struct err *json_put(FILE *out, json_t *document)
{
	if (!document)
		return err_no_memory();
	/* A failed write shows in the stream's error flag. */
	json_dumpf(document, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(document);
	return NULL;
}

void json_push(json_t **array, json_t *item)
{
	if (json_array_append_new(*array, item) < 0)
		json_decref(TAKE(*array));
}
