/* A SQLite database with a copy of every table that `query` has. */
#include "export/export.h"
#include "model/sql.h"
#include "present/text.h"

struct copy {
	sqlite3 *from, *to;
};

static void statement_release(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

static void text_release(char **text)
{
	sqlite3_free(*text);
}

static struct err *write_error(sqlite3 *database)
{
	return err_wrap(sql_error(database), "cannot write the export");
}

static struct err *run(sqlite3 *database, const char *text)
{
	if (!text)
		return err_no_memory();
	return sqlite3_exec(database, text, NULL, NULL, NULL) ? write_error(database) : NULL;
}

static struct err *prepare(sqlite3 *database, const char *text, sqlite3_stmt **statement_out)
{
	if (!text)
		return err_no_memory();
	return sqlite3_prepare_v2(database, text, -1, statement_out, NULL) ? sql_error(database)
									   : NULL;
}

/* Readers fail on text that is not UTF-8, so it is as in `query --json`. */
static int bind_cell(sqlite3_stmt *insert, sqlite3_stmt *select, int column)
{
	sqlite3_value *value = sqlite3_column_value(select, column);
	const unsigned char *text =
		sqlite3_value_type(value) == SQLITE_TEXT ? sqlite3_value_text(value) : NULL;
	const unsigned char *at = text;
	while (at && *at && *at < 0x80)
		at++;
	if (!at)
		return sqlite3_bind_value(insert, column + 1, value);
	if (!*at)
		return sqlite3_bind_text(insert, column + 1, (const char *)text, (int)(at - text),
					 SQLITE_STATIC);
	json_auto_t *valid = text_json((const char *)text);
	return valid ? sqlite3_bind_text(insert, column + 1, json_string_value(valid), -1,
					 SQLITE_TRANSIENT)
		     : SQLITE_NOMEM;
}

static struct err *copy_table(const struct copy *copy, const char *name)
{
	AUTO(text_release) char *selecting = sqlite3_mprintf("SELECT * FROM \"%w\"", name);
	AUTO(statement_release) sqlite3_stmt *select = NULL;
	TRY(prepare(copy->from, selecting, &select));
	int count = sqlite3_column_count(select), status = 0;
	sqlite3_str *columns = sqlite3_str_new(NULL), *values = sqlite3_str_new(NULL);
	sqlite3_str_appendf(columns, "CREATE TABLE \"%w\"(", name);
	sqlite3_str_appendf(values, "INSERT INTO \"%w\" VALUES (", name);
	for (int i = 0; i < count; i++) {
		const char *end = i + 1 < count ? ", " : ")";
		sqlite3_str_appendf(columns, "\"%w\" %s%s", sqlite3_column_name(select, i),
				    sqlite3_column_decltype(select, i), end);
		sqlite3_str_appendf(values, "?%s", end);
	}
	AUTO(text_release) char *creating = sqlite3_str_finish(columns);
	AUTO(text_release) char *inserting = sqlite3_str_finish(values);
	AUTO(statement_release) sqlite3_stmt *insert = NULL;
	TRY(run(copy->to, creating));
	TRY(prepare(copy->to, inserting, &insert));
	while ((status = sqlite3_step(select)) == SQLITE_ROW) {
		for (int i = 0; i < count; i++)
			if (bind_cell(insert, select, i) != SQLITE_OK)
				return err_no_memory();
		if (sqlite3_step(insert) != SQLITE_DONE)
			return write_error(copy->to);
		sqlite3_reset(insert);
	}
	return status == SQLITE_DONE ? NULL : sql_error(copy->from);
}

static struct err *copy_tables(const struct copy *copy)
{
	AUTO(statement_release) sqlite3_stmt *list = NULL;
	TRY(prepare(copy->from, "SELECT type = 'view', name, sql FROM sqlite_master", &list));
	int status = 0;
	while ((status = sqlite3_step(list)) == SQLITE_ROW)
		TRY(sqlite3_column_int(list, 0)
			    ? run(copy->to, (const char *)sqlite3_column_text(list, 2))
			    : copy_table(copy, (const char *)sqlite3_column_text(list, 1)));
	return status == SQLITE_DONE ? NULL : sql_error(copy->from);
}

static struct err *write_sqlite(struct export *export)
{
	AUTO(sql_release) sqlite3 *from = NULL;
	AUTO(sql_release) sqlite3 *to = NULL;
	TRY(sql_open(export->model, &from));
	if (sqlite3_open_v2(export->path, &to,
			    SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
			    "unix-none"))
		return write_error(to);
	/* The file is new, and nobody sees it unless it is finished: no locks, and no journal. */
	TRY(run(to, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN"));
	TRY(copy_tables(&(struct copy){ from, to }));
	return run(to, "CREATE INDEX frames_by_stack ON frames(stack_id, depth); COMMIT");
}

const struct export_format export_sqlite = { "sqlite", .is_binary = true, .needs_path = true,
					     .is_whole = true, .write = write_sqlite };
