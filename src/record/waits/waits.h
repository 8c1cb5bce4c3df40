/*
 * Turns what the agents and the context switches say about waiting into the rows that
 * format/wait_keys.h describes, and watches memory and energy. For the draining thread alone.
 * Every function accepts a NULL `waits`.
 */
#pragma once

#include "record/runtime.h"

extern const struct runtime waits_runtime, heap_runtime;

struct waits_options {
	bool is_off; /* leaves only memory, page faults and energy */
	bool samples_heap;
};

MUST_USE struct err *waits_new(struct run *run, const struct waits_options *options,
			       struct waits **waits_out);

/* Ends a round of draining that began at `now_ns`. */
void waits_settle(struct waits *waits, int64_t now_ns);

/* The measuring is over, though the last events may still come. */
void waits_stop(struct waits *waits);

/* Writes the rest, and frees it. */
void waits_finish(struct waits *waits);

void waits_begin_process(struct waits *waits, struct process *process);

/* The process ran before the recording, so what it has used so far does not count. */
void waits_adopt_process(struct waits *waits, struct process *process);

void waits_end_process(struct waits *waits, struct process *process, int64_t time_ns);
void waits_end_thread(struct waits *waits, struct process *process, int tid, int64_t time_ns);

enum switch_kind { SWITCH_IN, SWITCH_BLOCKED, SWITCH_PREEMPTED };

void waits_switch(struct waits *waits, struct process *process, int tid, enum switch_kind kind,
		  int64_t time_ns);

void waits_sample(struct waits *waits, struct process *process, int tid, int64_t time_ns,
		  int64_t weight_ns);
