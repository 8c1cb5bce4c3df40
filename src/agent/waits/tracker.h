/*
 * What each thread keeps to track its waits and I/O. Programs call write() and sem_post() in signal
 * handlers, after `vfork` and with any lock held, so nothing here locks or allocates, and a thread
 * that is interrupted while it sends does not send again.
 */
#pragma once

#include "agent/core/thread.h"
#include "format/wait_messages.h"

/* Each kind of message may come once in this time, or in bursts. The rest is summed. */
#define TRACKER_PERIOD_NS INT64_C(100000)

/* Calls on one descriptor in one direction, since they were last sent. */
struct transfers {
	uint64_t file; /* the value of its entry in the table of files */
	uint64_t due_ticks, slow_ticks, inside_ticks;
	int64_t bytes, sampled_ns;
	uint32_t calls, stack;
	uint32_t streak; /* of sampled calls, each right after the last */
};

struct mapped_range {
	uint64_t start, end;
	uint64_t key; /* of its first byte; 0 if it is private */
};

enum { TRACKER_FILES = 64, TRACKER_RANGES = 16, TRACKER_TEXT_BYTES = 4096 };

struct tracker {
	struct tracker *next; /* of all that were ever made */
	atomic_bool is_taken;

	uint32_t guest; /* the image that the rest belongs to */
	uint64_t stack_floor, stack_top;
	uint64_t lent_start, lent_end; /* the part of it that serves as other stacks */
	int64_t began_ns;
	int64_t waits_spent_ns, wakes_spent_ns, transfers_spent_ns; /* for tracker_admits() */
	int64_t lookups_spent_ns, woke_ns;
	uint64_t woke_object;
	/* When the thread's CPU time and voluntary switches were last read. */
	int64_t checked_ns, checked_cpu_ns, checked_switches;
	bool has_waited;			   /* since then */
	struct transfers transfers[TRACKER_FILES]; /* reads at even positions, writes at odd ones */
	struct message_wait folded[WAIT_CAUSES];
	unsigned range_count, range_generation;
	struct mapped_range ranges[TRACKER_RANGES];
	char text[TRACKER_TEXT_BYTES]; /* the program's stack may be small */
};

extern _Thread_local struct tracker *tracker_current;

struct tracker *tracker_renew(void);

/* The calling thread's; NULL if waits are not tracked. Keeps errno. */
static inline struct tracker *tracker_get(void)
{
	struct tracker *tracker = tracker_current;
	if (__builtin_expect(tracker &&
				     tracker->guest == atomic_load_explicit(&session.image->guest,
									    memory_order_relaxed),
			     1))
		return tracker;
	return tracker_renew();
}

struct sending {
	struct tracker *tracker; /* NULL if nothing can be sent now */
	int saved_errno;
};

struct sending tracker_enter(void);
void tracker_leave(const struct sending *sending);

/* Declares `name`, the thread's tracker or NULL. The rest of this header needs one. Keeps errno. */
#define SENDING(name)                                                                              \
	AUTO(tracker_leave) const struct sending sending_ = tracker_enter();                       \
	struct tracker *name = sending_.tracker

int64_t tracker_now_ns(void);

/* Whether a message fits into a budget of one for each period, and `burst` at once. */
static inline bool tracker_admits(int64_t *spent_ns, int64_t now_ns, int64_t burst)
{
	if (*spent_ns > now_ns)
		return false;
	*spent_ns = MAX(*spent_ns, now_ns - burst * TRACKER_PERIOD_NS) + TRACKER_PERIOD_NS;
	return true;
}

/* 0 on a signal stack or a coroutine's, which may have no room for the walk. */
uint32_t tracker_stack(const struct tracker *tracker);

/* The same for a message that was admitted. A deep stack uses up more of the budget. */
uint32_t tracker_charged_stack(const struct tracker *tracker, int64_t *spent_ns);

/* The program is about to restrict its system calls, and might be killed for the agent's. */
void tracker_stop_all(void);

/* `text` may be NULL. */
void tracker_send(uint32_t type, const void *message, size_t size_bytes, const char *text);

/* A counter that costs a third of the clock. Its rate is known after tracker_time_ticks(). */
static inline uint64_t tracker_ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	uint64_t ticks;
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#endif
}

void tracker_time_ticks(void);
int64_t tracker_ticks_ns(uint64_t ticks);
uint64_t tracker_ns_ticks(int64_t duration_ns);
