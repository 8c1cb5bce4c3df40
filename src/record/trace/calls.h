/* Pairs the entries and exits of traced functions, thread by thread, and writes a span for each. */
#pragma once

#include "record/runtime.h"
#include "record/trace/plan.h"

/* Set `run`, whose `trace` is the plan, and zero the rest. */
struct traced_calls {
	struct run *run;
	struct map threads; /* by tid */
	int64_t lost;
};

/* Calls that are deeper in the stack than this one were left by an exception or a long jump. */
void traced_calls_enter(struct traced_calls *calls, struct process *process, int tid,
			const struct trace_message *entry);

/* A return instruction ran. It ends all that entered with that stack pointer, by tail calls too. */
void traced_calls_return(struct traced_calls *calls, int tid, int64_t time_ns,
			 uint64_t stack_pointer);

/* Forgets threads that are in no call, and those of processes that have ended. */
void traced_calls_tidy(struct traced_calls *calls);

/* Writes the calls that are still open as unfinished, and frees all. */
void traced_calls_close(struct traced_calls *calls, int64_t end_ns);

/* Names the plan's functions in the recording, also those that will never be called. */
void traced_calls_describe(struct run *run);

/* The recorder's side of the agent's hooks. */
extern const struct runtime trace_runtime;
