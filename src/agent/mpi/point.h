/* Point-to-point calls, and those that start and end requests of any kind. */
#pragma once

#include "agent/mpi/call.h"

/* Adds the operations of a call that succeeded. */
void point_describe(struct call *call);

/* Forgets the requests that a wait or test has freed although it failed. */
void point_fail(struct call *call);
