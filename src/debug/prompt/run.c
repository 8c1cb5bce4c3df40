/* The commands that start, step and end the program. */
#include "debug/prompt/state.h"

/* Some ranks may run although others refused. */
static struct err *follow(struct prompt *prompt, struct err *err)
{
	prompt->state->has_resumed = true;
	if (prompt->waits && !prompt->state->is_in_script)
		err_keep_first(&err, prompt_settle(prompt));
	return err;
}

static struct err *begin(struct prompt *prompt, const char *arguments, bool stops_at_main)
{
	prompt->state->departures.count = 0;
	prompt->state->how = RESUME_CONTINUE;
	fflush(prompt->out);
	return follow(prompt,
		      session_start(prompt->session, *arguments ? arguments : NULL, stops_at_main));
}

static struct err *run(struct prompt *prompt, const char *arguments)
{
	return begin(prompt, arguments, false);
}

static struct err *start(struct prompt *prompt, const char *arguments)
{
	/* gdb spends a number on the breakpoint in main, and scripts count on that. */
	prompt->session->last_number++;
	return begin(prompt, arguments, true);
}

static struct err *go(struct prompt *prompt, enum resume how, const char *place)
{
	struct ranks stopped = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	struct ranks running = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_RUNNING);
	if (!ranks_count(&stopped) && !ranks_count(&running))
		return err_new(ERR_NOT_FOUND, "The program is not being run.");
	TRY(prompt_depart(prompt));
	prompt->state->how = how;
	fflush(prompt->out);
	return follow(prompt, session_resume(prompt->session, &stopped, how, place));
}

static struct err *read_count(const char *operands, int *count_out)
{
	*count_out = 1;
	if (*operands && (!prompt_take_number(&operands, count_out) || *operands))
		return err_new(ERR_USAGE, "a count is a whole number");
	return NULL;
}

static struct err *repeat(struct prompt *prompt, enum resume how, const char *operands)
{
	int count;
	TRY(read_count(operands, &count));
	while (count-- > 0 && !prompt->quits) {
		TRY(go(prompt, how, NULL));
		if (!prompt->waits || prompt->state->is_in_script || prompt->state->was_cut_short)
			break;
	}
	return NULL;
}

static struct err *carry_on(struct prompt *prompt, const char *operands)
{
	struct session *session = prompt->session;
	struct ranks stopped = session_ranks(session, &prompt->focus, DEBUGGEE_STOPPED);
	size_t first = ranks_next(&stopped, 0);
	int count;
	TRY(read_count(operands, &count));
	if (count > 1 && first < RANKS_MAX) {
		const struct breakpoint *breakpoint = session_breakpoint(
			session, session->processes.items[first].last.stop.breakpoint);
		if (!breakpoint)
			return err_new(ERR_NOT_FOUND, "Not stopped at any breakpoint.");
		struct break_request request = breakpoint->request;
		request.ignore_count = (unsigned)count - 1;
		TRY(session_change_breakpoint(session, breakpoint->number, &request));
	}
	return go(prompt, RESUME_CONTINUE, NULL);
}

static struct err *step(struct prompt *prompt, const char *operands)
{
	return repeat(prompt, RESUME_STEP, operands);
}

static struct err *next(struct prompt *prompt, const char *operands)
{
	return repeat(prompt, RESUME_NEXT, operands);
}

static struct err *step_instruction(struct prompt *prompt, const char *operands)
{
	return repeat(prompt, RESUME_STEP_INSTRUCTION, operands);
}

static struct err *next_instruction(struct prompt *prompt, const char *operands)
{
	return repeat(prompt, RESUME_NEXT_INSTRUCTION, operands);
}

static struct err *finish(struct prompt *prompt, const char *operands)
{
	return *operands ? err_new(ERR_USAGE, "finish takes no operand")
			 : go(prompt, RESUME_FINISH, NULL);
}

static struct err *until(struct prompt *prompt, const char *place)
{
	return go(prompt, RESUME_UNTIL, *place ? place : NULL);
}

static struct err *advance(struct prompt *prompt, const char *place)
{
	return *place ? go(prompt, RESUME_ADVANCE, place)
		      : err_new(ERR_USAGE, "advance needs a place");
}

static struct err *interrupt(struct prompt *prompt, const char *operands)
{
	(void)operands;
	return follow(prompt, session_interrupt(prompt->session, &prompt->focus));
}

static struct err *end(struct prompt *prompt, const char *operands)
{
	(void)operands;
	struct ranks stopped = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	struct ranks running = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_RUNNING);
	if (!ranks_count(&stopped) && !ranks_count(&running))
		return err_new(ERR_NOT_FOUND, "The program is not being run.");
	return follow(prompt, session_kill(prompt->session, &prompt->focus));
}

const struct prompt_command prompt_run_commands[] = {
	{ "run", "r", "[ARGUMENTS]", "start the program, afresh if it has run", .run = run },
	{ "start", NULL, "[ARGUMENTS]", "the same, and stop in main", .run = start },
	{ "continue", "c", "[N]", "go on, to the Nth hit of this breakpoint", true,
	  .run = carry_on },
	{ "step", "s", "[N]", "to the next line, entering calls", true, .run = step },
	{ "next", "n", "[N]", "to the next line, over calls", true, .run = next },
	{ "stepi", "si", "[N]", "one instruction", true, .run = step_instruction },
	{ "nexti", "ni", "[N]", "one instruction, over calls", true, .run = next_instruction },
	{ "finish", "fin", NULL, "until the selected frame returns", true, .run = finish },
	{ "until", "u", "[PLACE]", "to a later line, or to a place in this frame", true,
	  .run = until },
	{ "advance", "adv", "PLACE", "to a place", true, .run = advance },
	{ "interrupt", NULL, NULL, "stop what runs; so does Ctrl-C", .run = interrupt },
	{ "kill", "k", NULL, "end the program", .run = end },
	{ 0 },
};
