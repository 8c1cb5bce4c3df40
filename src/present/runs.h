/* What the report says of a repeated recording: the interval, and which run the rest is about. */
#pragma once

#include "model/model.h"
#include "present/json.h"

/* These do nothing for a recording of one ordinary run. */
void runs_print(FILE *out, const struct model *model);
MUST_USE struct err *runs_add_json(const struct model *model, json_t *document);
