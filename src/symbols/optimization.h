/* Tells unoptimized compile units from others. When in doubt, a unit counts as optimized. */
#pragma once

#include <elfutils/libdw.h>

#include "base/macros.h"

/* What the functions of one unit show. A zeroed struct is empty. */
struct optimization_signs {
	size_t stack_variables; /* that keep one place in the frame all their life */
	size_t other_variables;
	bool describes_calls;
};

/* Takes a function with code, or one of its variables or parameters. */
void optimization_observe(struct optimization_signs *signs, Dwarf_Die *die);

/* `producer` is the unit's DW_AT_producer, or NULL. */
bool optimization_is_off(const char *producer, const struct optimization_signs *signs);
