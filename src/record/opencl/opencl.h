/* Turns the agent's messages about OpenCL into calls, work on devices, and their links. */
#pragma once

#include "record/runtime.h"

extern const struct runtime opencl_runtime;
