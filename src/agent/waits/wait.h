/*
 * Times one call that may block. While a thread waits seldom, each wait is announced with its stack
 * first, so that one which never ends is known too. When it waits often, short waits are summed,
 * and the sum goes to the stack of the one that makes it large enough. Every function keeps errno.
 */
#pragma once

#include "agent/waits/tracker.h"

struct object {
	enum object_kind kind;
	uint64_t number;
};

/* Set what is known of the first part. It may be changed until the end. */
struct wait {
	const char *call;
	enum cause cause;
	struct object object;
	unsigned flags; /* enum wait_flag */
	int holder_tid;

	bool is_announced;
	uint32_t stack;
	int64_t start_ns; /* 0 unless it is tracked */
};

void wait_begin(struct wait *wait);
void wait_end(struct wait *wait);

static inline void wait_end_timed(struct wait *wait, bool has_timed_out)
{
	wait->flags |= has_timed_out ? WAIT_TIMED_OUT : 0;
	wait_end(wait);
}

/* For a call that did not block after all. */
void wait_cancel(struct wait *wait);

/* For a call that may as well have been working: only its time off the CPU counts. */
void wait_end_measured(struct wait *wait);

/* Says that the thread is about to end any wait for the object. */
void wait_wake(struct object object);

/* The same afterwards, for a release that began at `wake.time_ns`. */
void wait_woke(struct message_wake wake);

/* A lock or the like. If it may be in shared memory, that is looked up. */
struct object wait_object(const void *address, bool may_be_shared);

/* Memory that was shared may be gone. */
void wait_forget_ranges(void);

/* These need a SENDING scope. */
void wait_announce(struct wait *wait);
void wait_finish(struct tracker *tracker, struct wait *wait, int64_t end_ns, int64_t blocked_ns);
void wait_flush(struct tracker *tracker);
void wait_mark_switches(struct tracker *tracker);
/* Makes wait_blocked_ns() exact for the call that follows. */
void wait_mark(struct tracker *tracker);
/* How much of a call that took `duration_ns` until now it was blocked. */
int64_t wait_blocked_ns(struct tracker *tracker, int64_t now_ns, int64_t duration_ns);

void wait_prepare_locks(void);
