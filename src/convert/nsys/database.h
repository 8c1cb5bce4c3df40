/* The SQLite export of Nsight Systems. Its tables and columns vary with its version. */
#pragma once

#include <sqlite3.h>

#include "convert/named.h"
#include "convert/trace.h"

struct nsys {
	struct trace trace;
	sqlite3 *database;
	void *bytes;
	size_t size_bytes;
	struct pool tables; /* their names */
	struct pool texts;
	struct map text_ids; /* the file's, each to a number in `texts` */
	struct bytes args;

	/* Backtraces. */
	struct named names;
	struct pool nodes;	  /* of a tree */
	VEC(int64_t) node_stacks; /* the writer's, by number in `nodes` */
	struct map call_chains;	  /* by link: the file's id of a backtrace */
	struct map call_nodes;	  /* by that id */
};

/* Reads the names of tables, and the texts. Needs nsys_close() even on failure. */
MUST_USE struct err *nsys_open(struct nsys *nsys);
void nsys_close(struct nsys *nsys);

bool nsys_has(const struct nsys *nsys, const char *table);

/*
 * Calls `take` with each row of a table, if there is one. `columns` are separated by blanks; one
 * that the table lacks is NULL, which reads as 0. `order` is SQL to append.
 */
MUST_USE struct err *nsys_scan(struct nsys *nsys, const char *table, const char *columns,
			       const char *order,
			       struct err *(*take)(struct nsys *, sqlite3_stmt *row, void *context),
			       void *context);

/* The same for any query. */
MUST_USE struct err *
nsys_query(struct nsys *nsys, const char *sql,
	   struct err *(*take)(struct nsys *, sqlite3_stmt *row, void *context), void *context);

/* A column of text, or of ids of texts. Empty if it has neither. */
const char *nsys_text(const struct nsys *nsys, sqlite3_stmt *row, int column);

static inline int64_t nsys_number(sqlite3_stmt *row, int column)
{
	return sqlite3_column_int64(row, column);
}

static inline bool nsys_is_null(sqlite3_stmt *row, int column)
{
	return sqlite3_column_type(row, column) == SQLITE_NULL;
}

/* A global id holds a pid and a tid, of 24 bits each. */
static inline uint32_t nsys_pid(int64_t global_id)
{
	return global_id >> 24 & 0xffffff;
}

/* Sets the key's process and, if the id has one, its thread. */
MUST_USE struct err *nsys_task(struct nsys *nsys, int64_t global_id, struct track_key *key);

/* Loads a table of backtraces. `nodes` goes from the id of each to its leaf. */
MUST_USE struct err *nsys_load_chains(struct nsys *nsys, const char *table, struct map *nodes);

bool nsys_node_has_caller(const struct nsys *nsys, uint32_t node);

/* The writer's stack for a node, on top of a `root` that may be NULL or a marker. */
MUST_USE struct err *nsys_stack(struct nsys *nsys, uint32_t node, const char *root,
				int64_t *stack_out);

/* Calls, device work and ranges, into the trace. */
MUST_USE struct err *nsys_add_spans(struct nsys *nsys);

/* Before trace_write(), and after it. */
MUST_USE struct err *nsys_cover_samples(struct nsys *nsys);
MUST_USE struct err *nsys_write_samples(struct nsys *nsys);
