/* OpenMP's and OpenACC's constructs and NCCL's calls, summed by their place in the source. */
#pragma once

#include "analysis/parallel/spread.h"
#include "analysis/stacks.h"

/* Times are sums over the selected processes. In each they are wall time, or a mean over threads.
 */
struct region_times {
	int64_t count, time_ns;
	int64_t thread_ns; /* summed over threads instead; 0 unless it has a team */
	int64_t outer_ns;  /* in teams of several threads that are inside no other */
	int64_t imbalance_ns, closing_ns, lock_ns, overhead_ns; /* see format/region_keys.h */
	int64_t bytes;
};

struct region_row {
	const char *runtime, *name;
	struct place place;
	struct region_times times;
	int64_t device_ns;	 /* of the kernels and copies that it queued */
	int64_t copied_bytes;	 /* by those copies */
	int64_t ranks;		 /* of its largest NCCL communicator */
	struct spread spread;	 /* of its time over a job's ranks */
	struct interval longest; /* about when its greatest single sum was spent */
};

struct region_rows {
	struct region_row *items; /* a vector, by time */
	size_t count, capacity;
};

/* One process's outermost parallel regions, of several threads. `alive_ns` less `times.outer_ns` is
 * its serial time. */
struct team_use {
	int64_t process; /* → PROCESSES */
	int64_t alive_ns;
	int64_t tid; /* the thread that opened most of them */
	struct region_times times;
};

struct regions {
	struct region_rows rows, collectives;
	VEC(struct team_use) teams; /* only of processes that had a team of several threads */
	struct team_use all;	    /* their sum */
	double overlap;		    /* how many of them ran at once, on average; at least 1 */
	bool has_teams;
	bool were_missed; /* the program has OpenMP regions, and the recording none */
};

/* Call regions_deinit() even if it fails. */
MUST_USE struct err *regions_make(struct model *model, const struct stack_traits *traits,
				  struct regions *regions);
void regions_deinit(struct regions *regions);

/* The mean size of a team, by time; 0 without one. */
static inline double region_threads(const struct region_times *times)
{
	return times->time_ns > 0 ? (double)times->thread_ns / (double)times->time_ns : 0;
}

static inline int64_t team_serial_ns(const struct team_use *use)
{
	return MAX(use->alive_ns - use->times.outer_ns, 0);
}

/* The mean time in which a thread worked in a region. */
static inline int64_t team_work_ns(const struct team_use *use)
{
	const struct region_times *times = &use->times;
	return MAX(times->outer_ns - times->imbalance_ns - times->lock_ns - times->overhead_ns, 0);
}

/* What a sum over processes comes to in the run's wall time. */
static inline int64_t regions_wall_ns(const struct regions *regions, int64_t sum_ns)
{
	return (int64_t)((double)sum_ns / regions->overlap);
}
