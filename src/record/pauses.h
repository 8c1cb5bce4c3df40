/*
 * The stretches in which nothing is measured: before --delay is over, and while the programs ask
 * for it. They become facts, and the run's writer drops the rows that lie wholly in one.
 *
 * Sampling goes on meanwhile, so a resume takes effect at once and costs the program no wait.
 */
#pragma once

#include "format/ring.h"
#include "record/run.h"

struct pause_options {
	int64_t delay_ns;
	int64_t duration_ns; /* from the first moment measured; 0 for no limit */
	bool starts_paused, ignores_program;
};

struct pause_switch {
	int64_t time_ns;
	int pid; /* 0 for the end of the delay */
	enum ring_switch kind;
};

struct pause_stretch {
	int64_t start_ns, end_ns;
};

struct pauses {
	struct run *run;
	struct process *process; /* whose clock the facts name; may be NULL */
	struct pause_options options;
	int64_t known_ns;    /* no switch can take effect before this any more */
	int64_t deadline_ns; /* when the duration is over; INT64_MAX until that is known */
	bool is_delayed, is_held, was_held; /* held by the programs */
	bool is_job;			    /* its ranks' pauses last beyond their ends */
	struct map resumers, pausers;	    /* the pids whose last request was that */
	VEC(struct pause_switch) pending;   /* latest first, once sorted */
	bool is_sorted;
	bool is_past_end; /* what is lost now came after the duration, and is no loss */
	VEC(struct pause_stretch) stretches; /* the last ends at INT64_MAX while it lasts */
};

/* Call it at the run's start. */
void pauses_start(struct pauses *pauses, struct run *run, struct process *process,
		  const struct pause_options *options);

void pauses_request(struct pauses *pauses, int64_t time_ns, int pid, enum ring_switch kind);

/*
 * Moves `known_ns` on to the next switch and returns true, or to the horizon if that comes first.
 * The caller writes what happened up to then, and calls pauses_switch() if there is a switch.
 */
bool pauses_advance(struct pauses *pauses, int64_t horizon_ns);
void pauses_switch(struct pauses *pauses);

/* Whether all that time is known to be paused, or outside the run. False for NULL. */
bool pauses_cover(const struct pauses *pauses, int64_t start_ns, int64_t end_ns);

/* How often measuring has gone on or off up to then, as far as is known. 0 for NULL. */
size_t pauses_edges_before(const struct pauses *pauses, int64_t time_ns);

/* Whether any part of the run so far was left out. */
bool pauses_has_any(const struct pauses *pauses);

/* Ends an open pause, and explains the pauses to the reader. */
void pauses_finish(struct pauses *pauses, int64_t end_ns);

void pauses_deinit(struct pauses *pauses);
