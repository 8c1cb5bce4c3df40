/* The report's parts about OpenMP, OpenACC and NCCL. */
#pragma once

#include "present/tables.h"

/* The page's sections; nothing if the recording has none of them. */
MUST_USE struct err *regions_print_sections(FILE *out, const struct summary *summary, size_t limit);

/* The table of BY_REGION or BY_NCCL. */
MUST_USE struct err *regions_print(FILE *out, const struct summary *summary,
				   const struct table_options *options);
MUST_USE struct err *regions_json(const struct summary *summary,
				  const struct table_options *options, json_t **rows_out);

/* Adds "openmp" to the report. */
MUST_USE struct err *regions_add_json(const struct summary *summary, json_t *document);
