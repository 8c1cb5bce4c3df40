/* Samples the events that the user chose, and writes them to the totals by stack. */
#pragma once

#include "record/events/trial.h"
#include "record/perf/stacks.h"

struct sampled_source {
	const struct event *event;
	size_t position; /* among the sources of perf_event */
	bool is_scaled;
	/* As last read: what it counted, for how long, and for how long it should have. */
	uint64_t count, running_ns, wanted_ns;
	double estimate, written;
};

struct held_total {
	struct total_row row;
	size_t source;
};

/* Starts zeroed, and then does nothing. */
struct event_sampling {
	struct run *run;
	struct perf_events *events;
	struct perf_stacks *stacks;
	VEC(struct sampled_source) sources;
	VEC(struct held_total) held; /* until it is known how to scale them */
	char missing[4096];
	struct obstacle obstacle; /* of those, until they have their note */
	struct err *warning;	  /* about the first event that cannot be had */
};

/* Adds sources for the list to `events`, and a note for each event that cannot be had. */
MUST_USE struct err *event_sampling_init(struct event_sampling *sampling, struct run *run,
					 struct perf_events *events, struct perf_stacks *stacks,
					 const struct event_list *list, unsigned frequency_hz);

/* Events that are given up for one reason share a note, which event_sampling_explain() writes. */
void event_sampling_forgo(struct event_sampling *sampling, struct writer *writer,
			  const struct event *event, struct obstacle obstacle);
void event_sampling_explain(struct event_sampling *sampling, struct writer *writer);

void event_sampling_take(struct event_sampling *sampling, struct process *process,
			 const struct perf_sample *sample);

/* Writes what is held. Call it before each writer_flush(). */
void event_sampling_flush(struct event_sampling *sampling);

/* Gives `process` the events that were counted, but that no sample stands for. */
void event_sampling_reconcile(struct event_sampling *sampling, struct process *process,
			      int64_t time_ns);

void event_sampling_deinit(struct event_sampling *sampling);
