/* One attached process image: its life, its CPU time, and where its messages go. */
#pragma once

#include "format/ring.h"
#include "format/ring_messages.h"
#include "record/runtime.h"

enum { GUEST_MAX_RUNTIMES = 16 };

struct guest {
	struct run *run;
	struct process *process; /* held */
	char *command;
	bool is_watched;   /* perf_event will not tell of its end */
	bool is_absent;	   /* has no agent, so all that is known is its CPU time */
	bool is_dead;	   /* writes no more */
	bool was_replaced; /* by the next image, which took over its CPU time */
	bool reads_cpu_time;

	/* The process's CPU time, over all its images: as last seen, and as far as it is in
	 * samples. */
	int64_t cpu_ns, accounted_ns;
	int64_t ending_ns; /* when it began to end; 0 if it has not said */
	int64_t sampled_at_ns;
	bool has_kernel_samples;

	struct address_space space; /* all that any of its rings has told of */
	struct map streams;	    /* by the low bits of their rings, which stack numbers hold */
	void *runtime_states[GUEST_MAX_RUNTIMES];
};

/* NULL if memory ran out. */
struct guest *guest_new(struct run *run, struct process *process);

/* Closes its runtimes and accounts for the rest of its CPU time. */
void guest_free(struct guest *guest, int64_t now_ns);

void guest_set_command(struct guest *guest, const char *command);

/* False if the message makes no sense. */
bool guest_deliver(struct guest *guest, struct ring_source source, uint32_t type,
		   struct cursor payload);

void guest_settle(struct guest *guest, int64_t now_ns);

/* Reads the process's CPU clock, and so learns whether it still exists. */
void guest_watch(struct guest *guest, int64_t now_ns);

/* Shows the CPU time that has been seen but not sampled as MARKER_NOT_SAMPLED. */
void guest_reconcile(struct guest *guest, int64_t time_ns);

/* Writes a MESSAGE_NOTE; `process` may be NULL. */
bool guest_write_note(struct run *run, struct process *process, struct cursor payload);

/* Times and durations that a damaged message could overflow sums with are refused. */
static inline bool guest_is_plausible(int64_t value_ns)
{
	return value_ns >= 0 && value_ns < INT64_C(1) << 58;
}
