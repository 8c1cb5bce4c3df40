#include "debug/session.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "debug/emulated/emulated.h"
#include "debug/parallel/faults.h"

enum { MOST_THREADS = 128 };

struct err *session_init(struct session *session, const struct debug_options *options)
{
	struct debuggee process = { 0 };
	*session = (struct session){ .options = *options };
	TRY(debug_job_recognise(options, &session->is_job));
	TRY(session_add_probes(session));
	if (session->is_job)
		return session_start_job(session);
	if (!options->pid && !options->core)
		terminal_init(&session->terminal, options->streams[0]);
	session->options.takes_terminal = session->terminal.is_usable;
	TRY(vec_reserve(&session->processes, 1));
	TRY((options->emulates ? emulated_target_launch : gdb_target_launch)(&session->options,
									     &process.target));
	/* It counts as running until its first stop has been heard. */
	process.state = options->pid || options->core ? DEBUGGEE_RUNNING : DEBUGGEE_LOADED;
	return vec_push(&session->processes, process);
}

static struct err *close_process(struct debuggee *process, void *context)
{
	(void)context;
	if (process->target)
		TARGET(process->target, close);
	arena_deinit(&process->arena);
	vec_deinit(&process->sites);
	return NULL;
}

void session_deinit(struct session *session)
{
	struct ranks all = ranks_all(session->processes.count);
	err_free(session_each(session, &all, close_process, NULL));
	session_end_job(session);
	terminal_take_back(&session->terminal);
	vec_deinit(&session->processes);
	vec_deinit(&session->breakpoints);
	pool_deinit(&session->remarks);
	arena_deinit(&session->arena);
	arena_deinit(&session->event_arena);
}

struct ranks session_ranks(const struct session *session, const struct ranks *among,
			   enum debuggee_state state)
{
	struct ranks ranks = { 0 };
	VEC_FOR(process, &session->processes)
		if (process->state == state && (!among || ranks_has(among, process->rank)))
			ranks_add(&ranks, process->rank);
	return ranks;
}

struct crew {
	struct session *session;
	const struct ranks *ranks;
	struct err *(*visit)(struct debuggee *process, void *context);
	void *context;
	atomic_size_t next;
	pthread_mutex_t lock;
	struct err *err;
	size_t failed_rank;
};

static void *work(void *argument)
{
	struct crew *crew = argument;
	for (size_t rank; (rank = crew->next++) < crew->session->processes.count;) {
		if (!ranks_has(crew->ranks, rank))
			continue;
		struct err *err = crew->visit(&crew->session->processes.items[rank], crew->context);
		pthread_mutex_lock(&crew->lock);
		if (err && (!crew->err || rank < crew->failed_rank)) {
			err_free(crew->err);
			crew->err = TAKE(err);
			crew->failed_rank = rank;
		}
		pthread_mutex_unlock(&crew->lock);
		err_free(err);
	}
	return NULL;
}

struct err *session_each(struct session *session, const struct ranks *ranks,
			 struct err *(*visit)(struct debuggee *process, void *context),
			 void *context)
{
	struct crew crew = { session, ranks, visit, context, .lock = PTHREAD_MUTEX_INITIALIZER };
	pthread_t threads[MOST_THREADS];
	size_t count = 0, wanted = MIN(ranks_count(ranks), MOST_THREADS);
	while (count + 1 < wanted && pthread_create(&threads[count], NULL, work, &crew) == 0)
		count++;
	work(&crew);
	while (count--)
		pthread_join(threads[count], NULL);
	return session->is_job ? err_wrap(crew.err, "rank %zu", crew.failed_rank) : crew.err;
}

struct order {
	enum resume how;
	const char *text;
	bool stops_at_main;
};

static struct err *start_process(struct debuggee *process, void *context)
{
	const struct order *order = context;
	TRY(TARGET(process->target, start, order->text, order->stops_at_main));
	process->state = DEBUGGEE_RUNNING;
	process->is_stepping = false;
	return NULL;
}

struct err *session_start(struct session *session, const char *arguments, bool stops_at_main)
{
	struct ranks all = ranks_all(session->processes.count);
	struct order order = { .text = arguments, .stops_at_main = stops_at_main };
	if (session->is_job)
		TRY(session_renew_job(session));
	VEC_FOR(breakpoint, &session->breakpoints)
		breakpoint->hits = 0;
	terminal_lend(&session->terminal, 0);
	struct err *err = session_each(session, &all, start_process, &order);
	if (err)
		terminal_take_back(&session->terminal);
	return err;
}

static struct err *resume_process(struct debuggee *process, void *context)
{
	const struct order *order = context;
	TRY(TARGET(process->target, resume, order->how, order->text));
	process->state = DEBUGGEE_RUNNING;
	process->is_stepping = order->how != RESUME_CONTINUE;
	return NULL;
}

struct err *session_resume(struct session *session, const struct ranks *ranks, enum resume how,
			   const char *place)
{
	struct ranks stopped = session_ranks(session, ranks, DEBUGGEE_STOPPED);
	if (ranks_has(&stopped, 0))
		terminal_lend(&session->terminal, session->processes.items[0].target->pid);
	struct err *err = session_each(session, &stopped, resume_process,
				       &(struct order){ .how = how, .text = place });
	if (err)
		terminal_take_back(&session->terminal);
	return err;
}

static struct err *interrupt_process(struct debuggee *process, void *context)
{
	(void)context;
	process->is_interrupted = process->state == DEBUGGEE_RUNNING;
	return process->is_interrupted ? TARGET(process->target, interrupt) : NULL;
}

struct err *session_interrupt(struct session *session, const struct ranks *ranks)
{
	return session_each(session, ranks, interrupt_process, NULL);
}

static struct err *kill_process(struct debuggee *process, void *context)
{
	(void)context;
	if (process->state != DEBUGGEE_RUNNING && process->state != DEBUGGEE_STOPPED)
		return NULL;
	TRY(TARGET(process->target, kill));
	process->state = DEBUGGEE_RUNNING;
	return NULL;
}

struct err *session_kill(struct session *session, const struct ranks *ranks)
{
	return session_each(session, ranks, kill_process, NULL);
}

static struct err *take_in(struct session *session, struct session_event *event)
{
	struct debuggee *process = event->process;
	TRY(session_note_breakpoint(session, event));
	switch (event->event.kind) {
	case DEBUG_RUNNING:
		process->state = DEBUGGEE_RUNNING;
		terminal_lend(&session->terminal, process->target->pid);
		return NULL;
	case DEBUG_STOPPED:
		process->state = DEBUGGEE_STOPPED;
		if (session->options.preloads)
			err_free(faults_explain(process->target, &session->event_arena,
						&event->event.stop));
		break;
	case DEBUG_ENDED:
	case DEBUG_DETACHED:
		process->state = DEBUGGEE_ENDED;
		break;
	case DEBUG_LOST:
		process->state = DEBUGGEE_LOST;
		break;
	default:
		return NULL;
	}
	terminal_take_back(&session->terminal);
	arena_deinit(&process->arena);
	process->arena = session->event_arena;
	session->event_arena = (struct arena){ 0 };
	process->last = event->event;
	event->was_interrupted = process->is_interrupted;
	process->is_interrupted = false;
	return NULL;
}

/* The engines of all ranks make the same remarks. */
static bool is_repeated(struct session *session, const struct debug_event *event)
{
	uint32_t count = pool_count(&session->remarks), id = count + 1;
	if (session->is_job && event->kind == DEBUG_TEXT)
		err_free(pool_intern(&session->remarks, event->text, strlen(event->text), &id));
	return id <= count;
}

/* Starts with the process that spoke last, as it is the likeliest to have more. */
static struct err *ask_around(struct session *session, struct session_event *event)
{
	if (session->job.remark) {
		event->process = session->processes.items;
		event->event =
			(struct debug_event){ DEBUG_TEXT, .text = TAKE(session->job.remark) };
		return NULL;
	}
	for (size_t asked = 0, count = session->processes.count; asked < count; asked++) {
		struct debuggee *process = &session->processes.items[session->next_asked % count];
		for (bool is_old = process->state != DEBUGGEE_LOST; is_old;
		     is_old = is_repeated(session, &event->event))
			TRY(TARGET(process->target, next_event, &session->event_arena,
				   &event->event));
		if (event->event.kind != DEBUG_NOTHING) {
			event->process = process;
			return take_in(session, event);
		}
		session->next_asked++;
	}
	return NULL;
}

struct err *session_wait(struct session *session, int timeout_ms, int wake_fd,
			 struct session_event *event_out)
{
	AUTO(vec_deinit) VEC(struct pollfd) wanted = { 0 };
	int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + timeout_ms * NS_PER_MS;
	TRY(vec_push(&wanted, (struct pollfd){ wake_fd, POLLIN, 0 }));
	VEC_FOR(process, &session->processes)
		if (process->state != DEBUGGEE_LOST)
			TRY(vec_push(&wanted, (struct pollfd){ process->target->fd, POLLIN, 0 }));
	for (;;) {
		arena_deinit(&session->event_arena);
		*event_out = (struct session_event){ 0 };
		TRY(ask_around(session, event_out));
		if (event_out->process)
			return NULL;
		int64_t left_ms =
			(end_ns - clock_read_ns(CLOCK_MONOTONIC) + NS_PER_MS - 1) / NS_PER_MS;
		int ready = poll(wanted.items, wanted.count,
				 timeout_ms < 0 ? -1 : (int)MAX(left_ms, 0));
		if (ready < 0 && errno != EINTR)
			return err_os(errno, "cannot wait for the program");
		if (ready <= 0 || wanted.items[0].revents)
			return NULL;
	}
}
