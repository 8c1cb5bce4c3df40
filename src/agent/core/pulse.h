/* The calling thread's pulse (format/ring_pulse.h). These change errno. */
#pragma once

#include "base/macros.h"

/* Returns a page that keeps the pulse alive in place of a descriptor, or NULL. Forks lack it. */
void *pulse_start(int signal, int64_t period_ns);

/* Accepts NULL. */
void pulse_stop(void *page);

/* Tells the recorder to stop counting perf_event's samples of this thread. */
bool pulse_announce_takeover(void);
