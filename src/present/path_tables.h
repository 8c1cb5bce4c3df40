/* The critical path and the causes of a GPU's gaps, for the terminal and as JSON. */
#pragma once

#include "analysis/graph/blame.h"
#include "present/tables.h"

/* For the groupings that need the summary's graph. */
MUST_USE struct err *path_table_print(FILE *out, const struct summary *summary,
				      const struct table_options *options);
MUST_USE struct err *path_table_json(const struct summary *summary,
				     const struct table_options *options, json_t **rows_out);

/* The page's parts: each only where the other tables would mislead without it. */
MUST_USE struct err *path_print_sections(FILE *out, const struct summary *summary);

/* "sobel [GPU]", "waiting: sleep"; in `arena`, or "" if memory ran out. */
const char *blame_title(struct arena *arena, const struct blame_row *row);
json_t *blame_json(const struct model *model, const struct blame_row *row);
