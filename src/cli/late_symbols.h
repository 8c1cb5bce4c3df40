/* Finds the symbols that a killed recorder did not get to, in files that are still the same. */
#pragma once

#include "model/model.h"

/* Gives a supplement for model_open(), or leaves `*fd_out` alone if there is nothing to add. */
MUST_USE struct err *late_symbols_find(struct model *model, int *fd_out);
