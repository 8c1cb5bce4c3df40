/* Orders a chunk of timed rows and summarises it, so that a reader can skip or sketch it. */
#pragma once

#include "format/block.h"
#include "format/schema.h"

/* Sorts `rows`, which may move, by track, depth and time, and replaces `summary` with rows of
 * TABLE_ZOOM. */
MUST_USE struct err *zoom_summarise(enum table table, struct cells *rows, struct cells *summary);
