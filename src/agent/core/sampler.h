/*
 * Samples a thread from inside, where perf_event is denied or cannot see Python frames: a signal's
 * handler walks the stack. A timer on the thread's CPU clock sends one at each scheduler tick. If
 * the thread can have a pulse (format/ring_pulse.h), that samples user code, and the ticks only
 * place the time in the kernel. Each function is for the thread itself.
 */
#pragma once

#include "agent/core/signal_stack.h"

struct thread;

/* Time in the kernel between two pulses, which waits for a tick there to give it a stack. */
struct sampler_gap {
	int64_t end_ns, kernel_ns;
};

struct sampler {
	atomic_bool is_running; /* orders the thread's other accesses against its handler's */
	int timer, timer_pid;	/* timers are not inherited by a fork; `timer_pid` is 0 for none */
	void *pulse;
	int64_t sampled_ns; /* the thread's CPU time that samples and gaps stand for */
	int64_t owed_ns;    /* the sum of the gaps */
	int64_t skipped_ns; /* of pulses that came before a sample was due */
	int64_t due_ns;
	int64_t user_ticks_ns, all_ticks_ns; /* as the scheduler's ticks have counted */
	char name[16];
	struct signal_stack stack;
	size_t gap_count;
	struct sampler_gap gaps[256];
};

/*
 * Sets the process's handler, and returns whether it was not set. Call it again whenever glibc may
 * have started its first thread, for which it sets its own.
 */
bool sampler_install(void);

void sampler_begin(struct thread *thread);

/* No signal is pending or will come after this, until sampler_resume(). */
void sampler_pause(struct thread *thread);
void sampler_resume(struct thread *thread);

/* Reports the time since the last sample, and frees what sampler_begin() took. */
void sampler_end(struct thread *thread);
