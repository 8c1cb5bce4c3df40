/* Adds up OpenMP's totals in memory, so that a million tiny regions make few rows. */
#pragma once

#include "format/openmp_messages.h"
#include "record/runtime.h"

enum sum {
	SUM_COUNT,
	SUM_NS,
	SUM_THREAD_NS,
	SUM_OUTER_NS,
	SUM_BYTES,
	/* These are divided by the number of threads when they are written. */
	SUM_IMBALANCE_NS,
	SUM_CLOSING_NS,
	SUM_LOCK_NS,
	SUM_OVERHEAD_NS,
	SUM_KINDS
};

/* A construct as one thread met it. Has no padding. */
struct site {
	int64_t stack; /* as the agent took it, or 0 */
	uint64_t code; /* an address to put on top of that, or 0 */
	int32_t tid;
	uint32_t threads;
	uint64_t construct;
};

struct site_sums {
	struct site site;
	int64_t first_ns, last_ns; /* of the additions; 0 without any */
	int64_t values[SUM_KINDS];
};

/* A zeroed struct, with `run` and `guest` set, is empty. */
struct region_sums {
	struct run *run;
	struct guest *guest;
	struct map positions; /* by a hash of the site */
	VEC(struct site_sums) sites;
};

/* With `stands_alone`, the values get rows of their own at once. */
void region_sums_add(struct region_sums *sums, const struct site *site, int64_t time_ns,
		     const int64_t values[SUM_KINDS], bool stands_alone);

/* Writes them all. */
void region_sums_flush(struct region_sums *sums);
void region_sums_deinit(struct region_sums *sums);

const char *construct_name(enum construct construct);
const char *construct_runtime(enum construct construct);
