/* SQLite over a model. Its tables are virtual: a query decodes only the chunks that it reads. */
#pragma once

#include <sqlite3.h>

#include "model/model.h"

/* The model must outlive the database. Queries can read the recording, and touch no file. */
MUST_USE struct err *sql_open(struct model *model, sqlite3 **database_out);

static inline void sql_release(sqlite3 **database)
{
	sqlite3_close_v2(*database);
}

/* The error of the last call on the database. */
MUST_USE struct err *sql_error(sqlite3 *database);
