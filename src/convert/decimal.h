/* Numbers in JSON's syntax as integers, exactly: a double cannot hold nanoseconds since 1970. */
#pragma once

#include "base/macros.h"

enum decimal { DECIMAL_INVALID, DECIMAL_TOO_LARGE, DECIMAL_ROUNDED, DECIMAL_EXACT };

/* The number times ten to the `shift`, to the nearest integer. Stores it if it is one of those. */
enum decimal decimal_parse(const char *text, size_t length, int shift, int64_t *number_out);
