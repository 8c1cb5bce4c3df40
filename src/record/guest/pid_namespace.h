/* Processes in a container number themselves differently from the recorder and perf_event. */
#pragma once

#include "base/macros.h"

/* The inode of the caller's PID namespace; 0 if unknown. */
uint64_t pid_namespace_own(void);

/* Finds a living process by its number in its own namespace. Goes through all of /proc. */
bool pid_namespace_find(uint64_t inode, int inner_pid, int *pid_out, int *parent_pid_out);
