/*
 * The debugger's half inside the emulator. Without a debugger each of these returns at once. All
 * are called under the emulator's lock.
 */
#pragma once

#include "emulate/exec/launch.h"

/* Connects if the environment says so. It wraps the machine's observer, so set that first. */
void probe_start(struct machine *machine);

bool probe_is_on(void);

void probe_fatbin_registered(const void *fatbin);
void probe_modules_loaded(struct ptx_module *const *modules, size_t count);
void probe_launch_begins(struct launch *launch);
void probe_launch_ends(void);

/* After a new defect of the calling thread has gone to the journal. */
void probe_host_faults(void);
