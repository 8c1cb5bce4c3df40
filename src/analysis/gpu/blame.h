/* Follows registers back from a stalled instruction to the one whose result it waits for. */
#pragma once

#include "analysis/gpu/code.h"

/*
 * Sets `causes` and `blamed`. Of several results that are awaited, the one that was asked for last
 * counts. A wait that no register explains has no cause. A wait at a barrier, or for stores at the
 * end, is put down to the last barrier or store above it.
 */
MUST_USE struct err *blame_waits(struct gpu_code *code);
