/* From the session's events and states to the editor's. */
#include <string.h>

#include "base/clock.h"
#include "debug/dap/adapter.h"
#include "debug/signals.h"

/* Ranks that stop within SETTLE_MS of each other are one stop to the editor. */
enum { SETTLE_MS = 300, HOLD_MS = 20000 };

static int64_t now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

static void say_of(struct adapter *adapter, const struct debuggee *process, const char *text)
{
	const char *end = *text && text[strlen(text) - 1] == '\n' ? "" : "\n";
	dap_streams_flush(&adapter->streams);
	if (adapter->session.is_job)
		dap_say(adapter, "[%u] %s%s", process->rank, text, end);
	else
		dap_say(adapter, "%s%s", text, end);
}

static void note_stop(struct adapter *adapter, const struct debuggee *process)
{
	struct dap_process *own = &adapter->processes[process->rank];
	*own = (struct dap_process){ .is_shown_stopped = own->is_shown_stopped,
				     .has_news = true,
				     .is_held = own->is_held &&
						process->last.stop.kind == STOP_INTERRUPT,
				     .stop_number = ++adapter->last_stop,
				     .focus = process->last.stop.focus };
	adapter->console_frame = (struct dap_place){ 0 };
	if (!adapter->news_ns)
		adapter->news_ns = now_ns();
}

/* An interruption that crosses with another stop leaves its signal pending, for the next run. */
static void note_stop_unless_echo(struct adapter *adapter, const struct session_event *news)
{
	const struct debuggee *process = news->process;
	bool is_echo = ranks_has(&adapter->interrupted, process->rank) && !news->was_interrupted &&
		       news->event.stop.kind == STOP_INTERRUPT && !process->is_stepping;
	ranks_remove(&adapter->interrupted, process->rank);
	if (news->was_interrupted)
		ranks_add(&adapter->interrupted, process->rank);
	struct ranks alone = { 0 };
	ranks_add(&alone, process->rank);
	AUTO(err_release)
	struct err *err =
		is_echo ? session_resume(&adapter->session, &alone, RESUME_CONTINUE, NULL) : NULL;
	if (!is_echo || err)
		note_stop(adapter, process);
}

struct err *dap_await_event(struct adapter *adapter, int timeout_ms, int wake_fd,
			    bool *had_event_out)
{
	struct session_event news;
	TRY(session_wait(&adapter->session, timeout_ms, wake_fd, &news));
	const struct debug_event *event = &news.event;
	*had_event_out = event->kind != DEBUG_NOTHING;
	if (event->kind == DEBUG_STOPPED)
		note_stop_unless_echo(adapter, &news);
	else if (event->kind == DEBUG_SITE_MOVED && dap_mark_of(adapter, event->site.id))
		dap_mark_report(adapter, dap_mark_of(adapter, event->site.id));
	else if (event->kind == DEBUG_ENDED && event->text)
		say_of(adapter, news.process,
		       arena_printf(&adapter->scratch, "Ended by %s", event->text) ?: "");
	else if ((event->kind == DEBUG_TEXT || event->kind == DEBUG_LOST) && event->text)
		say_of(adapter, news.process, event->text);
	return NULL;
}

static bool is_exception(const struct debug_stop *stop)
{
	return stop->kind == STOP_SIGNAL || stop->kind == STOP_FAULT;
}

/* "throw" or "catch", if that filter made the stop; or NULL. */
static const char *filter_of(const struct debug_stop *stop, const struct dap_mark *mark)
{
	return mark && mark->kind == MARK_FILTER && stop->kind == STOP_BREAKPOINT
		       ? json_string_value(mark->wish)
		       : NULL;
}

static const char *reason_for(const struct adapter *adapter, const struct debug_stop *stop,
			      const struct dap_mark *mark)
{
	static const char *const of_marks[] = { [MARK_SOURCE] = "breakpoint",
						[MARK_FUNCTION] = "function breakpoint",
						[MARK_INSTRUCTION] = "instruction breakpoint",
						[MARK_DATA] = "data breakpoint",
						[MARK_FILTER] = "breakpoint" };
	static const char *const of_kinds[] = {
		[STOP_STEP] = "step",	      [STOP_BREAKPOINT] = "breakpoint",
		[STOP_LAUNCH] = "breakpoint", [STOP_WATCHPOINT] = "data breakpoint",
		[STOP_INTERRUPT] = "pause",   [STOP_SIGNAL] = "exception",
		[STOP_FAULT] = "exception"
	};
	if (adapter->awaits_entry && stop->kind == STOP_STEP)
		return "entry";
	if (filter_of(stop, mark))
		return "exception";
	return mark ? of_marks[mark->kind] : of_kinds[stop->kind];
}

static void tell_values(struct adapter *adapter, const struct debuggee *process)
{
	const struct debug_stop *stop = &process->last.stop;
	struct arena *arena = &adapter->scratch;
	if (stop->text)
		say_of(adapter, process, stop->text);
	if (stop->value && stop->old_value)
		say_of(adapter, process,
		       arena_printf(arena, "Changed from %s to %s", stop->old_value, stop->value)
			       ?: "");
	else if (stop->value)
		say_of(adapter, process,
		       arena_printf(arena, stop->kind == STOP_STEP ? "Returned %s" : "Value: %s",
				    stop->value)
			       ?: "");
}

static void tell_stop(struct adapter *adapter, const struct debuggee *process, bool takes_focus,
		      bool is_of_all)
{
	const struct dap_process *own = &adapter->processes[process->rank];
	const struct debug_stop *stop = &process->last.stop;
	const struct dap_mark *mark =
		own->was_refocused ? NULL : dap_mark_of(adapter, stop->breakpoint);
	bool is_fault = is_exception(stop) && !own->was_refocused;
	dap_write_event(
		&adapter->writer, "stopped",
		json_pack("{ss si sb sb so* so*}", "reason",
			  own->was_refocused ? "focus" : reason_for(adapter, stop, mark),
			  "threadId",
			  dap_number_thread(adapter, process->rank, stop->thread, &own->focus),
			  "allThreadsStopped", is_of_all, "preserveFocusHint", !takes_focus, "text",
			  is_fault ? dap_optional_text(stop->name) : NULL, "hitBreakpointIds",
			  mark ? json_pack("[i]", mark->id) : NULL));
}

/* The editor goes to a fault, else stays with its rank, else goes to the lowest. */
static const struct debuggee *choose_leader(struct adapter *adapter, bool *takes_focus_out)
{
	const struct debuggee *leader = NULL;
	int best = 0;
	bool is_elsewhere = false;
	VEC_FOR(process, &adapter->session.processes) {
		const struct dap_process *own = &adapter->processes[process->rank];
		enum stop_kind kind = process->last.stop.kind;
		int worth = !own->has_news ? 0
					   : 1 + (process->rank == adapter->own_rank) +
						     2 * (kind != STOP_INTERRUPT) +
						     4 * is_exception(&process->last.stop);
		is_elsewhere |= own->is_shown_stopped && !own->has_news;
		if (worth > best) {
			best = worth;
			leader = process;
		}
	}
	*takes_focus_out = leader && (!is_elsewhere || leader->rank == adapter->own_rank ||
				      is_exception(&leader->last.stop));
	return leader;
}

static int tell_stops(struct adapter *adapter)
{
	bool takes_focus = false;
	const struct debuggee *leader = choose_leader(adapter, &takes_focus);
	struct ranks running = session_ranks(&adapter->session, NULL, DEBUGGEE_RUNNING);
	bool is_of_all = !ranks_count(&running);
	int64_t waited_ms = (now_ns() - adapter->news_ns) / NS_PER_MS;
	if (leader && !is_of_all && waited_ms < SETTLE_MS)
		return (int)(SETTLE_MS - waited_ms);
	adapter->news_ns = 0;
	if (!leader)
		return -1;
	dap_streams_flush(&adapter->streams);
	if (!adapter->processes[leader->rank].was_refocused)
		tell_values(adapter, leader);
	tell_stop(adapter, leader, takes_focus, is_of_all);
	VEC_FOR(process, &adapter->session.processes) {
		struct dap_process *own = &adapter->processes[process->rank];
		if (own->has_news && process != leader &&
		    (!is_of_all || is_exception(&process->last.stop)))
			tell_stop(adapter, process, false, false);
		own->is_shown_stopped |= own->has_news;
		own->has_news = own->was_refocused = false;
	}
	adapter->awaits_entry &= !is_of_all;
	dap_marks_sweep(adapter);
	return -1;
}

static void tell_of_threads(struct adapter *adapter, unsigned rank, bool has_ended)
{
	VEC_FOR(thread, &adapter->threads) {
		int number = (int)(thread - adapter->threads.items) + 1;
		if (thread->rank != rank || !thread->is_listed)
			continue;
		dap_write_event(
			&adapter->writer, has_ended ? "thread" : "continued",
			has_ended ? json_pack("{si ss}", "threadId", number, "reason", "exited")
				  : json_pack("{si sb}", "threadId", number, "allThreadsContinued",
					      false));
		thread->is_listed = !has_ended;
	}
}

static void tell_resumed(struct adapter *adapter)
{
	struct ranks resumed = { 0 };
	bool is_any_stopped = false;
	VEC_FOR(process, &adapter->session.processes) {
		struct dap_process *own = &adapter->processes[process->rank];
		bool is_stopped = process->state == DEBUGGEE_STOPPED;
		/* A second stop with no word between would look like another thread's. */
		if (own->is_shown_stopped && (!is_stopped || own->has_news)) {
			ranks_add(&resumed, process->rank);
			own->is_shown_stopped = false;
		}
		if (!is_stopped)
			*own = (struct dap_process){ 0 };
		is_any_stopped |= own->is_shown_stopped;
	}
	if (is_any_stopped) {
		RANKS_FOR(rank, &resumed)
			tell_of_threads(adapter, rank, false);
	} else if (ranks_count(&resumed)) {
		dap_write_event(&adapter->writer, "continued",
				json_pack("{si sb}", "threadId", 1, "allThreadsContinued", true));
		adapter->spent_handles += adapter->handles.count;
		adapter->handles.count = 0;
		arena_deinit(&adapter->handle_arena);
	}
}

/* As a shell has it. */
static int exit_code_of(const struct debug_event *end)
{
	int number = debug_signal_number(end->text);
	if (number)
		return 128 + number;
	return end->text && !end->exit_code ? 128 : end->exit_code;
}

static bool tell_end(struct adapter *adapter)
{
	bool is_over = true, is_known = true;
	int code = 0;
	VEC_FOR(process, &adapter->session.processes) {
		if (process->state != DEBUGGEE_ENDED && process->state != DEBUGGEE_LOST) {
			is_over = false;
			continue;
		}
		tell_of_threads(adapter, process->rank, true);
		is_known &= process->last.kind == DEBUG_ENDED;
		code = code ? code : exit_code_of(&process->last);
	}
	if (!is_over && !adapter->prompt.quits)
		return false;
	dap_close_session(adapter);
	if (is_over && is_known)
		dap_write_event(&adapter->writer, "exited", json_pack("{si}", "exitCode", code));
	dap_write_event(&adapter->writer, "terminated", NULL);
	return true;
}

int dap_announce(struct adapter *adapter)
{
	if (!adapter->was_started || tell_end(adapter))
		return -1;
	tell_resumed(adapter);
	return tell_stops(adapter);
}

struct err *dap_hold(struct adapter *adapter)
{
	struct session *session = &adapter->session;
	/* An attach's own stop, or one that has just happened, needs no interruption. */
	for (bool had_event = true; had_event;)
		TRY(dap_await_event(adapter, 0, -1, &had_event));
	struct ranks running = session_ranks(session, NULL, DEBUGGEE_RUNNING);
	if (adapter->was_started) {
		/* A step cannot be taken up again, so its end shows as a pause. */
		RANKS_FOR(rank, &running)
			adapter->processes[rank].is_held =
				!session->processes.items[rank].is_stepping;
		TRY(session_interrupt(session, &running));
	}
	for (int64_t end_ns = now_ns() + HOLD_MS * NS_PER_MS; ranks_count(&running);
	     running = session_ranks(session, NULL, DEBUGGEE_RUNNING)) {
		if (now_ns() >= end_ns)
			return err_new(ERR_OS, "the program does not stop for its breakpoints");
		TRY(dap_await_event(adapter, (int)((end_ns - now_ns()) / NS_PER_MS), -1,
				    &(bool){ false }));
	}
	return NULL;
}

void dap_release(struct adapter *adapter)
{
	struct ranks held = { 0 };
	VEC_FOR(process, &adapter->session.processes) {
		if (adapter->processes[process->rank].is_held)
			ranks_add(&held, process->rank);
		adapter->processes[process->rank].is_held = false;
	}
	if (ranks_count(&held))
		err_free(session_resume(&adapter->session, &held, RESUME_CONTINUE, NULL));
}

DAP_REQUEST(dap_exception_info)
{
	struct debuggee *process = NULL;
	TRY(dap_find_thread(adapter, dap_number(arguments, "threadId", 0), &process));
	const struct debug_stop *stop = &process->last.stop;
	const char *filter = filter_of(stop, dap_mark_of(adapter, stop->breakpoint));
	if (process->state != DEBUGGEE_STOPPED || !(filter || is_exception(stop)))
		return err_new(ERR_NOT_FOUND, "the thread has not stopped at an exception");
	return dap_answer(json_pack("{so so* ss}", "exceptionId", dap_text(filter ?: stop->name),
				    "description", dap_optional_text(stop->text), "breakMode",
				    "always"),
			  body_out);
}
