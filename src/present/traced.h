/* The calls of the functions that --trace named, on the page and in its JSON. */
#pragma once

#include "analysis/summary.h"
#include "present/json.h"

/* These do nothing for a recording without such functions. A `limit` of 0 shows all. */
MUST_USE struct err *traced_print(FILE *out, const struct summary *summary, size_t limit);
MUST_USE struct err *traced_add_json(const struct summary *summary, json_t *document);
