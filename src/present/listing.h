/* `annotate`'s page: a function's hottest lines, then its source and instructions interleaved. */
#pragma once

#include "analysis/listing.h"
#include "present/json.h"

/* Unless `shows_all`, a long function is shown only around its hottest place. */
MUST_USE struct err *listing_print(FILE *out, const struct listing *listing, bool shows_all);

/* How far an instruction's share can be trusted, in one or two sentences. */
const char *listing_skid(const struct listing *listing);

/* NULL if memory ran out. */
json_t *listing_json(const struct listing *listing);
