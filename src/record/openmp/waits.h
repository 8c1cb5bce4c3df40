/* Writes the waits of OpenMP's threads. */
#pragma once

#include "format/openmp_messages.h"
#include "record/openmp/splicer.h"

enum { FOLDED_BARRIER, FOLDED_LOCK, FOLDED_IDLE, FOLDED_CAUSES };

struct waiter {
	int tid;
	int64_t idle_since_ns; /* the end of its last region as a worker; 0 if it had none */
	int64_t folded_at_ns, folded_ns[FOLDED_CAUSES], folded_count[FOLDED_CAUSES];
	int64_t wake_ns, wake_id; /* its last SPAN_WAKE */
};

/* A zeroed struct, with `run` and `process` set, is empty. */
struct team_waits {
	struct run *run;
	struct process *process;
	struct map positions; /* by thread */
	VEC(struct waiter) waiters;
	int64_t last_region_ns; /* the end of the first thread's last region */
};

/* `wait->stack` is not used: `stack` is the writer's id for it, as `splice` describes. */
void team_waits_add(struct team_waits *waits, int tid, const struct openmp_wait *wait,
		    int64_t stack, struct splice splice);

void team_waits_fold(struct team_waits *waits, int64_t time_ns, const struct openmp_folded *folded);

/* A worker was idle up to `start_ns`, and is again from `end_ns`. */
void team_waits_work(struct team_waits *waits, int tid, int64_t start_ns, int64_t end_ns,
		     bool is_traced);

void team_waits_flush(struct team_waits *waits);

/* The process ended at `end_ns`. */
void team_waits_close(struct team_waits *waits, int64_t end_ns);
