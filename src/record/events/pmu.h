/* The sources of events that the kernel describes in sysfs, and the syntax of their terms. */
#pragma once

#include "base/arena.h"
#include "record/perf/events.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

struct pmu {
	const char *name, *folder;
	uint32_t type;
	const struct perf_cpus *cpus; /* NULL if it counts on all */
	bool is_core;
	bool is_shared; /* it belongs to a socket or device, and cannot follow a thread */
};

struct pmus {
	struct arena arena;
	VEC(struct pmu) all; /* by name */
	size_t core_count;   /* above 1 on a hybrid CPU; 0 without hardware counters */
};

/* `pmus` starts zeroed. A missing folder gives none. */
MUST_USE struct err *pmus_load(const char *folder, struct pmus *pmus);
void pmus_deinit(struct pmus *pmus);

/* The first line of a file in its folder, such as "caps", "slots". False if there is none. */
bool pmu_read(const struct pmu *pmu, const char *subfolder, const char *name, size_t size_bytes,
	      char *line_out);

bool pmu_has_event(const struct pmu *pmu, const char *name);

/* Calls `take` with the name of each file in a subfolder, "events" or "format". */
void pmu_list(const struct pmu *pmu, const char *subfolder,
	      void (*take)(void *context, const char *name), void *context);

/* What the terms of an event come to. */
struct pmu_code {
	uint64_t configs[3];
	double scale; /* 0 unless the kernel gives one */
	char unit[16];
};

/* Applies a field such as "umask=0x1e" or "inv", or the name of one of the PMU's events. */
MUST_USE struct err *pmu_apply(const struct pmu *pmu, const char *term, struct pmu_code *code);
