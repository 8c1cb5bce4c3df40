/*
 * Finds races between jobs: launches, copies and fills that no stream, event or wait puts in order.
 * Jobs run one at a time, and each leaves on a page of the shadow which of its bytes it used.
 */
#pragma once

#include "emulate/check/shadow.h"
#include "emulate/exec/launch.h"

/* Queues that share a lane count as one, so a race may be missed but none is made up. */
enum { JOB_LANES = 64, REMEMBERED_JOBS = 4096 };

/* For each lane, the number of its last job that is known to be over. */
struct job_clock {
	uint64_t jobs[JOB_LANES];
};

static inline void job_clock_join(struct job_clock *into, const struct job_clock *from)
{
	for (size_t i = 0; i < JOB_LANES; i++)
		into->jobs[i] = MAX(into->jobs[i], from->jobs[i]);
}

struct job {
	uint64_t number;
	unsigned lane;
	uint32_t stack;	      /* the runtime's number for who queued it */
	const char *verbs[2]; /* unless it is a launch: what it does to its source and its target */

	const struct program *program;
	uint32_t grid[3], block[3];
	struct packing packing;
	bool has_releases, has_strong_sites, uses_host;
};

/* One side of a race. Unless the job is a launch, the actor has only a verb. */
struct deed {
	const struct job *job;
	struct actor actor;
};

/* Zero it, and set the two functions. */
struct jobs {
	void (*report)(const struct allocation *allocation, uint64_t address, struct deed later,
		       struct deed earlier);
	/* The current job uses all of these bytes, which the host can reach. */
	void (*holds)(const struct allocation *allocation, uint64_t start, uint64_t end,
		      bool writes);
	bool may_overlap; /* until it is set, only memory that the host can reach is followed */
	struct job_clock waited, begun; /* by the host; and at all */

	struct job *current;
	const struct job_clock *clock; /* of the current job */
	bool is_alone;		       /* all earlier jobs are over by then */
	uint64_t count;
	struct job recent[REMEMBERED_JOBS];
};

/* Whether launches must note what they do to the allocation. A kernel's own may be gone by its end.
 */
static inline bool jobs_follow(const struct jobs *jobs, const struct allocation *allocation)
{
	return allocation->kind != ALLOCATION_HEAP &&
	       (jobs->may_overlap || allocation_is_on_host(allocation));
}

/* Starts the next job, and adds it to the clock, which must last until it has ended. */
struct job *jobs_begin(struct jobs *jobs, unsigned lane, struct job_clock *clock);

/* The current launch has ended, and has left its accesses in the cells of this era. */
void jobs_note_launch(struct jobs *jobs, struct allocation *allocation, uint64_t era);

/* What a copy or fill is about to write: `period_bytes` of them, again and again. */
struct fresh_bytes {
	const char *bytes;
	uint64_t period_bytes;
};

/* The current job is about to write these bytes, or without `fresh` to read them. */
void jobs_note_transfer(struct jobs *jobs, struct allocation *allocation, uint64_t address,
			uint64_t bytes, const struct fresh_bytes *fresh);

/* The current job frees the allocation. */
void jobs_note_free(struct jobs *jobs, struct allocation *allocation);

/* What the job of this number did at the address. Its `job` is NULL if that is forgotten. */
struct deed jobs_recall(const struct jobs *jobs, uint64_t number,
			const struct allocation *allocation, uint64_t address, bool writes);
