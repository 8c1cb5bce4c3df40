/* The top-down split: what became of the slots in which a core could have started an operation. */
#pragma once

#include "record/events/counting.h"

enum topdown_share {
	TOPDOWN_RETIRING,
	TOPDOWN_BAD_SPECULATION,
	TOPDOWN_FRONTEND,
	TOPDOWN_BACKEND,
	TOPDOWN_OTHER_THREAD, /* AMD: given to the core's other thread */
	/* Parts of the first four, in their order, where Intel's cores count them. */
	TOPDOWN_HEAVY_OPERATIONS,
	TOPDOWN_BRANCH_MISPREDICTS,
	TOPDOWN_FETCH_LATENCY,
	TOPDOWN_MEMORY,
	TOPDOWN_SHARES
};

enum topdown_method {
	TOPDOWN_INTEL_SHARES, /* Ice Lake and later, and Atom: an event for each share */
	TOPDOWN_INTEL_SLOTS,  /* Sandy Bridge to Cascade Lake */
	TOPDOWN_AMD,	      /* Zen 4 and Zen 5 */
	TOPDOWN_ARM,	      /* cores that count stalled slots */
};

/* What sysfs does not say about the CPU. Unknown fields are 0. */
struct topdown_cpu {
	unsigned amd_family, amd_model;
	uint64_t arm_midr;
};

struct topdown_cpu topdown_this_cpu(void);

/* For one kind of core. */
struct topdown_plan {
	const struct pmu *pmu;
	enum topdown_method method;
	size_t first_event, event_count; /* in the list; without Intel's "slots" */
	unsigned width;			 /* slots in a cycle */
	bool counts_a_slot_too_many;	 /* in each cycle: Neoverse N2 before r0p3 */
};

struct topdown_plans {
	struct topdown_plan *items; /* a vector */
	size_t count, capacity;
};

/* Adds the events that are needed to the list, and a plan for each kind of core that has them. */
MUST_USE struct err *topdown_plan(struct event_list *list, struct topdown_cpu cpu,
				  struct topdown_plans *plans);

struct topdown {
	double shares[TOPDOWN_SHARES]; /* from 0 to 1; NAN where the core cannot tell */
	bool is_estimate;
	struct obstacle obstacle;
};

/* `counts` is by event of the list. */
struct topdown topdown_split(const struct topdown_plan *plan, const struct count *counts);

/* Why topdown_plan() made no plan. */
struct obstacle topdown_obstacle(const struct pmus *pmus);
