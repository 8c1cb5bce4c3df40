/* Sends what a loaded cubin says about its source. */
#pragma once

#include "base/macros.h"

/* A cubin without a line table, as most libraries' are, costs one pass over its section headers. */
void cubins_send(const void *cubin, size_t size_bytes);
