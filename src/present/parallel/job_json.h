/* An MPI job as JSON. The terminal's tables and CSV are made from the same rows. */
#pragma once

#include "analysis/parallel/job.h"
#include "present/tables.h"

/* The value of the report's key "mpi". NULL if memory ran out, here and below. */
json_t *job_json(const struct mpi_job *job, size_t limit);

/* The first `limit` rows, or all for 0, of a table for which grouping_is_mpi(). */
json_t *job_table_json(const struct mpi_job *job, enum grouping by, size_t limit, size_t *all_out);

/* Every figure of the page, a row each. */
json_t *job_metrics_json(const struct summary *summary);

/* Adds a spread's keys to an object, which it consumes and gives back. */
json_t *job_add_spread(json_t *row, const struct spread *spread, bool is_bytes);
