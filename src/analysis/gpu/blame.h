/* Follows registers back from a stalled instruction to the one whose result it waits for. */
#pragma once

#include "analysis/gpu/code.h"

/*
 * Sets `long_cause`, `short_cause` and `blamed`. Of several results that are awaited, the one that
 * was asked for last counts. A wait that no register explains has no cause.
 */
MUST_USE struct err *blame_waits(struct gpu_code *code);
