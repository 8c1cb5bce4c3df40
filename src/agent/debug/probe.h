/* The parts of the library that watches MPI and kernel launches for the debugger. */
#pragma once

#include <link.h>

#include "agent/debug/stack.h"

extern struct probe warpline_probe;

/* Each is called once, when its library has been loaded. Its constructors may not have run. */
void messages_watch(const struct dl_phdr_info *mpi);
void launches_watch(const struct dl_phdr_info *driver);

/* The address of what a library exports, or NULL. */
void *probe_export(const struct dl_phdr_info *library, const char *name);
