/*
 * Accounts for all of one thread's CPU time, as context switches measure it.
 *
 * Without privilege the kernel drops every tick of the clock that lands in kernel code. The clock
 * runs only while the thread does, separately on each CPU, so the time between two ticks that do
 * arrive tells how many were dropped.
 */
#pragma once

#include "base/vec.h"

struct ledger_clock {
	unsigned cpu;
	int64_t since_tick_ns;
};

/* Zeroed, it is empty. */
struct ledger {
	int64_t unclaimed_ns; /* time on a CPU that no sample stands for yet */
	VEC(struct ledger_clock) clocks;
};

MUST_USE struct err *ledger_run(struct ledger *ledger, unsigned cpu, int64_t duration_ns);

/* A tick arrived. Claims the time of the ticks that were dropped before it, and returns that. */
int64_t ledger_tick(struct ledger *ledger, unsigned cpu, int64_t tick_ns);

/* The same, between ticks: claims the time of those that are more than half a period late. */
int64_t ledger_overdue(struct ledger *ledger, unsigned cpu, int64_t tick_ns);

/* Claims at most `limit_ns` of the unclaimed time. */
int64_t ledger_claim(struct ledger *ledger, int64_t limit_ns);

void ledger_deinit(struct ledger *ledger);
