/* Processes that ran before the recorder did: what /proc tells, and whether they can be measured.
 */
#pragma once

#include "record/perf/events.h"
#include "record/run.h"

enum { ATTACH_MAX_PIDS = 256 };

/* What to measure besides a command, or in its place. A zeroed struct is nothing. */
struct attach_target {
	int pids[ATTACH_MAX_PIDS];
	size_t pid_count;
	bool is_system;
};

struct task_ids {
	int *items; /* a vector */
	size_t count, capacity;
};

struct task_name {
	char text[16];
};

/* Fails, with the remedy, unless perf_event will measure the target. */
MUST_USE struct err *attach_check(const struct attach_target *target);

/* Appends the threads that the process has now; none if it is gone. */
MUST_USE struct err *attach_list_threads(int pid, struct task_ids *tids);

/*
 * Calls `add` once for each thread of the processes. With `had_births_out`, it also does for those
 * born meanwhile, and sets that if there were such. A thread that has ended is no failure.
 */
MUST_USE struct err *attach_each_thread(const struct attach_target *target,
					struct err *(*add)(void *context, int tid), void *context,
					bool *had_births_out);

struct task_name attach_thread_name(int pid, int tid);

/* Starts a process in the run, with its name, command and mappings. NULL if memory ran out. */
struct process *attach_describe(struct run *run, int pid, int64_t time_ns);

/* The texts of /proc/PID/NAME, "cmdline" or "environ", up to a NULL. NULL if memory ran out. */
char **attach_texts(struct arena *arena, int pid, const char *name);

/* False if it is gone, or a zombie with no thread left. */
bool attach_is_alive(int pid);

/* Whether all the processes that the target names have ended. False if it names none. */
bool attach_has_ended(const struct attach_target *target);
