/* The report of a counted recording, which has events where another has times. */
#pragma once

#include "present/tables.h"

/* Whether the table is one of counts, for the two functions below. */
static inline bool counts_has_table(const struct summary *summary, enum grouping by)
{
	return summary->counts.lead && by <= BY_PROCESS;
}

/* As table_print() and table_json(). */
MUST_USE struct err *counts_print_table(FILE *out, const struct summary *summary,
					const struct table_options *options);
MUST_USE struct err *counts_table_json(const struct summary *summary,
				       const struct table_options *options, json_t **rows_out);

/* The page's sums and hottest code. */
MUST_USE struct err *counts_print_sections(FILE *out, const struct summary *summary, size_t limit);

/* Adds `counts` to the report's document, and takes the times out. */
MUST_USE struct err *counts_add_json(const struct summary *summary, json_t *document);
