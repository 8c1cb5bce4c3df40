/* Exact counts for each instruction, from code that CUPTI patches. For one thread at a time. */
#pragma once

#include "agent/cuda/collect/profiler.h"

enum { COUNTS_MAX = PLAN_MAX_METRICS + 16 };

struct count {
	uint64_t id;	     /* CUPTI's */
	uint32_t cost;	     /* the key of its name, if it is kept for each instruction */
	const char *counter; /* its name, if it is kept for the whole launch */
	uint64_t total;	     /* of the last launch */
};

/* A zeroed struct is empty. */
struct counts {
	struct count items[COUNTS_MAX];
	size_t count;
	bool has_any; /* the last launch gave counts */
};

/*
 * Once for a device, and for good: CUPTI 13.0 refuses a second configuration. Takes those names out
 * of `plan` that are sums of such counts.
 */
CUptiResult counts_configure(struct counts *counts, CUdevice device, const char *chip,
			     struct plan *plan);

CUptiResult counts_begin(struct counts *counts, CUcontext context);

/* Sends the costs of what ran since, and sets the totals, if they are wanted. */
CUptiResult counts_end(struct counts *counts, CUcontext context, bool is_wanted);
