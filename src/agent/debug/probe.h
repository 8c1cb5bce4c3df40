/* The parts of the library that watches MPI and kernel launches for the debugger. */
#pragma once

#include <link.h>

#include "agent/debug/stack.h"

extern struct probe warpline_probe;

/* Each is called once, when its library has been loaded. Its constructors may not have run. */
void messages_watch(const struct dl_phdr_info *mpi);
void launches_watch(const struct dl_phdr_info *driver);

/* Stopping in the debugger before MPI ends the job. Arm them once MPI is initialised. */
void alarms_prepare(const struct dl_phdr_info *mpi);
void alarms_arm(int ranks);
void alarms_raise(enum probe_alarm alarm, int code);

/* The address of what a library exports, or NULL. */
void *probe_export(const struct dl_phdr_info *library, const char *name);
