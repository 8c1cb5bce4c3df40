/*
 * The rings of perf_event, and the events that write to them. Inherited events need rings for each
 * CPU. Every source is opened once for each CPU and each task that is added.
 */
#pragma once

#include <linux/perf_event.h>
#include <sched.h>

#include "base/cursor.h"
#include "base/map.h"
#include "base/vec.h"
#include "unwind/unwind.h"

/* Each CPU has a ring for each role in use. Apart, a flood of samples can never cost a mapping. */
enum perf_role {
	PERF_RING_SAMPLES,
	PERF_RING_TRACKING, /* processes, mappings and context switches */
	PERF_RING_EVENTS,   /* samples of the events that the user chose */
	PERF_RING_CALLS,    /* hits of uprobes */
	PERF_ROLES
};

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size_bytes;   /* of `data`, a power of two */
	size_t record_bytes; /* the most that one record takes */
	enum perf_role role;
	int cpu;
	unsigned cpu_position; /* among those that are online */
};

/* For the CPU_*_S macros, with sizeof. */
struct perf_cpus {
	cpu_set_t sets[8];
};

struct perf_source {
	struct perf_event_attr attr;
	enum perf_role role;
	const struct perf_cpus *cpus; /* NULL for all */
	uint32_t tag;		      /* for whoever added it */
};

/* One source, opened on one CPU for one task and its descendants. */
struct perf_member {
	int fd;
	uint32_t ring, source;
};

enum perf_scope {
	PERF_SCOPE_NEW,	    /* programs, from their `exec` on */
	PERF_SCOPE_RUNNING, /* threads that already run */
	PERF_SCOPE_SYSTEM,
};

enum perf_clock { PERF_CLOCK_BEST, PERF_CLOCK_CYCLES, PERF_CLOCK_SOFTWARE };

struct perf_request {
	enum perf_clock clock;
	unsigned frequency_hz;
	enum perf_scope scope;
	bool has_events, has_calls; /* whether those rings are needed */
	bool has_many_switches;
	bool wants_kernel_frames;
};

struct perf_events {
	VEC(struct perf_ring) rings; /* by CPU, then by role */
	VEC(struct perf_source) sources;
	VEC(struct perf_member) members;
	struct map ids; /* from the id in a record to 1 + the position of its member */
	size_t cpu_count;
	enum perf_scope scope;
	bool uses_cycles; /* else the software clock */
	bool sees_kernel, has_kernel_frames, has_build_ids;
	bool counts_losses;
	bool may_repeat; /* a thread may have been added that had also inherited the sources */
	int64_t period_ns;
	/* The software clock's period. With cycles it ticks in the tracking ring, or is 0. */
	int64_t tick_ns;
	uint32_t stack_bytes;
};

/* Every record names these, in this order. A sample has its instruction pointer before them. */
struct perf_origin {
	uint32_t pid, tid;
	int64_t time_ns;
	uint64_t id;
};

/* Opens the rings, and lists the sources of CPU samples. An error says why that cannot be done. */
MUST_USE struct err *perf_events_open(const struct perf_request *request,
				      struct perf_events *events_out);
void perf_events_close(struct perf_events *events);

/* What a further source for a ring of that role starts from. */
struct perf_event_attr perf_events_attr(const struct perf_events *events, enum perf_role role);

/*
 * Opens every source for a thread and all that it starts. 0 is the caller, and stands for its next
 * child; -1 is the whole system. After a failure, err_errno() says why.
 */
MUST_USE struct err *perf_events_add(struct perf_events *events, int tid);

/* Switches everything on or off. In PERF_SCOPE_NEW, `exec` switches it on. */
void perf_events_enable(const struct perf_events *events, bool is_on);

struct perf_reading {
	uint64_t count, enabled_ns, running_ns, lost;
};

/* Zeroes if it cannot be read. */
struct perf_reading perf_read(int fd);

/* perf_event_open(2), with the descriptor closed at `exec`. */
int perf_open(struct perf_event_attr *attr, int tid, int cpu, int group_fd);

/* Why perf_event cannot be used, given what perf_open() set errno to. */
MUST_USE struct err *perf_refusal(int number);

/* What would make perf_event usable, given why it is not. */
const char *perf_events_remedy(const struct err *refusal);

/* Reads the registers of a sample. */
void perf_events_take_registers(struct cursor *sample, struct unwind_registers *registers_out);
