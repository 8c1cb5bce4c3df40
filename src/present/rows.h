/* Runs SQL and prints what it selects. */
#pragma once

#include <stdio.h>

#include "model/sql.h"

enum rows_format { ROWS_TABLE, ROWS_CSV, ROWS_JSON };

/* `text` may hold several statements. JSON is one array of objects over all of them. */
MUST_USE struct err *rows_print(FILE *out, sqlite3 *database, const char *text,
				enum rows_format format);
