/* `report --scaling`. A `limit` of 0 shows all functions. */
#pragma once

#include "analysis/parallel/scaling.h"
#include "present/json.h"

MUST_USE struct err *scaling_print(FILE *out, const struct scaling *scaling, size_t limit);

/* These give NULL if memory ran out. */
json_t *scaling_json(const struct scaling *scaling, size_t limit);
json_t *scaling_runs_json(const struct scaling *scaling);
