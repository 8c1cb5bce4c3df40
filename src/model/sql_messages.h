/* The SQL rows that come from matching MPI operations. For sql_tables.c alone. */
#pragma once

#include "model/sql_tables.h"

#define MESSAGE_COLUMNS                                                                            \
	"sender INT, receiver INT, bytes INT, send_ns INT, receive_ns INT, tag INT, "              \
	"communicator INT, send_id INT, receive_id INT, send_stack_id INT, receive_stack_id INT, " \
	"matched INT"

const void *sql_next_message(struct sql_cursor *cursor);
void sql_message_column(const struct sql_cursor *cursor, int column, sqlite3_context *result);

/* The stored links, and then those of messages and collectives. */
const void *sql_next_link(struct sql_cursor *cursor);
