/* Running and stopping. In a job, a request reaches the console's `focus` if its rank is in it. */
#include <string.h>

#include "debug/dap/adapter.h"

static struct ranks group_of(struct adapter *adapter, const struct debuggee *process,
			     const json_t *arguments)
{
	struct ranks alone = { 0 };
	ranks_add(&alone, process->rank);
	adapter->own_rank = process->rank;
	return ranks_has(&adapter->prompt.focus, process->rank) &&
			       !dap_flag(arguments, "singleThread")
		       ? adapter->prompt.focus
		       : alone;
}

DAP_REQUEST(dap_continue)
{
	struct debuggee *process = NULL;
	TRY(dap_find_thread(adapter, dap_number(arguments, "threadId", 0), &process));
	struct ranks group = group_of(adapter, process, arguments);
	TRY(session_resume(&adapter->session, &group, RESUME_CONTINUE, NULL));
	adapter->awaits_entry = false;
	struct ranks stopped = session_ranks(&adapter->session, NULL, DEBUGGEE_STOPPED);
	return dap_answer(json_pack("{sb}", "allThreadsContinued", !ranks_count(&stopped)),
			  body_out);
}

static bool are_at_one_line(const struct debug_frame *a, const struct debug_frame *b)
{
	return a->line && a->line == b->line && a->file && b->file && strcmp(a->file, b->file) == 0;
}

/* The ranks that stopped at the same line step together, so that a collective call can end. */
static struct err *step(struct adapter *adapter, const json_t *arguments, enum resume how)
{
	struct debuggee *process = NULL;
	int64_t number = dap_number(arguments, "threadId", 0);
	TRY(dap_find_thread(adapter, number, &process));
	TRY(dap_select(adapter, (struct dap_place){ (int)number, 0 }, &process));
	const struct debug_stop *stop = &process->last.stop;
	const struct dap_thread thread = adapter->threads.items[number - 1];
	bool is_typical = thread.id ? thread.id == stop->thread : stop->focus.is_set;
	struct ranks group = group_of(adapter, process, arguments), stepping = { 0 };
	RANKS_FOR(rank, &group) {
		struct debuggee *other = &adapter->session.processes.items[rank];
		const struct debug_stop *its = &other->last.stop;
		if (other != process) {
			if (!is_typical || other->state != DEBUGGEE_STOPPED ||
			    !are_at_one_line(&its->frame, &stop->frame))
				continue;
			struct dap_place place = { dap_number_thread(
							   adapter, rank, its->thread,
							   &adapter->processes[rank].focus),
						   0 };
			TRY(dap_select(adapter, place, &other));
		}
		ranks_add(&stepping, rank);
	}
	adapter->awaits_entry = false;
	return session_resume(&adapter->session, &stepping, how, NULL);
}

static bool is_by_instruction(const json_t *arguments)
{
	const char *granularity = dap_string(arguments, "granularity");
	return granularity && strcmp(granularity, "instruction") == 0;
}

DAP_REQUEST(dap_next)
{
	return step(adapter, arguments,
		    is_by_instruction(arguments) ? RESUME_NEXT_INSTRUCTION : RESUME_NEXT);
}

DAP_REQUEST(dap_step_in)
{
	return step(adapter, arguments,
		    is_by_instruction(arguments) ? RESUME_STEP_INSTRUCTION : RESUME_STEP);
}

DAP_REQUEST(dap_step_out)
{
	return step(adapter, arguments, RESUME_FINISH);
}

DAP_REQUEST(dap_pause)
{
	struct debuggee *process = NULL;
	/* An editor that has seen no thread yet makes a number up. */
	AUTO(err_release)
	struct err *unknown =
		dap_find_thread(adapter, dap_number(arguments, "threadId", 0), &process);
	struct ranks group =
		unknown ? adapter->prompt.focus : group_of(adapter, process, arguments);
	return session_interrupt(&adapter->session, &group);
}
