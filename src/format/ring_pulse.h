/*
 * What ties the agent's sampler to perf_event, where that is allowed. Needs libc alone.
 *
 * A pulse is a perf event that records nothing and only signals its thread. Unlike a timer on the
 * CPU clock it is not bound to the scheduler's tick, and unlike one on the wall clock it fires in
 * user code alone, so it interrupts no system call.
 */
#pragma once

#include "base/macros.h"

/* A descriptor for the calling thread, switched off; or -1 with errno. Needs Linux 5.13. */
int ring_pulse_open(int64_t period_ns);

/*
 * A thread that begins to sample itself briefly maps this much executable memory. perf_event
 * reports that in order with its own samples of the thread, which count only up to there.
 */
enum { RING_TAKEOVER_BYTES = 1021 << 16 }; /* a prime number of the largest pages */
