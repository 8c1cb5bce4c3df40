/*
 * The records of a perf.data file, unpacked and in order of time. perf writes one CPU's buffer
 * after another, and marks the end of each round. Memory is flat: a long round is sorted on disk.
 */
#pragma once

#include "convert/import.h"
#include "convert/perf/header.h"

struct records {
	/* The caller's. `record` starts after its head, and lasts for the call. */
	struct import *import;
	struct header *header; /* empty at first */
	struct err *(*take)(void *context, const struct perf_event_header *head,
			    struct cursor record);
	void *context;

	int64_t first_ns;  /* the earliest time so far; 0 if there is none */
	const char *fault; /* NULL, or why the records end early */
	bool has_hardware_trace;
};

MUST_USE struct err *records_read(struct records *records);
