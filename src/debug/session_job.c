/* The sitting's part in a job, and the libraries that it preloads. */
#include <stdlib.h>
#include <string.h>

#include "debug/session.h"
#include "format/probe.h"

/* Puts `count` words before a list that ends with NULL or is NULL. */
static struct err *prepend(struct arena *arena, char *const *words, size_t count,
			   char *const **list)
{
	size_t old = 0;
	while (*list && (*list)[old])
		old++;
	char **all = arena_alloc(arena, count + old + 1, sizeof(*all));
	for (size_t i = 0; all && i < count + old; i++)
		if (!(all[i] = i < count ? words[i] : (*list)[i - count]))
			all = NULL;
	*list = all;
	return all ? NULL : err_no_memory();
}

struct err *session_add_probes(struct session *session)
{
	struct debug_options *options = &session->options;
	struct arena *arena = &session->arena;
	const char *folder = options->library_folder;
	bool wants_tables = (session->is_job || options->follows_launches) && !options->emulates;
	if (options->pid || options->core || !folder || (!wants_tables && !options->heap_guard))
		return NULL;

	char *preloads[2], *variables[3];
	size_t preload_count = 0, variable_count = 0;
	/* LD_PRELOAD cannot hold a space, but the search path can. */
	bool has_space = strchr(folder, ' ');
	const char *prefix = has_space ? "" : arena_printf(arena, "%s/", folder);
	const char *path = getenv("LD_LIBRARY_PATH") ?: "", *asan = getenv("ASAN_OPTIONS") ?: "";
	if (!prefix)
		return err_no_memory();
	if (has_space)
		variables[variable_count++] = arena_printf(arena, "LD_LIBRARY_PATH=%s%s%s", path,
							   *path ? ":" : "", folder);
	/* ASan's search for leaks fails under a debugger, and only an abort can be reported. */
	variables[variable_count++] = arena_printf(
		arena, "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0:abort_on_error=1%s%s",
		*asan ? ":" : "", asan);
	if (wants_tables)
		preloads[preload_count++] = arena_printf(arena, "%s" PROBE_LIBRARY, prefix);
	if (options->heap_guard) {
		preloads[preload_count++] = arena_printf(arena, "%s" PROBE_HEAP_LIBRARY, prefix);
		variables[variable_count++] =
			arena_printf(arena, PROBE_HEAP_VARIABLE "=%s", options->heap_guard);
	}
	TRY(prepend(arena, preloads, preload_count, &options->preloads));
	return prepend(arena, variables, variable_count, &options->environment);
}

/* A watchpoint belongs to the run that it was set in. */
static struct err *restore_breakpoints(struct session *session, struct debuggee *process)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	VEC_FOR(breakpoint, &session->breakpoints) {
		enum break_kind kind = breakpoint->request.kind;
		struct break_site site;
		if (!ranks_has(&breakpoint->ranks, process->rank) || kind == BREAK_WRITE ||
		    kind == BREAK_READ || kind == BREAK_ACCESS)
			continue;
		TRY(TARGET(process->target, add_breakpoint, &breakpoint->request, &arena, &site));
		TRY(vec_push(&process->sites,
			     (struct site_link){ breakpoint->number, site.id,
						 breakpoint->request.ignore_count }));
	}
	return NULL;
}

static struct err *open_rank(struct debuggee *process, void *context)
{
	struct session *session = context;
	struct target *target = NULL;
	TRY(debug_job_open_target(&session->job, process->rank, &target));
	if (process->target)
		TARGET(process->target, close);
	process->target = target;
	process->state = DEBUGGEE_LOADED;
	process->sites.count = 0;
	return restore_breakpoints(session, process);
}

struct err *session_start_job(struct session *session)
{
	TRY(debug_job_start(&session->job, &session->options));
	size_t count = session->job.ranks.count;
	if (session->processes.count && session->processes.count != count)
		return err_new(ERR_ELSEWHERE, "the job now has %zu ranks, not %zu", count,
			       session->processes.count);
	for (unsigned rank = session->processes.count; rank < count; rank++)
		TRY(vec_push(&session->processes, (struct debuggee){ .rank = rank }));
	struct ranks all = ranks_all(count);
	return session_each(session, &all, open_rank, session);
}

void session_end_job(struct session *session)
{
	bool is_cut_short = !session->processes.count;
	VEC_FOR(process, &session->processes)
		is_cut_short |= process->state != DEBUGGEE_LOADED &&
				(process->state != DEBUGGEE_ENDED || process->last.text);
	debug_job_end(&session->job, is_cut_short);
}

struct err *session_renew_job(struct session *session)
{
	struct ranks fresh = session_ranks(session, NULL, DEBUGGEE_LOADED);
	if (ranks_count(&fresh) == session->processes.count)
		return NULL;
	struct ranks all = ranks_all(session->processes.count);
	err_free(session_kill(session, &all));
	session_end_job(session);
	return session_start_job(session);
}
