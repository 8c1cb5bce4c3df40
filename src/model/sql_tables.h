/* What each SQL table holds. For sql.c alone. */
#pragma once

#include <sqlite3.h>

#include "model/matching.h"
#include "model/waits.h"

struct sql_cursor {
	sqlite3_vtab_cursor base;
	const struct sql_table *table;
	struct model *model;
	const void *row; /* NULL at the end */
	int64_t row_number;

	struct scan scan;
	/* For tables in memory: the next position, from 1, and the last that is wanted. */
	int64_t position, last_position;
	/* For `frames`: the node of the stack, the place in its frame, and the depth so far. */
	int64_t node, depth, last_depth;
	size_t place;
	/* For `messages` and `links`; there, `place` is the position in the match. */
	struct matcher matcher;
	const struct match *match;
	struct link_row link;
	struct wait_scan waits;
};

struct sql_table {
	const char *name;
	const char *columns;
	/* Gives the next row, or NULL. */
	const void *(*next)(struct sql_cursor *cursor);
	void (*column)(const struct sql_cursor *cursor, int column, sqlite3_context *result);
	enum table source;
	unsigned span_kinds; /* a bit for each enum span_kind that it shows */
	bool is_keyed;	     /* its first column is the position, its second the depth */
};

extern const struct sql_table sql_tables[];
extern const size_t sql_table_count;
