/* A Python function's source in order, each line with its cost. */
#pragma once

#include <stdio.h>

#include "analysis/listing.h"

/* Unless `shows_all`, a long function is cut to the lines that have a cost and those beside them.
 */
MUST_USE struct err *python_listing_print(FILE *out, const struct listing *listing, bool shows_all);
