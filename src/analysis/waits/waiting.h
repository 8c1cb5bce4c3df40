/* What the selected threads waited for, and what held the program up while none of them ran. */
#pragma once

#include "analysis/split.h"
#include "model/waits.h"

/* The waits of one cause at one place. */
struct wait_row {
	enum cause cause;
	struct place place;  /* the user's own code if the stack has any; all 0 without a stack */
	struct place holder; /* of a lock: who made others wait longest; else all 0 */
	int64_t object;	     /* → STRINGS: the one waited for longest */
	bool has_more_objects;
	int64_t time_ns, count; /* summed over threads */
	int64_t folded_ns;	/* the part that has no spans */
	int64_t stalled_ns;	/* the part in which it held the whole program up */
	struct interval longest;
};

/* With its CPU time, the first and the rest of its life are a thread's wall time. */
struct thread_waits {
	int64_t runnable_ns;
	int64_t cause_ns[WAIT_CAUSES];
};

enum { STALL_RUNNABLE = WAIT_CAUSES, STALL_KINDS };

struct waiting {
	bool is_measured, has_runnable;
	VEC(struct wait) waits;
	VEC(struct thread_waits) threads; /* as the model has them */
	struct intervals runnable;	  /* when a span shows a thread so */
	int64_t unplaced_runnable_ns;	  /* what the threads' totals have beyond their spans */
	struct map holders;		  /* by object: the `struct place *` that held it longest */
	struct place creator;		  /* that started the most threads and processes */

	/* The rest is waiting_explain()'s. */
	VEC(struct wait_row) rows;	/* longest first */
	int64_t stalls_ns[STALL_KINDS]; /* these add up to the split's ACTIVITY_WAITING */
};

/* Call waiting_deinit() even if it fails. `traits` must outlive it. */
MUST_USE struct err *waiting_load(struct model *model, const struct stack_traits *traits,
				  struct waiting *waiting);
MUST_USE struct err *waiting_explain(const struct model *model, const struct stack_traits *traits,
				     const struct split *split, struct waiting *waiting);
void waiting_deinit(struct waiting *waiting);

/* In place of waiting_load(): only each thread's `runnable_ns`, in memory that does not grow. */
MUST_USE struct err *waiting_sum_runnable(struct model *model, struct waiting *waiting);

/* Where a report puts what a stack did: its own code, else its last outside libc. NULL for 0. */
const struct place *waiting_place(const struct model *model, const struct stack_traits *traits,
				  int64_t stack);

/* Equal for all copies of one line; 0 for NULL. */
uint64_t waiting_place_key(const struct model *model, const struct place *place);

/* Equal for the waits of one row. */
static inline uint64_t waiting_row_key(const struct model *model, const struct place *place,
				       enum cause cause)
{
	return waiting_place_key(model, place) + hash_u64(cause + 1);
}

/* The position in `threads`; -1 if the track has no thread. */
static inline ptrdiff_t waiting_thread(const struct model *model, int64_t track_id)
{
	const struct track_row *track = model_track(model, track_id);
	const struct thread_info *thread = model_thread(model, track->process, track->tid);
	return thread ? thread - model->threads.items : -1;
}

/* For waiting_explain(): fills in `stalls_ns`, and when each cause held the program up. */
MUST_USE struct err *waiting_find_stalls(const struct model *model, const struct split *split,
					 struct waiting *waiting,
					 struct intervals stalled[WAIT_CAUSES]);
