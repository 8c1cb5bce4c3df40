#include "present/csv.h"

#include "base/mem.h"

static void put_field(FILE *out, const char *outer, const char *key, const json_t *value,
		      bool is_header, bool *is_first)
{
	fputs(*is_first ? "" : ",", out);
	*is_first = false;
	AUTO(mem_release)
	char *title = is_header ? mem_printf("%s%s%s", outer, *outer ? "." : "", key) : NULL;
	if (is_header)
		text_put_csv(out, title ? title : key);
	else if (json_is_string(value))
		text_put_csv(out, json_string_value(value));
	else if (json_is_integer(value))
		fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		fprintf(out, "%.6g", json_real_value(value));
	else if (json_is_boolean(value))
		fputc(json_is_true(value) ? '1' : '0', out);
}

static void put_row(FILE *out, json_t *row, bool is_header)
{
	bool is_first = true;
	const char *key = NULL, *inner_key = NULL;
	json_t *value = NULL, *inner = NULL;
	json_object_foreach(row, key, value)
	{
		if (!json_is_object(value))
			put_field(out, "", key, value, is_header, &is_first);
		json_object_foreach(value, inner_key, inner)
			put_field(out, key, inner_key, inner, is_header, &is_first);
	}
	fputc('\n', out);
}

struct err *csv_put(FILE *out, json_t *rows)
{
	if (!rows)
		return err_no_memory();
	for (size_t i = 0; i < json_array_size(rows); i++) {
		if (!i)
			put_row(out, json_array_get(rows, 0), true);
		put_row(out, json_array_get(rows, i), false);
	}
	json_decref(rows);
	return NULL;
}
