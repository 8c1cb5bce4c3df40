#include "debug/unattended/unattended.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "debug/parallel/faults.h"
#include "debug/prompt/prompt.h"
#include "debug/signals.h"
#include "debug/unattended/report.h"

enum {
	/* After a failure the others may run so long, to fail alike or to reach their next wait. */
	GRACE_MS = 1000,
	STOPPING_MS = 30000,
	SECOND_LOOK_MS = 500,
	MOST_TRACES = 100000,
};

struct watch {
	const struct unattended_options *options;
	struct session *session;
	struct report report;
	int64_t failed_ms; /* 0 until something has failed */
	bool is_stopping;
};

static void watch_deinit(struct watch *watch)
{
	report_deinit(&watch->report);
}

static int64_t now_ms(void)
{
	return clock_read_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

static bool is_crash_signal(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
	       number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

static bool are_same(const char *left, const char *right)
{
	return strcmp(left ?: "", right ?: "") == 0;
}

static struct err *add_incident(struct report *report, unsigned rank, struct incident incident)
{
	VEC_FOR(other, &report->incidents)
		if (are_same(other->name, incident.name) && are_same(other->text, incident.text) &&
		    are_same(other->place.file, incident.place.file) &&
		    other->place.line == incident.place.line) {
			ranks_add(&other->ranks, rank);
			return NULL;
		}
	const char **texts[] = { &incident.name,	   &incident.text,
				 &incident.place.function, &incident.place.module,
				 &incident.place.file,	   &incident.place.path };
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		size_t length = *texts[i] ? strlen(*texts[i]) : 0;
		length -= length && (*texts[i])[length - 1] == '\n';
		if (*texts[i] && !(*texts[i] = arena_copy(&report->arena, *texts[i], length)))
			return err_no_memory();
	}
	ranks_add(&incident.ranks, rank);
	return vec_push(&report->incidents, incident);
}

static struct err *fail(struct watch *watch, unsigned rank, struct incident incident)
{
	watch->failed_ms = now_ms();
	return add_incident(&watch->report, rank, incident);
}

static void resume(struct watch *watch, const struct debuggee *process)
{
	struct ranks one = { 0 };
	ranks_add(&one, process->rank);
	err_free(session_resume(watch->session, &one, RESUME_CONTINUE, NULL));
}

/*
 * gdb keeps SIGINT for itself. From the terminal that the program has borrowed it is meant for
 * Warpline, and any other is the program's. False if the stop had another cause.
 */
static bool take_sigint(struct watch *watch, struct debuggee *process)
{
	int64_t number = 0, code = 0;
	err_free(peek_number(process->target, "$_siginfo.si_signo", &number));
	err_free(peek_number(process->target, "$_siginfo.si_code", &code));
	if (number != SIGINT)
		return false;
	if (code == SI_KERNEL && watch->session->terminal.is_usable) {
		watch->report.outcome = OUTCOME_INTERRUPTED;
		watch->report.status = 128 + SIGINT;
		return true;
	}
	AUTO(arena_deinit) struct arena arena = { 0 };
	const char *text = NULL;
	err_free(peek_console(process->target, "handle SIGINT pass", &arena, &text));
	resume(watch, process);
	err_free(peek_console(process->target, "handle SIGINT nopass", &arena, &text));
	return true;
}

/* A stop that is no failure is passed over; with a signal, the program gets it. */
static struct err *take_stop(struct watch *watch, struct debuggee *process)
{
	const struct debug_stop *stop = &process->last.stop;
	struct incident incident = { .kind = INCIDENT_FAULT,
				     .name = stop->name,
				     .text = stop->text,
				     .focus = stop->focus,
				     .status = 1 };
	int number = debug_signal_number(stop->name);
	bool is_crash = is_crash_signal(number),
	     is_leak = stop->kind == STOP_FAULT && are_same(stop->name, FAULT_LEAK);
	if (stop->kind == STOP_INTERRUPT && !watch->is_stopping && !watch->report.outcome &&
	    take_sigint(watch, process))
		return NULL;
	if (is_leak)
		TRY(add_incident(&watch->report, process->rank, incident));
	if (is_leak || (stop->kind != STOP_FAULT && !(stop->kind == STOP_SIGNAL && is_crash))) {
		if (!watch->is_stopping || is_leak)
			resume(watch, process);
		else
			process->last.stop.kind = STOP_INTERRUPT;
		return NULL;
	}

	AUTO(arena_deinit) struct arena arena = { 0 };
	struct probe probe;
	incident.place = stop->frame;
	err_free(select_own_frame(process->target, &arena, &incident.place, &(unsigned){ 0 }));
	if (stop->kind == STOP_SIGNAL) {
		incident.kind = INCIDENT_SIGNAL;
		incident.status = 128 + number;
	} else if (are_same(stop->name, FAULT_ABORT) && peek_probe(process->target, &probe)) {
		incident.status = probe.code & 0xff ?: 1;
	}
	return fail(watch, process->rank, incident);
}

static struct err *take_end(struct watch *watch, const struct debuggee *process)
{
	const struct debug_event *last = &process->last;
	char name[32];
	snprintf(name, sizeof(name), "exit status %d", last->exit_code);
	if (last->kind == DEBUG_LOST)
		return fail(watch, process->rank,
			    (struct incident){
				    .kind = INCIDENT_LOST, .name = last->text, .status = 1 });
	if (last->text)
		return fail(watch, process->rank,
			    (struct incident){ .kind = INCIDENT_KILLED,
					       .name = last->text,
					       .status = 128 + debug_signal_number(last->text) });
	if (last->exit_code && watch->session->is_job)
		return fail(watch, process->rank,
			    (struct incident){ .kind = INCIDENT_EXIT,
					       .name = name,
					       .status = last->exit_code });
	watch->report.status = last->exit_code;
	return NULL;
}

static struct err *take_text(struct watch *watch, const struct session_event *event)
{
	struct report *report = &watch->report;
	const char *text = event->event.text;
	size_t length = strlen(text);
	FILE *out = event->is_trace ? watch->options->log : stderr;
	if (event->is_trace && watch->session->is_job)
		fprintf(out, "[%u] ", event->process->rank);
	prompt_put(out, text);
	fflush(out);
	if (!event->is_trace || report->trace_count++ >= MOST_TRACES)
		return NULL;
	struct trace_line line = { event->process->rank,
				   arena_copy(&report->arena, text, length - 1) };
	return line.text ? vec_push(&report->traces, line) : err_no_memory();
}

/* A deadline of 0 is none. */
static struct err *take_event(struct watch *watch, int64_t deadline_ms, int wake_fd)
{
	struct session_event event;
	int timeout_ms = deadline_ms ? (int)MIN(MAX(deadline_ms - now_ms(), 0), INT32_MAX) : -1;
	TRY(session_wait(watch->session, timeout_ms, wake_fd, &event));
	switch (event.event.kind) {
	case DEBUG_TEXT:
		return take_text(watch, &event);
	case DEBUG_STOPPED:
		return take_stop(watch, event.process);
	case DEBUG_ENDED:
	case DEBUG_LOST:
		return take_end(watch, event.process);
	default:
		return NULL;
	}
}

static bool any_runs(const struct session *session)
{
	VEC_FOR(process, &session->processes)
		if (process->state == DEBUGGEE_RUNNING)
			return true;
	return false;
}

static struct err *follow(struct watch *watch)
{
	const struct unattended_options *options = watch->options;
	struct report *report = &watch->report;
	int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
	int64_t limit_ms =
		options->timeout_ns ? (start_ns + options->timeout_ns) / NS_PER_MS + 1 : 0;
	while (any_runs(watch->session) && !report->outcome) {
		unsigned char number = 0;
		if (read(options->signal_fd, &number, 1) == 1 && number != SIGPIPE) {
			report->outcome = OUTCOME_INTERRUPTED;
			report->status = 128 + number;
		} else if (watch->failed_ms && now_ms() >= watch->failed_ms + GRACE_MS) {
			break;
		} else if (!watch->failed_ms && limit_ms && now_ms() >= limit_ms) {
			report->outcome = OUTCOME_TIMEOUT;
			report->status = UNATTENDED_TIMEOUT_STATUS;
		} else {
			TRY(take_event(watch,
				       watch->failed_ms ? watch->failed_ms + GRACE_MS : limit_ms,
				       options->signal_fd));
		}
	}
	report->wall_ns = clock_read_ns(CLOCK_MONOTONIC) - start_ns;
	return NULL;
}

/* A process that does not stop is left out of the report. */
static struct err *stop_all(struct watch *watch)
{
	struct ranks all = ranks_all(watch->session->processes.count);
	watch->is_stopping = true;
	for (int64_t end_ms = now_ms() + STOPPING_MS;
	     any_runs(watch->session) && now_ms() < end_ms;) {
		/* One that was passing a tracepoint has been resumed. */
		err_free(session_interrupt(watch->session, &all));
		for (int64_t again_ms = now_ms() + GRACE_MS;
		     any_runs(watch->session) && now_ms() < again_ms;)
			TRY(take_event(watch, again_ms, -1));
	}
	return NULL;
}

/* Ranks can be caught in calls that MPI lets end early, as it does small sends. */
static struct err *confirm_deadlocks(struct watch *watch)
{
	struct report *report = &watch->report;
	if (!watch->session->is_job || !report->waits.deadlocks.count || report->incidents.count)
		return NULL;
	watch->is_stopping = false;
	err_free(session_resume(watch->session, &report->snapshots.taken, RESUME_CONTINUE, NULL));
	for (int64_t end_ms = now_ms() + SECOND_LOOK_MS;
	     any_runs(watch->session) && now_ms() < end_ms;)
		TRY(take_event(watch, end_ms, -1));
	TRY(stop_all(watch));
	RANKS_FOR(rank, &report->snapshots.taken) {
		struct snapshot *snapshot = &report->snapshots.ranks[rank];
		struct probe probe;
		snapshot->has_gone_on = !peek_probe(snapshot->process->target, &probe) ||
					probe.calls != snapshot->probe.calls;
	}
	debug_waits_deinit(&report->waits);
	report->waits = (struct debug_waits){ 0 };
	return debug_waits_find(&report->waits, &report->traffic);
}

static struct err *put_reports(const struct unattended_options *options,
			       const struct report *report)
{
	if (options->text && (report->outcome || report->incidents.count))
		TRY(report_put(options->text, report));
	if (options->json)
		TRY(report_put_json(options->json, report));
	TRY(options->html ? report_put_html(options->html, report) : NULL);
	fflush(NULL);
	return NULL;
}

struct err *unattended_run(struct session *session, const struct unattended_options *options,
			   int *status_out)
{
	AUTO(watch_deinit) struct watch watch = { options, session, .report.session = session };
	struct report *report = &watch.report;
	struct ranks all = ranks_all(session->processes.count);
	for (char *const *trace = options->traces; trace && *trace; trace++)
		TRY(session_trace(session, &all, *trace, &(struct breakpoint *){ NULL }));
	if (session->options.pid || session->options.core) {
		/* They begin with a stop. Without a time to wait, it is the one to report. */
		watch.is_stopping = !options->timeout_ns || session->options.core;
		watch.report.outcome = watch.is_stopping ? OUTCOME_EXAMINED : OUTCOME_EXITED;
		while (watch.is_stopping && any_runs(session))
			TRY(take_event(&watch, 0, -1));
	} else {
		TRY(session_start(session, NULL, false));
	}
	TRY(follow(&watch));
	TRY(stop_all(&watch));

	if (report->incidents.count && (!report->outcome || report->outcome == OUTCOME_EXAMINED)) {
		report->outcome = OUTCOME_FAILED;
		report->status = report->incidents.items[0].status;
	}
	struct ranks ended = session_ranks(session, NULL, DEBUGGEE_ENDED);
	if (ranks_count(&ended) < session->processes.count)
		TRY(report_gather(report));
	TRY(confirm_deadlocks(&watch));
	if (report->outcome == OUTCOME_EXAMINED)
		report->status = report->waits.deadlocks.count != 0;
	*status_out = report->status;
	return put_reports(options, report);
}
