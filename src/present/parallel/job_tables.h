/* The tables of an MPI job, for the terminal. */
#pragma once

#include "present/parallel/job_json.h"
#include "present/sheet.h"

/* Fails unless the recording is of an MPI job. */
MUST_USE struct err *job_table_check(const struct summary *summary);

/* A table for which grouping_is_mpi(). */
MUST_USE struct err *job_table_print(FILE *out, const struct summary *summary,
				     const struct table_options *options);

/* Four further columns of any table, and their cells in one row. */
void job_spread_columns(struct sheet *sheet);
void job_spread_cells(struct sheet *sheet, const struct spread *spread, bool is_bytes);
