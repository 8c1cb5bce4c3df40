/*
 * Divides the selected wall time among activities. Each instant goes to the first of them that is
 * under way in any thread or stream, so the parts add up to the whole.
 */
#pragma once

#include "analysis/stacks.h"
#include "model/waits.h"

struct critical;
struct work_summer;

enum activity {
	ACTIVITY_KERNELS,
	ACTIVITY_COPIES,
	ACTIVITY_REPLAYS, /* of --gpu=counters: not the program's own time */
	ACTIVITY_DRIVER,  /* CUDA calls and start-up */
	ACTIVITY_COMPUTE,
	ACTIVITY_SYSTEM,
	ACTIVITY_NOT_SAMPLED,
	ACTIVITY_WAITING, /* none of the others; in a recording without samples, unknown */
	/* Only of an MPI job, whose parts are the means of its ranks'. */
	ACTIVITY_MPI,
	ACTIVITY_MPI_WAITING, /* for another rank to arrive */
	ACTIVITY_IO,
	ACTIVITY_START_UP, /* MPI_Init and MPI_Finalize, and before and after the rank's life */
	ACTIVITY_COUNT
};

struct split {
	bool follows_path;
	int64_t wall_ns;
	int64_t parts_ns[ACTIVITY_COUNT];
	int64_t gaps_ns[ACTIVITY_COUNT];    /* of each part: inferred, as its samples overlap */
	int64_t sampled_ns[ACTIVITY_COUNT]; /* the CPU time of all threads */
	struct intervals gpu_idle;	    /* the selected time in which no device works */
	struct intervals idle;		    /* the part of that in which no thread ran either */
	/* Of ACTIVITY_WAITING, what the critical path explains. `idle` then holds only the rest. */
	struct intervals path_waits[WAIT_CAUSES];
	int64_t no_core_ns;
	struct interval gpu_use; /* from the first work on a device to the end of the last */
};

/* If `work` is not NULL, it gets the selected work on devices, which spares a scan. */
MUST_USE struct err *split_make(struct model *model, const struct stack_traits *traits,
				const struct intervals *within, struct work_summer *work,
				struct split *split);

enum activity split_activity_of(const struct stack_traits *stack);

/* Divides the same time again, by what the critical path was doing. */
MUST_USE struct err *split_follow_path(const struct critical *critical, struct split *split);

void split_deinit(struct split *split);

/* The time in `within` during which a thread ran in one of the stacks that `is_chosen` marks. */
MUST_USE struct err *split_cover(struct model *model, const bool *is_chosen,
				 const struct intervals *within, int64_t *covered_ns_out);
