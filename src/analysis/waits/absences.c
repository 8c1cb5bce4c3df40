#include "analysis/waits/absences.h"

#include <stdio.h>

#include "analysis/waits/waiting.h"
#include "analysis/weights.h"
#include "base/mem.h"

/* A thread's time off the CPU that is yet to be placed, and its waits that may have been on it. */
struct budget {
	int64_t left_ns, spinning_ns;
	double blocked_part; /* of those */
};

struct visitor {
	struct model *model;
	struct err *(*visit)(void *context, const struct absence *);
	void *context;
	struct budget *budgets; /* by thread */
};

static struct err *pass(const struct visitor *visitor, struct absence absence)
{
	return absence.time_ns > 0 ? visitor->visit(visitor->context, &absence) : NULL;
}

/* How much of a spinning wait was off the CPU is known only once all others have been seen. */
static struct err *pass_waits(const struct visitor *visitor, bool takes_spinning)
{
	AUTO(wait_scan_deinit) struct wait_scan scan = { .model = visitor->model };
	for (const struct wait *wait; (wait = wait_scan_next(&scan));) {
		ptrdiff_t thread = waiting_thread(visitor->model, wait->track);
		if (thread < 0)
			continue;
		struct budget *budget = &visitor->budgets[thread];
		struct absence absence = { thread, wait->start_ns, wait->stack,
					   REASON_CAUSES + wait->cause, wait->time_ns };
		if (takes_spinning)
			absence.time_ns = (int64_t)((double)wait->time_ns * budget->blocked_part);
		else if (wait->is_spinning)
			budget->spinning_ns += wait->time_ns;
		else
			budget->left_ns -= wait->time_ns;
		if (wait->is_spinning == takes_spinning)
			TRY(pass(visitor, absence));
	}
	return TAKE(scan.rows.err);
}

struct err *absences_visit(struct model *model,
			   struct err *(*visit)(void *context, const struct absence *),
			   void *context)
{
	AUTO(vec_deinit) struct thread_uses uses = { 0 };
	AUTO(waiting_deinit) struct waiting waiting = { 0 };
	AUTO(mem_release)
	struct budget *budgets = mem_alloc(model->threads.count, sizeof(*budgets));
	if (!budgets)
		return err_no_memory();
	struct visitor visitor = { model, visit, context, budgets };
	TRY(weights_by_thread(model, &uses));
	TRY(waiting_sum_runnable(model, &waiting));
	TRY(pass_waits(&visitor, false));

	bool has_blocked = false;
	VEC_FOR(use, &uses) {
		size_t thread = use->thread - model->threads.items;
		struct budget *budget = &budgets[thread];
		int64_t left_ns = MAX(budget->left_ns + use->alive_ns - use->cpu_ns, 0);
		int64_t runnable_ns = MIN(waiting.threads.items[thread].runnable_ns, left_ns);
		int64_t blocked_ns = MIN(budget->spinning_ns, left_ns - runnable_ns);
		budget->blocked_part = (double)blocked_ns / (double)MAX(budget->spinning_ns, 1);
		has_blocked |= blocked_ns > 0;
		int64_t end_ns = use->thread->end_ns;
		TRY(pass(&visitor,
			 (struct absence){ thread, end_ns, 0, REASON_RUNNABLE, runnable_ns }));
		TRY(pass(&visitor, (struct absence){ thread, end_ns, 0, REASON_UNKNOWN,
						     left_ns - runnable_ns - blocked_ns }));
	}
	return has_blocked ? pass_waits(&visitor, true) : NULL;
}

struct absence_label absence_label(uint32_t reason)
{
	struct absence_label label;
	snprintf(label.text, sizeof(label.text), "[%s]",
		 reason == REASON_RUNNABLE ? RUNNABLE_NAME : cause_word(reason - REASON_CAUSES));
	return label;
}
