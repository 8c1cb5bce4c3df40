/* The kernel's tracing file system, which numbers tracepoints and defines uprobes. */
#pragma once

#include "base/macros.h"

/* Its root, as a descriptor for openat(); -1 without the privilege. Mounts nothing for others. */
int tracefs_open(void);

/* The id of a tracepoint; 0 if there is none. */
uint64_t tracefs_event_id(int root, const char *group, const char *name);
