/*
 * Keeps the sampler off the program's stacks, which may be small or nearly full. A thread has one
 * signal stack: the agent's, unless the program sets its own, and the program never sees the
 * agent's. The kernel's frame goes there; the handler's work moves on to a private stack.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "base/macros.h"

/*
 * The signal by which glibc makes all threads change user. glibc lets no program block, catch or
 * wait for it, and its own handler ignores those that come from timers. So it reaches every thread,
 * and SIGPROF and all real-time signals remain the program's.
 */
enum { SAMPLER_SIGNAL = 33 };

struct signal_stack {
	char *memory;
	stack_t declined; /* the program's, if that is too small to use; else its size is 0 */
};

/* Looks up what the intercepted functions hide. Call it outside any signal handler. */
void signal_stack_prepare(void);

/* For the calling thread. Does nothing the second time. */
bool signal_stack_init(struct signal_stack *stack);
void signal_stack_deinit(struct signal_stack *stack);

/* Calls the function on the private stack. All signals must be blocked. */
void signal_stack_run(const struct signal_stack *stack, void (*function)(void *), void *argument);
