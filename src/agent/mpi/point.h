/* Point-to-point calls, and those that start and end requests of any kind. */
#pragma once

#include "agent/mpi/call.h"

/* Adds the operations of a call that succeeded. */
void point_describe(struct call *call);

/*
 * For a send, receive, wait or test that failed. A message that was too long for its buffer was
 * still received, and keeps its place in the order. Other requests that were freed are forgotten.
 */
void point_fail(struct call *call, int result);
