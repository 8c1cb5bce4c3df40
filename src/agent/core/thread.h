/* What the agent keeps for each thread that has sent something, until that thread ends. */
#pragma once

#include "agent/core/sampler.h"
#include "agent/core/session.h"

/* A ring, and the walker whose stacks it carries. */
struct channel {
	struct ring_writer writer;
	struct walker *walker; /* made on first use */
};

struct thread {
	/* Two, because a sample can interrupt the writing of an event. */
	struct channel events, samples;
	struct sampler sampler;
	/* What pthread_create() was given. */
	void *(*routine)(void *);
	void *argument;
	size_t stack_bytes; /* 0 if unknown */
	unsigned evictions;
	uint64_t stack_hashes[1 << MESSAGE_SLOT_BITS]; /* of those sent, by slot */
};

extern _Thread_local struct thread *thread_current;

/* Set while `events` is in use. A signal's handler that finds it so must leave that alone. */
extern _Thread_local bool thread_is_sending;

static inline void thread_set_sending(bool is_sending)
{
	atomic_signal_fence(memory_order_seq_cst);
	thread_is_sending = is_sending;
	atomic_signal_fence(memory_order_seq_cst);
}

/* From now on the calling thread and new ones sample themselves, in place of perf_event. */
void thread_take_over_sampling(void);

/* For thread_get(): makes the state, or renews it after a fork. Keeps errno. */
struct thread *thread_renew(void);

/* The calling thread's state; NULL if the recorder is gone. Not for signal handlers. */
static inline struct thread *thread_get(void)
{
	if (!session_is_open())
		return NULL;
	struct thread *thread = thread_current;
	uint32_t guest = atomic_load_explicit(&session.image->guest, memory_order_relaxed);
	return thread && guest && thread->events.writer.source.guest == guest ? thread
									      : thread_renew();
}
