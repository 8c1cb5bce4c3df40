/* Collectives, the making and freeing of teams, and one-sided and file access. */
#pragma once

#include "agent/mpi/call.h"

/* Adds the operations of a call that succeeded. Reads only the arguments that count on this rank.
 */
void collective_describe(struct call *call);
