/* What a recording says about Python programs. */
#pragma once

#include "analysis/summary.h"

static inline bool python_is_function(const struct model *model, int64_t function)
{
	return model_function(model, function)->flags & FUNCTION_PYTHON;
}

/*
 * Time by line of Python. A line's own time includes the native code and the installed packages
 * that it calls, so this says which of the user's lines to change.
 */
MUST_USE struct err *python_tally_lines(const struct summary *summary, struct tally *tally);

/* Whether enough of the time has Python frames for that table to be worth a place on the page. */
bool python_matters(const struct summary *summary);

/* Explains an interpreter that ran without Python frames, if nothing else has. */
MUST_USE struct err *python_add_remark(struct summary *summary);
