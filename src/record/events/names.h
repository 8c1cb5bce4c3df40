/* Events as users name them, in perf's syntax or with libpfm4's names, and what they stand for. */
#pragma once

#include "record/events/pmu.h"

enum { EVENTS_MAX = 128, EVENT_MAX_NAME_BYTES = 512, EVENT_ANY_PRECISION = -1 };

/* One event is counted in parts on a hybrid CPU, or by a unit that exists several times. */
struct event_part {
	uint32_t type;
	uint64_t configs[3];
	const struct pmu *pmu; /* NULL if the kernel chooses */
};

struct event {
	const char *name; /* as typed, unless a term gave it another */
	const struct event_part *parts;
	size_t part_count;
	unsigned group; /* events that share one above 0 are counted at the same times */

	bool has_modes; /* the user chose among the next three */
	bool in_user, in_kernel, in_hypervisor;
	bool in_guest, in_host, excludes_idle, is_pinned;
	int precision;		    /* as perf_event's precise_ip, or EVENT_ANY_PRECISION */
	uint64_t period, frequency; /* of its samples; 0 unless a term gave it */

	double scale; /* from counts to the unit; 1 if there is none */
	const char *unit;
	bool is_tracepoint_denied; /* it looks like a tracepoint, and this user cannot look it up */
};

/* Starts zeroed, or with `pmu_folder` set to another than PMU_FOLDER. */
struct event_list {
	struct event *items; /* a vector */
	size_t count, capacity;
	const char *pmu_folder;
	struct pmus pmus;
	bool has_pmus;
	unsigned last_group;
};

/* Loads `pmus` if that has not been done. */
MUST_USE struct err *event_list_prepare(struct event_list *list);

/* Adds those of "a,b:u,{c,d}" that are not in it yet. Errors are ERR_USAGE, with nearest names. */
MUST_USE struct err *event_list_add(struct event_list *list, const char *text);

void event_list_deinit(struct event_list *list);

/* Calls `take` for each name that is known here. `kind` says whose name it is. */
MUST_USE struct err *
event_list_names(struct event_list *list,
		 void (*take)(void *context, const char *name, const char *kind), void *context);

static inline bool event_is_software(const struct event *event, uint64_t config)
{
	return event->parts->type == PERF_TYPE_SOFTWARE && event->parts->configs[0] == config;
}

static inline bool event_is_time(const struct event *event)
{
	return event_is_software(event, PERF_COUNT_SW_CPU_CLOCK) ||
	       event_is_software(event, PERF_COUNT_SW_TASK_CLOCK);
}

/* Whether it takes one of the hardware's counters. */
static inline bool event_is_hardware(const struct event *event)
{
	return event->parts->type != PERF_TYPE_SOFTWARE &&
	       event->parts->type != PERF_TYPE_TRACEPOINT;
}
