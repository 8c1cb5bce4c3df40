/* What every wrapper does: calls the library's function, and records that. */
#pragma once

#include "agent/mpi/call.h"

/* Call it once, before any wrapper can run. */
void measure_prepare(void);

/*
 * Both keep errno as the library leaves it. `arguments` has room for MAX_ARGUMENTS if the function
 * has more than REGISTER_ARGUMENTS, and may be changed.
 */
int measure_call(const struct function *function, word *arguments);
int measure_poll(const struct function *function, word *arguments, const void *caller);
