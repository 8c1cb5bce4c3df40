/* The recorder's side of the agent's MPI part. format/mpi_keys.h says what it writes. */
#pragma once

#include "record/runtime.h"

extern const struct runtime mpi_runtime;
