/* Counts events without sampling them, and makes up for the time in which they had no counter. */
#pragma once

#include "record/attach.h"
#include "record/events/trial.h"

/* Sums readings. A zeroed struct has seen none. */
struct count_sum {
	double scaled;	       /* of the readings that ran at all */
	uint64_t count;	       /* as it was read */
	double wanted_ns;      /* all the time in which it should have counted */
	double represented_ns; /* the part of that in readings that ran */
	double running_ns;
};

void count_sum_add(struct count_sum *sum, uint64_t count, uint64_t wanted_ns, uint64_t running_ns);

struct count {
	double value;	  /* in the event's unit */
	uint64_t raw;	  /* neither scaled nor converted */
	double coverage;  /* the share of the time in which it had a counter, up to 1 */
	bool is_estimate; /* so `value` is scaled up */
	bool lost_kernel;
	bool is_from_usage;	  /* wait4 gave it, rather than perf_event */
	struct obstacle obstacle; /* if it has a reason, the rest means nothing */
};

struct count count_sum_finish(const struct count_sum *sum, double scale);

struct counter_file {
	int fd;
	int clock_fd; /* if not -1, tells for how long the thread ran on this file's CPU */
	size_t event;
	struct perf_reading before, clock_before;
};

struct counter_part {
	size_t event, leader; /* the second is a position among the parts */
	const struct pmu *pmu;
	struct perf_event_attr attr;
};

/* Starts zeroed. */
struct counting {
	const struct event_list *events;
	VEC(struct count) counts; /* by event */
	VEC(struct counter_part) parts;
	VEC(struct counter_file) files;
	bool is_system;
};

/*
 * Counts the target from now on or, if that is empty, the caller's next child from its `exec` on.
 * An event that cannot be had is no failure: its count has an obstacle.
 */
MUST_USE struct err *counting_open(struct counting *counting, const struct event_list *events,
				   const struct attach_target *target);

/* Forgets what was counted so far. */
void counting_restart(struct counting *counting);

/* Fills in `counts`. */
void counting_read(struct counting *counting);

void counting_deinit(struct counting *counting);
