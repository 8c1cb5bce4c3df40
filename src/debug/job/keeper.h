/*
 * What the launcher starts in the place of each rank. It links up with the front end, starts the
 * rank's engine, and outlives both the program and the engine: so the launcher sees no rank end,
 * and ends no other, before the front end is done.
 */
#pragma once

#include "base/err.h"

/* `warpline debug KEEPER_OPTION PROGRAM ARGUMENT...` */
#define KEEPER_OPTION "--as-rank"

/* Returns once the front end has let go, or a signal asks to end. The engine is gone by then. */
MUST_USE struct err *keeper_run(char **arguments);
