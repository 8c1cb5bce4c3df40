/*
 * What perf's samples mean, in either of its formats. The first clock among the events gives CPU
 * time. Other events become totals: cycles are not seconds. Start with the first two fields.
 */
#pragma once

#include "convert/import.h"

enum { PROFILE_MAX_EVENTS = 1024, PROFILE_MAX_NAME_BYTES = 200 };

struct profile_event {
	const char *name;
	bool is_cpu_time;
	int64_t sum;
};

struct profile {
	struct import *import;
	struct writer *writer; /* the one that tracks and stacks are of */
	VEC(struct profile_event) events;
	bool has_cpu_time, has_times, has_idle_time;
	int64_t start_ns, end_ns;
	int64_t lost;
};

struct profile_sample {
	size_t event;
	int64_t time_ns; /* 0 if unknown */
	int64_t process, tid, stack;
	int64_t period;
};

/*
 * Finds or adds an event. `is_clock` says that its periods are nanoseconds, and `is_timed` that its
 * samples have times.
 */
MUST_USE struct err *profile_event(struct profile *profile, const char *name, bool is_clock,
				   bool is_timed, size_t *event_out);

/* Makes the run last at least to this time. */
void profile_cover(struct profile *profile, int64_t time_ns);

MUST_USE struct err *profile_add(struct profile *profile, const struct profile_sample *sample);

/* The number that stands for a thread of perf's, where 0 is the idle one and -1 unknown. */
int64_t profile_tid(int64_t tid);

/* Writes the run's facts, losses and notes. */
void profile_finish(struct profile *profile);

void profile_deinit(struct profile *profile);
