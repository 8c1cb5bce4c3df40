#include "model/sql.h"

#include "base/mem.h"
#include "model/sql_waits.h"

struct virtual_table {
	sqlite3_vtab base;
	const struct sql_table *table;
	struct model *model;
};

static int table_connect(sqlite3 *database, void *model, int argc, const char *const *argv,
			 sqlite3_vtab **table_out, char **message_out)
{
	(void)argc;
	(void)message_out;
	const struct sql_table *table = NULL;
	for (size_t i = 0; i < sql_table_count; i++)
		if (strcmp(sql_tables[i].name, argv[2]) == 0)
			table = &sql_tables[i];
	if (!table)
		return SQLITE_ERROR;

	AUTO(mem_release) char *declaration = mem_printf("CREATE TABLE x(%s)", table->columns);
	AUTO(mem_release) struct virtual_table *made = mem_alloc(1, sizeof(*made));
	int status =
		declaration && made ? sqlite3_declare_vtab(database, declaration) : SQLITE_NOMEM;
	if (status != SQLITE_OK)
		return status;
	made->table = table;
	made->model = model;
	*table_out = (sqlite3_vtab *)TAKE(made);
	return SQLITE_OK;
}

static int table_disconnect(sqlite3_vtab *table)
{
	mem_free(table);
	return SQLITE_OK;
}

/* Passes the first usable constraint of that kind on to cursor_start(), as argument `position`. */
static bool use_constraint(sqlite3_index_info *plan, int column, int operation, int position)
{
	for (int i = 0; i < plan->nConstraint; i++) {
		const struct sqlite3_index_constraint *constraint = &plan->aConstraint[i];
		if (constraint->usable && constraint->iColumn == column &&
		    constraint->op == operation) {
			plan->aConstraintUsage[i].argvIndex = position;
			return true;
		}
	}
	return false;
}

enum { BY_KEY = 1, BY_DEPTH = 2 };

static int table_plan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
	plan->estimatedCost = 1e6;
	plan->estimatedRows = 1000000;
	if (!((struct virtual_table *)table)->table->is_keyed)
		return SQLITE_OK;
	bool has_key = use_constraint(plan, 0, SQLITE_INDEX_CONSTRAINT_EQ, 1);
	bool has_depth = use_constraint(plan, 1, SQLITE_INDEX_CONSTRAINT_EQ, 1 + has_key) ||
			 use_constraint(plan, 1, SQLITE_INDEX_CONSTRAINT_LE, 1 + has_key) ||
			 use_constraint(plan, 1, SQLITE_INDEX_CONSTRAINT_LT, 1 + has_key);
	plan->idxNum = (has_key ? BY_KEY : 0) | (has_depth ? BY_DEPTH : 0);
	if (has_key) {
		plan->estimatedCost = 10;
		plan->estimatedRows = 10;
	}
	return SQLITE_OK;
}

static int cursor_open(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor_out)
{
	(void)table;
	*cursor_out = mem_alloc(1, sizeof(struct sql_cursor));
	return *cursor_out ? SQLITE_OK : SQLITE_NOMEM;
}

static int cursor_close(sqlite3_vtab_cursor *base)
{
	scan_deinit(&((struct sql_cursor *)base)->scan);
	matcher_deinit(&((struct sql_cursor *)base)->matcher);
	wait_scan_deinit(&((struct sql_cursor *)base)->waits);
	mem_free(base);
	return SQLITE_OK;
}

static int cursor_next(sqlite3_vtab_cursor *base)
{
	struct sql_cursor *cursor = (struct sql_cursor *)base;
	cursor->row = cursor->table->next(cursor);
	cursor->row_number++;
	if (!cursor->scan.err)
		return SQLITE_OK;
	base->pVtab->zErrMsg = sqlite3_mprintf("%s", err_message(cursor->scan.err));
	return SQLITE_CORRUPT_VTAB;
}

static int cursor_start(sqlite3_vtab_cursor *base, int plan, const char *plan_text, int argc,
			sqlite3_value **argv)
{
	(void)plan_text;
	const struct virtual_table *table = (struct virtual_table *)base->pVtab;
	struct sql_cursor *cursor = (struct sql_cursor *)base;
	scan_deinit(&cursor->scan);
	matcher_deinit(&cursor->matcher);
	wait_scan_deinit(&cursor->waits);
	*cursor = (struct sql_cursor){ .base = *base,
				       .table = table->table,
				       .model = table->model,
				       .scan = scan_selected(table->model, table->table->source),
				       .position = 1,
				       .last_position = INT64_MAX,
				       .last_depth = INT64_MAX };
	if (plan & BY_DEPTH && sqlite3_value_type(argv[argc - 1]) == SQLITE_INTEGER)
		cursor->last_depth = sqlite3_value_int64(argv[argc - 1]);
	if (plan & BY_KEY) {
		cursor->last_position = sqlite3_value_int64(argv[0]);
		cursor->position = MAX(cursor->last_position, 1);
	}
	return cursor_next(base);
}

static int cursor_is_done(sqlite3_vtab_cursor *base)
{
	return !((struct sql_cursor *)base)->row;
}

static int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
	const struct sql_cursor *cursor = (struct sql_cursor *)base;
	cursor->table->column(cursor, column, result);
	return SQLITE_OK;
}

/* SQLite drops rows with the same id when it serves an OR by several lookups. */
static int cursor_row_id(sqlite3_vtab_cursor *base, sqlite3_int64 *id_out)
{
	const struct sql_cursor *cursor = (struct sql_cursor *)base;
	*id_out = cursor->table->is_keyed ? (cursor->position - 1) << 32 | cursor->depth
					  : cursor->row_number;
	return SQLITE_OK;
}

static const sqlite3_module module = {
	.xCreate = table_connect,
	.xConnect = table_connect,
	.xBestIndex = table_plan,
	.xDisconnect = table_disconnect,
	.xDestroy = table_disconnect,
	.xOpen = cursor_open,
	.xClose = cursor_close,
	.xFilter = cursor_start,
	.xNext = cursor_next,
	.xEof = cursor_is_done,
	.xColumn = cursor_column,
	.xRowid = cursor_row_id,
};

struct err *sql_error(sqlite3 *database)
{
	if (sqlite3_errcode(database) == SQLITE_NOMEM)
		return err_no_memory();
	return err_new(ERR_MALFORMED, "%s%s",
		       sqlite3_errcode(database) == SQLITE_CORRUPT ? "" : "SQL: ",
		       sqlite3_errmsg(database));
}

struct err *sql_open(struct model *model, sqlite3 **database_out)
{
	AUTO(sql_release) sqlite3 *database = NULL;
	if (sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
			    NULL) ||
	    sqlite3_create_module(database, "recording", &module, model))
		return sql_error(database);
	sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
	for (size_t i = 0; i < sql_table_count; i++) {
		char statement[96];
		sqlite3_snprintf(sizeof(statement), statement,
				 "CREATE VIRTUAL TABLE %s USING recording", sql_tables[i].name);
		if (sqlite3_exec(database, statement, NULL, NULL, NULL))
			return sql_error(database);
	}
	if (sqlite3_exec(database, FILES_VIEW, NULL, NULL, NULL))
		return sql_error(database);
	*database_out = TAKE(database);
	return NULL;
}
