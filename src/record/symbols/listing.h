/*
 * Chooses and writes the instructions that a recording holds. Every sampled instruction is listed.
 * The hottest functions are listed whole; then, within budgets that grow with the number of
 * samples, further whole functions, and the neighbours of sampled instructions in the rest.
 */
#pragma once

#include "record/symbols/module.h"

/* Lists what has been sampled since the last call. */
MUST_USE struct err *listing_write(struct lookups *lookups);
