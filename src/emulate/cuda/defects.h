/* Tells the journal of faults, each once, and counts their repeats. */
#pragma once

#include "emulate/exec/launch.h"

/* Thread-safe. Returns whether the kernel should go on. */
bool defects_on_fault(struct launch *launch, const struct fault *fault);

/* One of the calling thread of the host, about the allocation nearest to `address` if that is set.
 */
void defects_add_on_host(const char *kind, const char *verb, uint64_t address, uint64_t bytes,
			 const char *detail);

/* Explains the crash of a host that touches the GPU's memory. */
void defects_watch_host(void);

/* How many different ones there have been. */
size_t defects_count(void);

void defects_find_leaks(void);
void defects_write_repeats(void);
