/* Feeds the records of all rings to the decoder, merged by time. */
#pragma once

#include "record/perf/decoder.h"

/*
 * Takes every record stamped before `horizon_ns`, which must be a time in the past. A record that
 * a later one depends on, such as a mapping, is in its ring before that later one is stamped, so
 * none can be overtaken.
 */
MUST_USE struct err *perf_drain(const struct perf_events *events, struct perf_decoder *decoder,
				int64_t horizon_ns);

/* How long the rings can be left alone while every CPU is busy. */
int perf_drain_interval_ms(const struct perf_events *events);
