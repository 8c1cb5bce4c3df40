#include "record/perf/ledger.h"

/*
 * When one measured thread follows another on a CPU, the kernel may hand on the running clock, so
 * a thread's ticks can also come early. That credit is kept, within reason, against late ones.
 */
enum { MAX_EARLY_TICKS = 16 };

static struct ledger_clock *find_clock(struct ledger *ledger, unsigned cpu)
{
	VEC_FOR(clock, &ledger->clocks)
		if (clock->cpu == cpu)
			return clock;
	return NULL;
}

struct err *ledger_run(struct ledger *ledger, unsigned cpu, int64_t duration_ns)
{
	ledger->unclaimed_ns += duration_ns;
	struct ledger_clock *clock = find_clock(ledger, cpu);
	if (!clock)
		return vec_push(&ledger->clocks, (struct ledger_clock){ cpu, duration_ns });
	clock->since_tick_ns += duration_ns;
	return NULL;
}

int64_t ledger_overdue(struct ledger *ledger, unsigned cpu, int64_t tick_ns)
{
	struct ledger_clock *clock = find_clock(ledger, cpu);
	if (!clock || clock->since_tick_ns < tick_ns)
		return 0;
	int64_t dropped_ns = (clock->since_tick_ns - tick_ns / 2) / tick_ns * tick_ns;
	clock->since_tick_ns -= dropped_ns;
	ledger->unclaimed_ns -= dropped_ns;
	return dropped_ns;
}

int64_t ledger_tick(struct ledger *ledger, unsigned cpu, int64_t tick_ns)
{
	int64_t dropped_ns = ledger_overdue(ledger, cpu, tick_ns);
	struct ledger_clock *clock = find_clock(ledger, cpu);
	if (clock)
		clock->since_tick_ns =
			MAX(clock->since_tick_ns - tick_ns, -MAX_EARLY_TICKS * tick_ns);
	return dropped_ns;
}

int64_t ledger_claim(struct ledger *ledger, int64_t limit_ns)
{
	int64_t claimed_ns = MAX(MIN(ledger->unclaimed_ns, limit_ns), 0);
	ledger->unclaimed_ns -= claimed_ns;
	return claimed_ns;
}

void ledger_deinit(struct ledger *ledger)
{
	vec_deinit(&ledger->clocks);
}
