/* A table that was made for JSON, as CSV. */
#pragma once

#include "present/json.h"

/*
 * Consumes `rows`, an array of objects with the same keys, which make the header. A key of an inner
 * object follows the outer key and a dot. No rows print nothing.
 */
MUST_USE struct err *csv_put(FILE *out, json_t *rows);
