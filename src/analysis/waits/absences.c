#include "analysis/waits/absences.h"

#include <stdio.h>

#include "analysis/waits/waiting.h"
#include "analysis/weights.h"
#include "base/mem.h"

static struct err *add(struct absences *absences, int64_t stack, uint32_t reason, int64_t time_ns)
{
	return time_ns > 0 ? vec_push(absences, (struct absence){ stack, reason, time_ns }) : NULL;
}

/* A thread's time off the CPU that is yet to be placed, and its waits that may have been on it. */
struct budget {
	int64_t left_ns, spinning_ns;
	double blocked_part; /* of those */
};

struct err *absences_list(struct model *model, struct absences *absences)
{
	AUTO(vec_deinit) struct thread_uses uses = { 0 };
	AUTO(mem_release) struct stack_traits *traits = NULL;
	AUTO(waiting_deinit) struct waiting waiting = { 0 };
	AUTO(vec_deinit) VEC(struct budget) budgets = { 0 };
	TRY(weights_by_thread(model, &uses));
	TRY(stack_traits_new(model, &traits));
	TRY(waiting_load(model, traits, &waiting));
	TRY(vec_resize(&budgets, model->threads.count));
	VEC_FOR(wait, &waiting.waits) {
		struct budget *budget = &budgets.items[waiting_thread(model, wait->track)];
		if (wait->is_spinning)
			budget->spinning_ns += wait->time_ns;
		else
			budget->left_ns -= wait->time_ns;
	}
	VEC_FOR(use, &uses) {
		size_t thread = use->thread - model->threads.items;
		struct budget *budget = &budgets.items[thread];
		int64_t left_ns = MAX(budget->left_ns + use->alive_ns - use->cpu_ns, 0);
		int64_t runnable_ns = MIN(waiting.threads.items[thread].runnable_ns, left_ns);
		int64_t blocked_ns = MIN(budget->spinning_ns, left_ns - runnable_ns);
		budget->blocked_part = (double)blocked_ns / (double)MAX(budget->spinning_ns, 1);
		TRY(add(absences, 0, REASON_RUNNABLE, runnable_ns));
		TRY(add(absences, 0, REASON_UNKNOWN, left_ns - runnable_ns - blocked_ns));
	}
	VEC_FOR(wait, &waiting.waits) {
		double part = budgets.items[waiting_thread(model, wait->track)].blocked_part;
		TRY(add(absences, wait->stack, REASON_CAUSES + wait->cause,
			wait->is_spinning ? (int64_t)((double)wait->time_ns * part)
					  : wait->time_ns));
	}
	return NULL;
}

struct absence_label absence_label(uint32_t reason)
{
	struct absence_label label;
	snprintf(label.text, sizeof(label.text), "[%s]",
		 reason == REASON_RUNNABLE ? RUNNABLE_NAME : cause_word(reason - REASON_CAUSES));
	return label;
}
