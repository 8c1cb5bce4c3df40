/* The bugs that `check` found, for the terminal and as JSON. */
#pragma once

#include "format/defect.h"
#include "present/json.h"

/* `number` is its place in a list, or 0. */
void defect_print(FILE *out, const struct defect *defect, size_t number);

/* An array; NULL if memory ran out. */
json_t *defects_json(const struct defects *defects);

/* Whether the first `length` bytes are the `kind` of a bug in the program. */
bool defect_is_bug_kind(const char *text, size_t length);

/* For KIND, KIND@FILE or KIND@FILE:LINE. FILE is the end of the path of either of its places. */
bool defect_matches(const struct defect *defect, const char *pattern);

/* Whether it says that the emulator stopped, rather than that the program is wrong. */
bool defect_is_unsupported(const struct defect *defect);
