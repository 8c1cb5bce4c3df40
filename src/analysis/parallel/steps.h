/* The steps of job_make(), in order. For this folder alone. */
#pragma once

#include "analysis/parallel/job.h"
#include "analysis/resources.h"
#include "model/matching.h"

/* Lists the ranks with their facts. */
MUST_USE struct err *roster_make(struct mpi_job *job);

struct rank_list {
	int32_t *items; /* a vector, ascending */
	size_t count, capacity;
};

/* "0-3, 8", cut short after a few pieces; NULL if memory ran out. */
const char *rank_list_text(struct arena *arena, const struct rank_list *list);

/* A call of MPI_Probe, which waits for a message but is no operation. */
struct probe {
	struct interval time;
	uint32_t track, stack;
	int32_t sender;
};

struct probes {
	struct probe *items; /* a vector */
	size_t count, capacity;
};

/* Sums the time, calls and bytes of each rank and call site, and lists the probes. */
MUST_USE struct err *accounts_sum(struct mpi_job *job, struct probes *probes);

/* Groups the ranks that did not end well. */
MUST_USE struct err *problems_list(struct mpi_job *job);

/* Counts messages by their ends and by size. `positions` starts zeroed, and is the caller's. */
MUST_USE struct err *traffic_add_match(struct mpi_job *job, struct map *positions,
				       const struct match *match);
MUST_USE struct err *traffic_add_total(struct mpi_job *job, struct map *positions,
				       const struct total_row *total);

/* Matches the operations, and sums the traffic and the waiting. Keeps the longest stoppages. */
MUST_USE struct err *holdups_find(struct mpi_job *job, struct probes *probes,
				  struct stoppages *stoppages);

/* What each thread that calls MPI did while it was not waiting for another rank, by time. */
struct doing {
	int64_t end_ns;
	uint32_t length_ns;
	uint32_t stack : 31, lacks_core : 1;
};

struct doings {
	struct doing *items; /* a vector */
	size_t count, capacity;
};

/* Of one thread that calls MPI. */
struct history {
	struct doings doings;
	VEC(uint32_t) stoppages; /* their positions, by time */
	VEC(int64_t) ends_ns;	 /* theirs, close together for searching */
	VEC(int64_t) waited_ns;	 /* in the stoppages before each, and in all */
	VEC(double) factors;	 /* for causes.c */
	int64_t joined_ns, joined_before_ns;
	size_t last_found; /* where the next search of `ends_ns` starts */
};

struct histories {
	VEC(struct history) list;
	VEC(uint32_t) of_track; /* 1 + a position in `list`, for every track of such a thread */
};

/* Sorts the stoppages by their end. Call histories_deinit() even if it fails. */
MUST_USE struct err *histories_make(const struct mpi_job *job, struct stoppages *stoppages,
				    struct histories *histories);
void histories_deinit(struct histories *histories);

static inline struct history *history_of(const struct histories *histories, int64_t track)
{
	uint32_t position = histories->of_track.items[track];
	return position ? &histories->list.items[position - 1] : NULL;
}

/* How many of a thread's stoppages end by this time. */
size_t history_stoppages_by(struct history *history, int64_t time_ns);

/* Waiting that goes back to one late call, with what the two sides did before it. */
struct charge {
	enum lateness kind;
	int32_t rank; /* NO_RANK for the sum of many small ones */
	uint32_t late_stack, stack;
	double cost_ns, coreless_ns;
	struct interval longest;
	struct map late, waiting; /* time by stack, each stoppage weighted by its cost */
};

struct charges {
	struct charge *items; /* a vector */
	size_t count, capacity;
};

/* Follows each stoppage back to the rank that was late by its own doing. */
MUST_USE struct err *causes_trace(struct mpi_job *job, struct stoppages *stoppages,
				  struct charges *charges);
void charges_deinit(struct charges *charges);

/* Names the code behind the charges. */
MUST_USE struct err *delays_name(struct mpi_job *job, const struct charges *charges);

/* The same as far as samples alone tell: what the busiest rank does more than the others. */
MUST_USE struct err *delays_estimate(struct mpi_job *job);

/* Divides each rank's time, and works out the efficiencies. */
void accounts_close(struct mpi_job *job, const struct resources *resources);

/* Fills in the verdict and the sections. */
MUST_USE struct err *sections_make(struct mpi_job *job, const struct summary *summary,
				   const struct resources *resources);

static inline int64_t job_selected_ns(const struct mpi_job *job, int64_t start_ns, int64_t end_ns)
{
	const struct intervals *window = &job->model->window;
	if (window->count != 1)
		return start_ns < end_ns ? intervals_overlap_ns(window, start_ns, end_ns) : 0;
	return MAX(MIN(end_ns, window->items->end_ns) - MAX(start_ns, window->items->start_ns), 0);
}

static inline bool job_selects_time(const struct mpi_job *job, int64_t time_ns)
{
	return !job->model->is_narrowed_in_time || intervals_contain(&job->model->window, time_ns);
}
