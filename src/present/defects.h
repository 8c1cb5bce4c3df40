/* The bugs that `check` found, for the terminal and as JSON. */
#pragma once

#include "format/defect.h"
#include "present/json.h"

/* `number` is its place in a list, or 0. */
void defect_print(FILE *out, const struct defect *defect, size_t number);

/* An array; NULL if memory ran out. */
json_t *defects_json(const struct defects *defects);

/* Whether it says that the emulator stopped, rather than that the program is wrong. */
bool defect_is_unsupported(const struct defect *defect);
