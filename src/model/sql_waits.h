/* The SQL rows about waits. For sql.c and sql_tables.c alone. */
#pragma once

#include "model/sql_tables.h"

#define WAIT_COLUMNS                                                                               \
	"cause TEXT, object TEXT, call TEXT, start_ns INT, end_ns INT, duration_ns INT, "          \
	"count INT, pid INT, tid INT, stack_id INT, id INT, holder_tid INT, waker_pid INT, "       \
	"waker_tid INT, timed_out INT, unfinished INT, spinning INT, folded INT"

const void *sql_next_wait(struct sql_cursor *cursor);
void sql_wait_column(const struct sql_cursor *cursor, int column, sqlite3_context *result);

/* clang-format off */
#define FILE_SUM(metric) "sum(value * (metric = '" metric "')) AS " metric
#define FILES_VIEW                                                                                 \
	"CREATE VIEW files AS SELECT subject AS name, pid, " FILE_SUM(TOTAL_READ_BYTES) ", "       \
	FILE_SUM(TOTAL_READ_CALLS) ", " FILE_SUM(TOTAL_READ_NS) ", " FILE_SUM(TOTAL_WRITE_BYTES)   \
	", " FILE_SUM(TOTAL_WRITE_CALLS) ", " FILE_SUM(TOTAL_WRITE_NS) " FROM totals "             \
	"WHERE metric GLOB 'read_*' OR metric GLOB 'write_*' GROUP BY subject, pid"
/* clang-format on */
