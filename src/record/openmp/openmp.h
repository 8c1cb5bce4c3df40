/* Turns the agent's messages about OpenMP and OpenACC into the rows of format/region_keys.h. */
#pragma once

#include "record/runtime.h"

extern const struct runtime openmp_runtime;
