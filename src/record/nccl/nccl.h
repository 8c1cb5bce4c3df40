/* Turns the agent's messages about NCCL into calls. */
#pragma once

#include "record/runtime.h"

extern const struct runtime nccl_runtime;
