#include "convert/nsys/database.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

enum { MAX_VALUE_BYTES = 64 << 20, MAX_TEXTS_BYTES = 1 << 30 };

static void statement_release(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

static struct err *failure(const struct nsys *nsys)
{
	if (sqlite3_errcode(nsys->database) == SQLITE_NOMEM)
		return err_no_memory();
	return err_new(ERR_MALFORMED, "SQLite cannot read it (%s)", sqlite3_errmsg(nsys->database));
}

struct err *nsys_query(struct nsys *nsys, const char *sql,
		       struct err *(*take)(struct nsys *, sqlite3_stmt *, void *), void *context)
{
	AUTO(statement_release) sqlite3_stmt *row = NULL;
	if (sqlite3_prepare_v2(nsys->database, sql, -1, &row, NULL) != SQLITE_OK)
		return failure(nsys);
	int status = 0;
	/* Pages that lead to the same others could make a small file seem endless. */
	for (size_t rows = 0; rows < nsys->size_bytes && (status = sqlite3_step(row)) == SQLITE_ROW;
	     rows++)
		TRY(take(nsys, row, context));
	return status == SQLITE_DONE ? NULL : failure(nsys);
}

bool nsys_has(const struct nsys *nsys, const char *table)
{
	return pool_find(&nsys->tables, table, strlen(table));
}

static struct err *take_name(struct nsys *nsys, sqlite3_stmt *row, void *pool)
{
	const char *name = nsys_text(nsys, row, 0);
	uint32_t number = 0;
	return pool_intern(pool, name, strlen(name), &number);
}

struct err *nsys_scan(struct nsys *nsys, const char *table, const char *columns, const char *order,
		      struct err *(*take)(struct nsys *, sqlite3_stmt *, void *), void *context)
{
	if (!nsys_has(nsys, table))
		return NULL;
	AUTO(pool_deinit) struct pool present = { 0 };
	char sql[2048];
	snprintf(sql, sizeof(sql), "SELECT name FROM pragma_table_info('%s')", table);
	TRY(nsys_query(nsys, sql, take_name, &present));
	char *at = stpcpy(sql, "SELECT");
	for (const char *name = columns; *name; name += strspn(name, " ")) {
		int length = (int)strcspn(name, " ");
		at += sprintf(at, "%s %s[%.*s]", name == columns ? "" : ",",
			      pool_find(&present, name, length) ? "" : "NULL AS ", length, name);
		name += length;
	}
	sprintf(at, " FROM %s %s", table, order);
	return err_wrap(nsys_query(nsys, sql, take, context), "table %s", table);
}

const char *nsys_text(const struct nsys *nsys, sqlite3_stmt *row, int column)
{
	if (sqlite3_column_type(row, column) != SQLITE_INTEGER) {
		const char *text = (const char *)sqlite3_column_text(row, column);
		return text ? text : "";
	}
	uint32_t number = map_get(&nsys->text_ids, nsys_number(row, column));
	return number ? pool_get(&nsys->texts, number) : "";
}

static struct err *take_text(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	(void)context;
	const char *text = (const char *)sqlite3_column_text(row, 1);
	uint32_t number = 0;
	if (pool_memory_bytes(&nsys->texts) > MAX_TEXTS_BYTES)
		return err_new(ERR_UNSUPPORTED, "it has more than 1 GiB of names");
	if (text)
		TRY(pool_intern(&nsys->texts, text, strnlen(text, WRITER_MAX_TEXT_BYTES), &number));
	return map_put(&nsys->text_ids, nsys_number(row, 0), number);
}

struct err *nsys_task(struct nsys *nsys, int64_t global_id, struct track_key *key)
{
	char label[16];
	int length = snprintf(label, sizeof(label), "%" PRIu32, nsys_pid(global_id));
	TRY(trace_task(&nsys->trace, 0, label, length, &key->process));
	length = snprintf(label, sizeof(label), "%" PRId64, global_id & 0xffffff);
	return global_id & 0xffffff
		       ? trace_task(&nsys->trace, key->process, label, length, &key->thread)
		       : NULL;
}

/* Mapped, the file needs no name, lock or journal, and nothing can write to it. */
struct err *nsys_open(struct nsys *nsys)
{
	int fd = -1;
	uint64_t size_bytes = 0;
	TRY(input_as_file(&nsys->trace.import->input, &fd, &size_bytes));
	uint8_t *bytes = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return err_os(errno, "cannot map it");
	nsys->bytes = bytes;
	nsys->size_bytes = size_bytes;
	/* Bytes 18 and 19 are 2 if it uses a write-ahead log, which a mapping cannot. */
	if (size_bytes > 20 && bytes[18] == 2 && mprotect(bytes, 20, PROT_READ | PROT_WRITE) == 0)
		bytes[18] = bytes[19] = 1;
	if (sqlite3_open(":memory:", &nsys->database) != SQLITE_OK ||
	    sqlite3_deserialize(nsys->database, "main", bytes, (int64_t)size_bytes,
				(int64_t)size_bytes, SQLITE_DESERIALIZE_READONLY) != SQLITE_OK)
		return failure(nsys);
	/* Only plain tables are read: a view is a program. */
	sqlite3_db_config(nsys->database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(nsys->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(nsys->database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_limit(nsys->database, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
	TRY(nsys_query(nsys, "PRAGMA cell_size_check = ON", take_name, &nsys->tables));
	TRY(nsys_query(nsys, "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0",
		       take_name, &nsys->tables));
	if (!nsys_has(nsys, "StringIds"))
		return err_new(ERR_UNSUPPORTED, "it is an SQLite database, but not an export of "
						"Nsight Systems: it has no table StringIds");
	return nsys_scan(nsys, "StringIds", "id value", "", take_text, NULL);
}

void nsys_close(struct nsys *nsys)
{
	sqlite3_close(nsys->database);
	if (nsys->bytes)
		munmap(nsys->bytes, nsys->size_bytes);
	trace_deinit(&nsys->trace);
	named_deinit(&nsys->names);
	pool_deinit(&nsys->tables);
	pool_deinit(&nsys->texts);
	pool_deinit(&nsys->nodes);
	map_deinit(&nsys->text_ids);
	map_deinit(&nsys->call_chains);
	map_deinit(&nsys->call_nodes);
	vec_deinit(&nsys->args);
	vec_deinit(&nsys->node_stacks);
}
