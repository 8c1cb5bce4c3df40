/*
 * Opens perf_event for the next program that this thread starts: the events are made on the caller,
 * switched off, and come on in its child at `exec`. Inherited events need rings for each CPU.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/vec.h"
#include "unwind/unwind.h"

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size_bytes; /* of `data`, a power of two */
};

/*
 * Each CPU has a ring of samples with stacks, and a small ring that tracks processes, mappings and
 * context switches. Apart, a flood of samples can never cost a mapping.
 */
enum { PERF_RING_SAMPLES, PERF_RING_TRACKING, PERF_RINGS_PER_CPU };

struct perf_events {
	VEC(struct perf_ring) rings; /* PERF_RINGS_PER_CPU for each CPU that is online */
	bool uses_cycles;	     /* else the software clock */
	bool sees_kernel;
	bool counts_losses; /* read() on a ring gives its count of lost records */
	int64_t period_ns;
	/* The software clock's period. With cycles it ticks in the tracking ring, or is 0. */
	int64_t tick_ns;
	uint32_t stack_bytes;
};

enum perf_clock { PERF_CLOCK_BEST, PERF_CLOCK_CYCLES, PERF_CLOCK_SOFTWARE };

/* The message of an error says why perf_event cannot be used. */
MUST_USE struct err *perf_events_open(enum perf_clock clock, unsigned frequency_hz,
				      struct perf_events *events_out);
void perf_events_close(struct perf_events *events);

/* What would make perf_event usable, given why it is not. */
const char *perf_events_remedy(const struct err *refusal);

/* Reads the registers of a sample. */
void perf_events_take_registers(struct cursor *sample, struct unwind_registers *registers_out);
