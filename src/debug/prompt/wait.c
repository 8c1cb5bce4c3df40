/* Waiting for the processes that run. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "debug/prompt/state.h"

/*
 * When one rank stops at a breakpoint or dies, others may wait for it for ever. They are
 * interrupted once no rank has stopped for this long.
 */
enum { STRAGGLER_MS = 3000 };

bool prompt_take_signals(struct prompt *prompt)
{
	bool is_interrupted = false;
	for (unsigned char number;
	     prompt->signal_fd >= 0 && read(prompt->signal_fd, &number, 1) == 1;) {
		is_interrupted = true;
		if (number != SIGINT) {
			prompt->quits = true;
			prompt->exit_code = 128 + number;
		}
	}
	return is_interrupted;
}

static bool is_halt(const struct debug_event *event)
{
	return event->kind == DEBUG_STOPPED || event->kind == DEBUG_ENDED ||
	       event->kind == DEBUG_DETACHED || event->kind == DEBUG_LOST;
}

static void take_in(struct prompt *prompt, const struct session_event *event, struct ranks *halted)
{
	struct ranks one = { 0 };
	ranks_add(&one, event->process->rank);
	if (is_halt(&event->event))
		ranks_add(halted, event->process->rank);
	else if (event->event.kind == DEBUG_RUNNING)
		ranks_remove(halted, event->process->rank);
	else if (event->event.kind == DEBUG_TEXT) {
		prompt_put_ranked(prompt, &one, event->event.text);
		fflush(prompt->out);
	}
}

static struct err *drain(struct prompt *prompt, struct ranks *halted)
{
	for (struct session_event event;;) {
		TRY(session_wait(prompt->session, 0, -1, &event));
		if (!event.process)
			return NULL;
		take_in(prompt, &event, halted);
		if (event.is_trace)
			return NULL;
	}
}

struct err *prompt_catch_up(struct prompt *prompt)
{
	struct ranks halted = { 0 };
	TRY(drain(prompt, &halted));
	return prompt_print_halts(prompt, &halted);
}

static bool holds_up_others(const struct debug_event *event)
{
	if (event->kind == DEBUG_ENDED)
		return event->text || event->exit_code;
	return event->kind == DEBUG_LOST ||
	       (event->kind == DEBUG_STOPPED && event->stop.kind != STOP_STEP);
}

static struct err *await_focus(struct prompt *prompt, struct ranks *halted)
{
	int64_t deadline_ms = 0;
	TRY(drain(prompt, halted));
	RANKS_FOR(rank, halted)
		if (holds_up_others(&prompt->session->processes.items[rank].last))
			deadline_ms = clock_read_ns(CLOCK_MONOTONIC) / NS_PER_MS + STRAGGLER_MS;
	for (;;) {
		struct ranks running =
			session_ranks(prompt->session, &prompt->focus, DEBUGGEE_RUNNING);
		int64_t now_ms = clock_read_ns(CLOCK_MONOTONIC) / NS_PER_MS;
		bool is_interrupted = prompt_take_signals(prompt);
		if (!ranks_count(&running) || prompt->quits)
			return NULL;
		if (is_interrupted || (deadline_ms && now_ms >= deadline_ms)) {
			prompt_complain(prompt, session_interrupt(prompt->session, &running));
			deadline_ms = now_ms + STRAGGLER_MS;
		}
		struct session_event event;
		TRY(session_wait(prompt->session, deadline_ms ? (int)(deadline_ms - now_ms) : -1,
				 prompt->signal_fd, &event));
		if (!event.process)
			continue;
		take_in(prompt, &event, halted);
		if (deadline_ms ? is_halt(&event.event) : holds_up_others(&event.event))
			deadline_ms = clock_read_ns(CLOCK_MONOTONIC) / NS_PER_MS + STRAGGLER_MS;
	}
}

static int hit_of(const struct prompt *prompt, size_t rank)
{
	const struct debuggee *process = &prompt->session->processes.items[rank];
	return process->state == DEBUGGEE_STOPPED ? process->last.stop.breakpoint : 0;
}

/* A breakpoint's commands run once, for all the ranks that it stopped. */
static struct err *run_scripts(struct prompt *prompt, struct ranks halted, bool *has_resumed_out)
{
	struct prompt_state *state = prompt->state;
	struct ranks focus = prompt->focus;
	struct err *err = NULL;
	state->is_in_script = true;
	for (size_t first; !err && (first = ranks_next(&halted, 0)) < RANKS_MAX;) {
		int number = hit_of(prompt, first);
		const char *script = prompt_script(
			prompt, number, prompt->session->processes.items[first].is_stepping);
		prompt->focus = (struct ranks){ 0 };
		RANKS_FOR(rank, &halted) {
			if (hit_of(prompt, rank) == number) {
				ranks_add(&prompt->focus, rank);
				ranks_remove(&halted, rank);
			}
		}
		state->has_resumed = false;
		if (script) {
			prompt_take_word(&script, "silent");
			err = prompt_execute_lines(prompt, script);
		}
		*has_resumed_out |= state->has_resumed;
	}
	state->is_in_script = false;
	prompt->focus = focus;
	return err;
}

struct err *prompt_settle(struct prompt *prompt)
{
	prompt->state->was_cut_short = false;
	for (bool has_resumed = true; has_resumed && !prompt->quits;) {
		struct ranks halted = { 0 };
		TRY(await_focus(prompt, &halted));
		RANKS_FOR(rank, &halted) {
			const struct debug_event *last =
				&prompt->session->processes.items[rank].last;
			prompt->state->was_cut_short |=
				last->kind != DEBUG_STOPPED || last->stop.kind != STOP_STEP;
		}
		TRY(prompt_print_halts(prompt, &halted));
		has_resumed = false;
		TRY(run_scripts(prompt, halted, &has_resumed));
	}
	return NULL;
}
