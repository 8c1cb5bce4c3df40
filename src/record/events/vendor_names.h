/* The vendors' names for the events of each CPU model, from libpfm4. For one thread at a time. */
#pragma once

#include "base/macros.h"

struct vendor_event {
	uint32_t type;
	uint64_t configs[3];
	bool excludes_user, excludes_kernel;
	unsigned precision;
};

/* NULL on success, "" if there is no such event here, else what is wrong with the rest. */
const char *vendor_names_encode(const char *text, struct vendor_event *event_out);

/* Calls `take` for each event of this machine's CPU. The texts last for good. */
void vendor_names_list(void (*take)(void *context, const char *name), void *context);
