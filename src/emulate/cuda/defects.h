/* Tells the journal of faults, each once, and counts their repeats. */
#pragma once

#include "emulate/check/jobs.h"

/* Thread-safe. Returns whether the kernel should go on. */
bool defects_on_fault(struct launch *launch, const struct fault *fault);

/* One of the calling thread of the host, about the allocation nearest to `address` if that is set.
 */
void defects_add_on_host(const char *kind, const char *verb, uint64_t address, uint64_t bytes,
			 const char *detail);

/* The same, for the call that had this stack. */
void defects_add_at(uint32_t stack, const char *kind, const char *verb, uint64_t address,
		    uint64_t bytes, const char *detail);

/* How many different ones there have been. */
size_t defects_count(void);

/* As the `report` of struct jobs. */
void defects_add_overlap(const struct allocation *allocation, uint64_t address, struct deed later,
			 struct deed earlier);

/* The host has touched memory before it waited for a job that uses it. */
void defects_add_early_touch(uint32_t stack, const struct allocation *allocation, uint64_t address,
			     struct deed earlier, bool is_written);

/* Explains the crash of a host that touches the GPU's memory, unless the program takes the signal.
 */
void defects_watch_host(void);
bool defects_are_watching_host(void);

void defects_find_leaks(bool only_labelled);
void defects_write_repeats(void);
