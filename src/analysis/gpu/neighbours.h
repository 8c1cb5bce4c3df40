/* Finds a thread's accesses to neighbouring addresses, which one vector access could replace. */
#pragma once

#include "analysis/gpu/code.h"

/* Sets each instruction's `vector_bits`. */
void neighbours_find(struct gpu_code *code);
