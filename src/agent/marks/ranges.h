/*
 * The program's named ranges, whichever interface it uses. Every message carries its texts, so a
 * forked child has nothing to tell the recorder again. Names may be NULL.
 */
#pragma once

#include "format/cuda_messages.h"

/* Call it first. False if no recorder listens. */
bool ranges_start(void);

/* One name is one domain, whichever library asks. Past the limit, it is the default one: 0. */
uint32_t ranges_domain(const char *name);

/* These give the depth of the range in its thread and domain; -1 if none was open. */
int ranges_push(uintptr_t domain, const char *name);
int ranges_pop(uintptr_t domain);

void ranges_send(enum cuda_range_action action, uintptr_t domain, uint64_t id, const char *name);
