#include "present/rows.h"

#include <math.h>

#include "present/json.h"
#include "present/sheet.h"

struct printer {
	FILE *out;
	enum rows_format format;
	int64_t rows;
	struct sheet sheet;
};

static const char *cell_text(sqlite3_stmt *statement, int column)
{
	const char *text = (const char *)sqlite3_column_text(statement, column);
	return text ? text : "";
}

static bool is_number(sqlite3_stmt *statement, int column)
{
	int type = sqlite3_column_type(statement, column);
	return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static json_t *cell_json(sqlite3_stmt *statement, int column)
{
	switch (sqlite3_column_type(statement, column)) {
	case SQLITE_NULL:
		return json_null();
	case SQLITE_INTEGER:
		return json_integer(sqlite3_column_int64(statement, column));
	case SQLITE_FLOAT: {
		double value = sqlite3_column_double(statement, column);
		return isfinite(value) ? json_real(value) : json_null();
	}
	default:
		return *cell_text(statement, column) ? text_json(cell_text(statement, column))
						     : json_string("");
	}
}

static struct err *print_json_row(struct printer *printer, sqlite3_stmt *statement)
{
	json_auto_t *row = json_object();
	for (int i = 0; i < sqlite3_column_count(statement); i++) {
		json_auto_t *name = text_json(sqlite3_column_name(statement, i));
		const char *key = json_is_string(name) ? json_string_value(name) : "";
		/* A join may give two columns one name. The later ones are numbered, as SQLite
		 * does. */
		json_auto_t *unique = json_string(key);
		for (int n = 1; unique && json_object_get(row, json_string_value(unique)); n++) {
			json_decref(unique);
			unique = json_sprintf("%s:%d", key, n);
		}
		if (json_object_set_new(row, json_string_value(unique), cell_json(statement, i)) <
		    0)
			return err_no_memory();
	}
	fputs(printer->rows ? ",\n" : "[\n", printer->out);
	json_put_value(printer->out, row, 0);
	return NULL;
}

static void print_titles(struct printer *printer, sqlite3_stmt *statement, bool has_row)
{
	int count = sqlite3_column_count(statement);
	for (int i = 0; i < count; i++) {
		const char *name = sqlite3_column_name(statement, i);
		if (printer->format == ROWS_TABLE) {
			sheet_column(&printer->sheet,
				     has_row && is_number(statement, i) ? SHEET_NUMBER : SHEET_TEXT,
				     name);
		} else if (printer->format == ROWS_CSV) {
			text_put_csv(printer->out, name);
			fputc(i + 1 < count ? ',' : '\n', printer->out);
		}
	}
}

static struct err *print_row(struct printer *printer, sqlite3_stmt *statement)
{
	if (printer->format == ROWS_JSON)
		return print_json_row(printer, statement);
	int count = sqlite3_column_count(statement);
	for (int i = 0; i < count; i++) {
		bool is_null = sqlite3_column_type(statement, i) == SQLITE_NULL;
		if (printer->format == ROWS_TABLE) {
			sheet_cell(&printer->sheet, "%s",
				   is_null ? "NULL" : cell_text(statement, i));
			continue;
		}
		if (is_number(statement, i))
			fputs(cell_text(statement, i), printer->out);
		else if (!is_null)
			text_put_csv(printer->out, cell_text(statement, i));
		fputc(i + 1 < count ? ',' : '\n', printer->out);
	}
	return NULL;
}

static void statement_release(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

static struct err *print_statement(struct printer *printer, sqlite3 *database,
				   sqlite3_stmt *statement)
{
	int status = sqlite3_step(statement);
	if (status == SQLITE_ROW || status == SQLITE_DONE)
		print_titles(printer, statement, status == SQLITE_ROW);
	for (; status == SQLITE_ROW; status = sqlite3_step(statement), printer->rows++)
		TRY(print_row(printer, statement));
	if (status != SQLITE_DONE)
		return sql_error(database);
	return printer->sheet.columns.count ? sheet_print(&printer->sheet, false) : NULL;
}

struct err *rows_print(FILE *out, sqlite3 *database, const char *text, enum rows_format format)
{
	struct printer printer = { .out = out, .format = format, .sheet.out = out };
	while (*text) {
		AUTO(statement_release) sqlite3_stmt *statement = NULL;
		if (sqlite3_prepare_v2(database, text, -1, &statement, &text) != SQLITE_OK)
			return sql_error(database);
		struct err *err = statement ? print_statement(&printer, database, statement) : NULL;
		sheet_deinit(&printer.sheet);
		TRY(err);
	}
	if (format == ROWS_JSON)
		fputs(printer.rows ? "\n]\n" : "[]\n", out);
	return NULL;
}
