/* A repeated recording holds whole recordings one after another, each behind a CHUNK_RUN. */
#pragma once

#include "format/reader.h"

/*
 * For reader_open_run(): lists the runs, and keeps only the chunks of the chosen one. A run that is
 * cut short is left out, unless it is the only one.
 */
MUST_USE struct err *runs_choose(struct reader *reader, size_t run);
