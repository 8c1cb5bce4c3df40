/* How one problem's time changes with the number of workers, in all and for each function. */
#pragma once

#include "analysis/summary.h"

enum { SCALING_MAX_RUNS = 32 };

struct scaling_run {
	const char *path;
	int64_t ranks;	 /* 0 unless it is an MPI job */
	int64_t workers; /* busy threads, of all ranks */
	int64_t wall_ns;
	double speed_up, efficiency; /* against the first run */
	double load_balance, communication_efficiency;
	bool is_complete;
	size_t column; /* in each function's `time_ns` */
};

struct scaling_function {
	const char *name;
	int64_t time_ns[SCALING_MAX_RUNS]; /* its own, on the worker with most; see `column` */
	int64_t lost_ns; /* in the last run, beyond perfect scaling from the first */
	/* The workers of the run after which it gains less than half of what it should; or 0. */
	int64_t stops_at;
};

/* A zeroed struct has no runs. */
struct scaling {
	VEC(struct scaling_run) runs;		/* by workers, once finished */
	VEC(struct scaling_function) functions; /* by lost time, once finished */
	struct pool names;
	struct arena arena;
};

/* Keeps nothing of the summary. At most SCALING_MAX_RUNS times. */
MUST_USE struct err *scaling_add(struct scaling *scaling, const struct summary *summary);

/* Fails unless the runs differ in their workers. */
MUST_USE struct err *scaling_finish(struct scaling *scaling);
void scaling_deinit(struct scaling *scaling);
