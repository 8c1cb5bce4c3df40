/*
 * Traces functions with the kernel's uprobes, which needs root. They are defined through tracefs:
 * those that perf_event defines itself make the `fork` of a process that inherits them fail.
 */
#pragma once

#include "record/perf/stacks.h"
#include "record/trace/calls.h"

/* Starts zeroed, and then does nothing. */
struct uprobes {
	struct traced_calls calls;
	bool is_open;
	int root_fd;		  /* of tracefs */
	int keepers[PROBE_KINDS]; /* -1, or events that hold the probes in place */
	char group[48];
};

/* Whether this user can have them. */
bool uprobes_are_available(void);

/* Defines the probes of the run's plan, adds them to the sources, and measures what one costs. */
MUST_USE struct err *uprobes_open(struct uprobes *uprobes, struct run *run,
				  struct perf_events *events);

void uprobes_take(struct uprobes *uprobes, struct process *process,
		  const struct perf_sample *sample);

/* Removes the definitions. Call it after perf_events_close(). */
void uprobes_close(struct uprobes *uprobes);

/* The error for a plan with probes, if they cannot be had because of `reason`. */
MUST_USE struct err *uprobes_refusal(const struct trace_plan *plan, const char *reason);
