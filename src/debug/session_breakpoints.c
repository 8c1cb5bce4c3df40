/* The user's breakpoints, each with one number in all the processes that have it. */
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/str.h"
#include "debug/session.h"

struct breakpoint *session_breakpoint(struct session *session, int number)
{
	VEC_FOR(breakpoint, &session->breakpoints)
		if (breakpoint->number == number)
			return breakpoint;
	return NULL;
}

const char *session_place(const struct session *session, struct arena *arena, const char *place)
{
	if (!str_starts(place, "kernel "))
		return place;
	return arena_printf(arena, "%s%s", session->options.steps_opencl ? "_pocl_kernel_" : "",
			    place + 7 + strspn(place + 7, " "));
}

static struct site_link *link_of(struct debuggee *process, int number, int id)
{
	VEC_FOR(link, &process->sites)
		if (link->number == number || link->id == id)
			return link;
	return NULL;
}

static void unlink_site(struct debuggee *process, struct site_link *link)
{
	*link = process->sites.items[--process->sites.count];
}

static void forget(struct session *session, struct breakpoint *breakpoint)
{
	struct breakpoint *end = session->breakpoints.items + --session->breakpoints.count;
	memmove(breakpoint, breakpoint + 1, (size_t)(end - breakpoint) * sizeof(*breakpoint));
}

static const char *keep(struct session *session, const char *text)
{
	return text ? arena_strdup(&session->arena, text) : NULL;
}

static void keep_site(struct session *session, struct breakpoint *breakpoint,
		      struct break_site site)
{
	const struct break_site *old = &breakpoint->site;
	if (old->id && old->frame.address == site.frame.address && old->count == site.count)
		return;
	site.place = NULL;
	site.id = breakpoint->number;
	site.frame.function = keep(session, site.frame.function);
	site.frame.module = keep(session, site.frame.module);
	site.frame.file = keep(session, site.frame.file);
	site.frame.path = keep(session, site.frame.path);
	breakpoint->site = site;
}

struct errand {
	struct breakpoint breakpoint;
	struct arena arena; /* for the site in the first rank */
};

static struct err *refuse_running(const struct session *session, const struct ranks *ranks)
{
	struct ranks running = session_ranks(session, ranks, DEBUGGEE_RUNNING);
	return ranks_count(&running) ? err_new(ERR_NOT_FOUND, "breakpoints cannot change while the "
							      "program runs; interrupt it first")
				     : NULL;
}

static struct err *add_site(struct debuggee *process, void *context)
{
	struct errand *errand = context;
	struct breakpoint *breakpoint = &errand->breakpoint;
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct break_site site;
	bool is_first = process->rank == ranks_next(&breakpoint->ranks, 0);
	TRY(vec_reserve(&process->sites, process->sites.count + 1));
	TRY(TARGET(process->target, add_breakpoint, &breakpoint->request,
		   is_first ? &errand->arena : &arena, &site));
	if (is_first)
		breakpoint->site = site;
	return vec_push(&process->sites, (struct site_link){ breakpoint->number, site.id,
							     breakpoint->request.ignore_count });
}

static struct err *remove_site(struct debuggee *process, void *context)
{
	struct site_link *link = link_of(process, *(int *)context, 0);
	if (!link)
		return NULL;
	int id = link->id;
	unlink_site(process, link);
	return process->state == DEBUGGEE_LOST ? NULL
					       : TARGET(process->target, remove_breakpoint, id);
}

static struct err *enter(struct session *session, struct breakpoint breakpoint,
			 struct break_site site)
{
	struct break_request *request = &breakpoint.request;
	breakpoint.site = (struct break_site){ 0 };
	keep_site(session, &breakpoint, site);
	const char **texts[] = { &request->place, &request->condition, &breakpoint.log };
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		if (*texts[i] && !(*texts[i] = keep(session, *texts[i])))
			return err_no_memory();
	TRY(vec_push(&session->breakpoints, breakpoint));
	session->last_number = breakpoint.number;
	return NULL;
}

struct err *session_break(struct session *session, const struct ranks *ranks,
			  const struct break_request *request, const char *log,
			  struct breakpoint **breakpoint_out)
{
	int number = session->last_number + 1;
	struct errand errand = { .breakpoint = {
					 .number = number, .request = *request, .log = log } };
	TRY(refuse_running(session, ranks));
	VEC_FOR(process, &session->processes)
		if (ranks_has(ranks, process->rank) && process->state != DEBUGGEE_LOST)
			ranks_add(&errand.breakpoint.ranks, process->rank);
	if (!ranks_count(&errand.breakpoint.ranks))
		return err_new(ERR_ELSEWHERE, "gdb has gone");
	struct err *err = session_each(session, &errand.breakpoint.ranks, add_site, &errand);
	err = err ?: enter(session, errand.breakpoint, errand.breakpoint.site);
	arena_deinit(&errand.arena);
	if (err)
		err_free(session_each(session, ranks, remove_site, &number));
	else
		*breakpoint_out = session_breakpoint(session, number);
	return err;
}

struct err *session_trace(struct session *session, const struct ranks *ranks, const char *text,
			  struct breakpoint **breakpoint_out)
{
	AUTO(mem_release) char *copy = mem_strdup(text);
	if (!copy)
		return err_no_memory();
	char *log = copy + strcspn(copy, " ");
	if (*log)
		*log++ = 0;
	log += strspn(log, " ");
	struct break_request request = { BREAK_CODE, .place = copy };
	if (str_starts(log, "if ")) {
		request.condition = log + 3;
		log = strstr(log, " \"");
		if (log)
			*log++ = 0;
	}
	if (!log || !*log || !*copy)
		return err_new(ERR_USAGE, "a tracepoint is a place and a text, as in "
					  "heat.c:40 if i > 9 \"u is {u[i]}\"");
	size_t length = strlen(log);
	if (length > 1 && *log == '"' && log[length - 1] == '"') {
		log[length - 1] = 0;
		log++;
	}
	return session_break(session, ranks, &request, log, breakpoint_out);
}

static struct err *change_site(struct debuggee *process, void *context)
{
	const struct breakpoint *breakpoint = context;
	struct site_link *link = link_of(process, breakpoint->number, 0);
	if (!link || process->state == DEBUGGEE_LOST)
		return NULL;
	link->ignore_count = breakpoint->request.ignore_count;
	return TARGET(process->target, change_breakpoint, link->id, &breakpoint->request);
}

struct err *session_change_breakpoint(struct session *session, int number,
				      const struct break_request *request)
{
	struct breakpoint *breakpoint = session_breakpoint(session, number);
	if (!breakpoint)
		return err_new(ERR_NOT_FOUND, "No breakpoint number %d.", number);
	TRY(refuse_running(session, &breakpoint->ranks));
	struct breakpoint changed = *breakpoint;
	changed.request.ignore_count = request->ignore_count;
	changed.request.is_disabled = request->is_disabled;
	changed.request.condition = keep(session, request->condition);
	if (request->condition && !changed.request.condition)
		return err_no_memory();
	struct err *err = session_each(session, &changed.ranks, change_site, &changed);
	if (err)
		err_free(session_each(session, &breakpoint->ranks, change_site, breakpoint));
	else
		*breakpoint = changed;
	return err;
}

struct err *session_remove_breakpoint(struct session *session, int number)
{
	struct breakpoint *breakpoint = session_breakpoint(session, number);
	if (!breakpoint)
		return err_new(ERR_NOT_FOUND, "No breakpoint number %d.", number);
	TRY(refuse_running(session, &breakpoint->ranks));
	struct err *err = session_each(session, &breakpoint->ranks, remove_site, &number);
	forget(session, breakpoint);
	return err;
}

/* Takes in one that gdb made by itself: in ~/.gdbinit, by `rbreak`, or in a command of the user's.
 */
static struct err *adopt(struct session *session, struct debuggee *process, struct break_site site)
{
	struct breakpoint breakpoint = { .number = MAX(session->last_number + 1, site.id),
					 .request.place = site.place };
	ranks_add(&breakpoint.ranks, process->rank);
	TRY(enter(session, breakpoint, site));
	return vec_push(&process->sites,
			(struct site_link){ breakpoint.number, site.id, site.ignore_count });
}

/* The end of the {EXPRESSION} that starts at `text`, which may hold braces of its own; or NULL. */
static const char *closing_brace(const char *text)
{
	for (int depth = 0; *text; text++)
		if (!(depth += (*text == '{') - (*text == '}')))
			return text;
	return NULL;
}

/* NULL if memory ran out. */
static const char *filled_in(struct target *target, const char *log, struct arena *arena)
{
	const char *text = "", *open, *close;
	for (; text && (open = strchr(log, '{')) && (close = closing_brace(open));
	     log = close + 1) {
		struct debug_value value = { .text = "" };
		const char *expression = arena_copy(arena, open + 1, (size_t)(close - open - 1));
		AUTO(err_release)
		struct err *err = expression ? TARGET(target, evaluate, expression, arena, &value)
					     : err_no_memory();
		text = arena_printf(arena, err ? "%s%.*s<%s>" : "%s%.*s%s", text, (int)(open - log),
				    log, err ? err_message(err) : value.text);
	}
	return text ? arena_printf(arena, "%s%s\n", text, log) : NULL;
}

/* A step that meets a tracepoint ends there, since the engine has forgotten where it was going. */
static struct err *trace(struct session *session, const char *log, struct session_event *event)
{
	struct debuggee *process = event->process;
	const char *text = filled_in(process->target, log, &session->event_arena);
	if (!text)
		return err_no_memory();
	if (process->is_stepping) {
		event->event.stop.kind = STOP_STEP;
		event->event.stop.text = arena_copy(&session->event_arena, text, strlen(text) - 1);
		return NULL;
	}
	event->is_trace = true;
	event->event.kind = DEBUG_TEXT;
	event->event.text = text;
	TRY(TARGET(process->target, resume, RESUME_CONTINUE, NULL));
	/* One that came while it stood at the tracepoint found nothing to stop. */
	return process->is_interrupted ? TARGET(process->target, interrupt) : NULL;
}

static struct err *note_hit(struct session *session, struct session_event *event)
{
	struct debug_stop *stop = &event->event.stop;
	struct site_link *link = link_of(event->process, 0, stop->breakpoint);
	struct breakpoint *breakpoint = link ? session_breakpoint(session, link->number) : NULL;
	/* The engine spoke of it by its own number. */
	stop->is_told &= !breakpoint || breakpoint->number == stop->breakpoint;
	stop->breakpoint = breakpoint ? breakpoint->number : 0;
	if (!breakpoint) {
		stop->kind = stop->kind == STOP_BREAKPOINT ? STOP_STEP : stop->kind;
		return NULL;
	}
	const char *log = breakpoint->log;
	breakpoint->hits++;
	breakpoint->request.ignore_count = 0;
	if (stop->is_spent) {
		unlink_site(event->process, link);
		ranks_remove(&breakpoint->ranks, event->process->rank);
		if (!ranks_count(&breakpoint->ranks))
			forget(session, breakpoint);
	}
	return log ? trace(session, log, event) : NULL;
}

struct err *session_note_breakpoint(struct session *session, struct session_event *event)
{
	struct break_site *site = &event->event.site;
	if (event->event.kind == DEBUG_STOPPED && event->event.stop.breakpoint)
		return note_hit(session, event);
	if (event->event.kind != DEBUG_SITE_MOVED)
		return NULL;
	if (site->place && !link_of(event->process, 0, site->id))
		TRY(adopt(session, event->process, *site));
	struct site_link *link = link_of(event->process, 0, site->id);
	struct breakpoint *breakpoint = link ? session_breakpoint(session, link->number) : NULL;
	if (breakpoint && site->ignore_count < link->ignore_count) {
		breakpoint->hits += link->ignore_count - site->ignore_count;
		breakpoint->request.ignore_count = link->ignore_count = site->ignore_count;
	}
	if (breakpoint && (breakpoint->site.is_pending ||
			   event->process->rank == ranks_next(&breakpoint->ranks, 0)))
		keep_site(session, breakpoint, *site);
	site->id = breakpoint ? breakpoint->number : 0;
	return NULL;
}
