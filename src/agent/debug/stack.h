/* What both of the debugger's libraries need. */
#pragma once

#include "format/probe.h"

/* The caller's stack, without this library's innermost frames. The first call allocates. */
void stack_take(struct probe_stack *stack_out);

bool process_is_traced(void);

/* Zeroed memory that costs nothing until it is used; NULL on failure. */
void *memory_reserve(size_t size_bytes);
