/* Turns perf_event's records, in order of time, into processes, stacks and weighed samples. */
#pragma once

#include "record/perf/stacks.h"

struct perf_decoder;

struct perf_readers {
	struct perf_stacks *stacks;
	/* Gets the samples of the rings of events and calls. */
	void (*take)(void *context, struct process *process, const struct perf_sample *sample);
	void *context;
};

MUST_USE struct err *perf_decoder_new(struct run *run, const struct perf_events *events,
				      const struct perf_readers *readers,
				      struct perf_decoder **decoder_out);

/* Learns from /proc about a process that ran before the events did. NULL if memory ran out. */
struct process *perf_decoder_adopt(struct perf_decoder *decoder, int pid, int64_t time_ns);

/* `record` starts with its header. */
void perf_decoder_take(struct perf_decoder *decoder, const struct perf_ring *ring,
		       struct cursor record);

/* The ring was full after the last record taken from it, so later ones may be missing. */
void perf_decoder_overflow(struct perf_decoder *decoder, const struct perf_ring *ring);

/* All records before the horizon have been taken. May switch samples off or on: see muting.h. */
void perf_decoder_end_round(struct perf_decoder *decoder, int64_t horizon_ns);

/* Writes the time of threads that have been in the kernel for long, and the losses so far. */
void perf_decoder_flush(struct perf_decoder *decoder, int64_t horizon_ns);

/* Accounts for the threads that still run, and frees the decoder. Accepts NULL. */
void perf_decoder_finish(struct perf_decoder *decoder, int64_t horizon_ns);
