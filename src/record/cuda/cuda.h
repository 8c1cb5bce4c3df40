/* Turns the CUDA agent's messages into rows. Needs no CUDA headers. */
#pragma once

#include "record/runtime.h"

extern const struct runtime cuda_runtime;
