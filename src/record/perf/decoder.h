/* Turns perf_event's records, in order of time, into processes, stacks and weighed samples. */
#pragma once

#include "record/perf/events.h"
#include "record/run.h"

struct perf_decoder;

MUST_USE struct err *perf_decoder_new(struct run *run, const struct perf_events *events,
				      struct perf_decoder **decoder_out);

/* `ring` is a position in the events' rings; `record` starts with its header. */
void perf_decoder_take(struct perf_decoder *decoder, size_t ring, struct cursor record);

/* The ring was full after the last record taken from it, so later ones may be missing. */
void perf_decoder_overflow(struct perf_decoder *decoder, size_t ring);

/* Writes the time of threads that have been in the kernel for long, and the losses so far. */
void perf_decoder_flush(struct perf_decoder *decoder, int64_t horizon_ns);

/* Accounts for the threads that still run, and frees the decoder. Accepts NULL. */
void perf_decoder_finish(struct perf_decoder *decoder, int64_t horizon_ns);
