/* The mix of instructions, for the terminal and as JSON. */
#pragma once

#include "analysis/cpu/mix.h"
#include "analysis/summary.h"
#include "present/json.h"

/* A section of the page: the whole selection and its hottest functions. Nothing if too little is
 * known. */
MUST_USE struct err *mix_print_section(FILE *out, const struct summary *summary);

/* One line, greatest class first. Nothing if no instruction is known. */
void mix_print_line(FILE *out, const struct mix *mix);

/* Shares from 0 to 1; null if the mix is empty. */
json_t *mix_json(const struct mix *mix);

/* Adds `instruction_mix` to the report's document. */
MUST_USE struct err *mix_add_json(const struct summary *summary, json_t *document);
