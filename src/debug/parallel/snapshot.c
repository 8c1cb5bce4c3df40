#include "debug/parallel/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "debug/parallel/locks.h"
#include "format/mpi_calls.h"
#include "present/json.h"

enum { THREADS_WITH_LOCALS = 16, FRAMES_WITH_LOCALS = 4, KERNELS_WITH_STACKS = 4 };

const char *mpi_function_name(unsigned function)
{
#define AS_NAME(name, class, shape, arguments) "MPI_" #name,
	static const char *const names[] = { MPI_CALLS(AS_NAME) };
	return function < COUNT_OF(names) ? names[function] : "MPI";
}

void ranks_put_named(FILE *out, const struct ranks *set)
{
	fputs(ranks_count(set) == 1 ? "rank " : "ranks ", out);
	ranks_put(out, set);
}

json_t *ranks_json(const struct ranks *set)
{
	json_t *array = json_array();
	RANKS_FOR(rank, set)
		json_push(&array, json_integer((json_int_t)rank));
	return array;
}

const struct seen_thread *snapshot_thread(const struct snapshot *snapshot, int tid)
{
	VEC_FOR(thread, &snapshot->threads)
		if (thread->tid == tid && tid)
			return thread;
	return NULL;
}

const struct debug_frame *seen_thread_place(const struct seen_thread *thread)
{
	static const struct debug_frame nowhere;
	if (!thread || !thread->frames.count)
		return &nowhere;
	return &thread->frames.items[frames_first_own(&thread->frames) % thread->frames.count];
}

/* Of the selected thread: its innermost frame of the program's own, or a few after a crash. */
static struct err *read_locals(struct snapshot *snapshot, struct seen_thread *thread)
{
	struct target *target = snapshot->process->target;
	thread->locals =
		arena_alloc(&snapshot->arena, thread->frames.count + 1, sizeof(*thread->locals));
	if (!thread->locals)
		return err_no_memory();
	size_t left = thread->is_cause ? FRAMES_WITH_LOCALS : 1;
	for (size_t i = 0; left && i < thread->frames.count; i++) {
		if (!frame_is_own(&thread->frames.items[i]))
			continue;
		left--;
		TRY(TARGET(target, select_frame, thread->frames.items[i].level));
		TRY(TARGET(target, variables, &snapshot->arena, &thread->locals[i]));
	}
	return NULL;
}

/* One thread that the engine cannot make sense of does not cost the others. */
static struct err *unless_refused(struct err *err)
{
	if (err_code(err) != ERR_NOT_FOUND)
		return err;
	err_free(err);
	return NULL;
}

static bool has_cause(const struct debuggee *process)
{
	return process->last.stop.kind == STOP_SIGNAL || process->last.stop.kind == STOP_FAULT;
}

/* The thread that has the focus. */
static struct err *add_gpu_thread(struct snapshot *snapshot, const struct gpu_focus *focus,
				  unsigned parts)
{
	struct debuggee *process = snapshot->process;
	struct seen_thread thread = { .focus = *focus,
				      .is_cause =
					      has_cause(process) &&
					      process->last.stop.focus.is_set &&
					      process->last.stop.focus.kernel == focus->kernel };
	TRY(TARGET(process->target, frames, 0, SNAPSHOT_DEEPEST, &snapshot->arena, &thread.frames));
	if (parts & SNAPSHOT_LOCALS)
		TRY(unless_refused(read_locals(snapshot, &thread)));
	return vec_push(&snapshot->threads, thread);
}

/* One thread stands for each kernel: the one in focus, else the first, if that has not ended. */
static struct err *read_gpu(struct snapshot *snapshot, unsigned parts, struct selection *selection)
{
	struct target *target = snapshot->process->target;
	TRY(unless_refused(TARGET(target, gpu_kernels, &snapshot->arena, &snapshot->kernels)));
	if (!snapshot->kernels.count || !(parts & SNAPSHOT_STACKS))
		return NULL;
	TRY(selection_save(target, selection));
	if (selection->focus.is_set)
		TRY(unless_refused(add_gpu_thread(snapshot, &selection->focus, parts)));
	for (size_t i = 0; i < MIN(snapshot->kernels.count, KERNELS_WITH_STACKS); i++) {
		struct gpu_focus focus = { true, .kernel = snapshot->kernels.items[i].id };
		if (selection->focus.is_set && selection->focus.kernel == focus.kernel)
			continue;
		struct err *err = TARGET(target, set_gpu_focus, &focus);
		TRY(unless_refused(err ? err : add_gpu_thread(snapshot, &focus, parts)));
	}
	/* The tables are in the host's memory. */
	return unless_refused(TARGET(target, select_thread, 1));
}

static struct err *read_threads(struct snapshot *snapshot, unsigned parts)
{
	struct debuggee *process = snapshot->process;
	struct debug_threads threads;
	TRY(TARGET(process->target, threads, &snapshot->arena, &threads));
	size_t first = snapshot->threads.count;
	bool has_own = false;
	for (size_t i = 0; i < threads.count; i++) {
		struct seen_thread thread = { threads.items[i].id, threads.items[i].tid,
					      .is_cause = false };
		thread.is_cause = has_cause(process) && !process->last.stop.focus.is_set &&
				  process->last.stop.thread == thread.id;
		TRY(unless_refused(TARGET(process->target, frames, thread.id, SNAPSHOT_DEEPEST,
					  &snapshot->arena, &thread.frames)));
		bool is_own = frames_first_own(&thread.frames) < thread.frames.count;
		has_own |= is_own;
		for (size_t k = 0; k < snapshot->mpi_threads.count; k++) {
			const struct probe_thread *caller = &snapshot->mpi_threads.items[k];
			if (caller->tid != thread.tid || caller->doing == PROBE_OUTSIDE)
				continue;
			thread.mpi_function = mpi_function_name(caller->function);
			thread.is_polling = caller->doing == PROBE_POLLING;
		}
		thread.is_hidden = !(parts & SNAPSHOT_ALL_THREADS) && !is_own && thread.id != 1 &&
				   !thread.is_cause && !thread.mpi_function;
		TRY(vec_push(&snapshot->threads, thread));
	}
	/* Without debug information, nothing tells the program's threads from a library's. */
	for (size_t i = first;
	     !has_own && !snapshot->mpi_threads.count && i < snapshot->threads.count; i++)
		snapshot->threads.items[i].is_hidden = false;
	return NULL;
}

static struct err *look_into_threads(struct snapshot *snapshot, unsigned parts)
{
	struct target *target = snapshot->process->target;
	size_t count = 0;
	VEC_FOR(thread, &snapshot->threads) {
		if (!thread->id || thread->is_hidden)
			continue;
		TRY(TARGET(target, select_thread, thread->id));
		if (parts & SNAPSHOT_LOCKS && (!thread->mpi_function || thread->is_polling))
			TRY(unless_refused(locks_read(snapshot, thread)));
		if (parts & SNAPSHOT_LOCALS && (thread->is_cause || count++ < THREADS_WITH_LOCALS))
			TRY(unless_refused(read_locals(snapshot, thread)));
	}
	return NULL;
}

static int compare_launches(const void *left, const void *right)
{
	const struct probe_launch *a = left, *b = right;
	return COMPARE((int32_t)(a->serial - b->serial), 0);
}

static struct err *read_launches(struct snapshot *snapshot)
{
	struct target *target = snapshot->process->target;
	const struct probe *probe = &snapshot->probe;
	TRY(PEEK_TABLE(target, &probe->launches, PROBE_LAUNCHES, &snapshot->arena,
		       &snapshot->launches));
	struct LIST(uint32_t) marks[PROBE_CONTEXTS] = { 0 };
	size_t kept = 0;
	for (size_t i = 0; i < snapshot->launches.count; i++) {
		struct probe_launch launch = snapshot->launches.items[i];
		if (!launch.serial || launch.context >= PROBE_CONTEXTS)
			continue;
		struct probe_table row = { probe->mark_addresses[launch.context],
					   probe->launches.count, 0 };
		if (!marks[launch.context].items)
			TRY(PEEK_TABLE(target, &row, PROBE_LAUNCHES, &snapshot->arena,
				       &marks[launch.context]));
		launch.name[sizeof(launch.name) - 1] = 0;
		if (marks[launch.context].items[i] != launch.serial)
			snapshot->launches.items[kept++] = launch;
	}
	snapshot->launches.count = kept;
	qsort(snapshot->launches.items, kept, sizeof(struct probe_launch), compare_launches);
	return NULL;
}

static struct err *read_tables(struct snapshot *snapshot, unsigned parts)
{
	struct target *target = snapshot->process->target;
	struct arena *arena = &snapshot->arena;
	const struct probe *probe = &snapshot->probe;
	if (!(snapshot->has_probe = peek_probe(target, &snapshot->probe))) {
		snapshot->probe = (struct probe){ 0 };
		return NULL;
	}
	TRY(PEEK_TABLE(target, &probe->threads, PROBE_THREADS, arena, &snapshot->mpi_threads));
	/* As when Warpline itself runs inside the launcher: the peers are not the session's. */
	if (probe->ranks && probe->ranks != snapshot->session_ranks)
		snapshot->probe.stage = PROBE_UNKNOWN_MPI;
	if (parts & SNAPSHOT_MESSAGES && probe->stage != PROBE_UNKNOWN_MPI) {
		TRY(PEEK_TABLE(target, &probe->operations, PROBE_OPERATIONS, arena,
			       &snapshot->operations));
		TRY(PEEK_TABLE(target, &probe->channels, PROBE_CHANNELS, arena,
			       &snapshot->channels));
		TRY(PEEK_TABLE(target, &probe->teams, PROBE_TEAMS, arena, &snapshot->teams));
	}
	return parts & SNAPSHOT_LAUNCHES ? read_launches(snapshot) : NULL;
}

static struct err *read_process(struct snapshot *snapshot, unsigned parts)
{
	AUTO(selection_restore) struct selection selection = { 0 };
	TRY(read_gpu(snapshot, parts, &selection));
	AUTO(err_release) struct err *err = read_tables(snapshot, parts);
	if (err_code(err) == ERR_NO_MEMORY || err_code(err) == ERR_ELSEWHERE)
		return TAKE(err);
	if (err) /* The stacks of a program that has wrecked its memory are still of use. */
		snapshot->probe = (struct probe){ PROBE_UNKNOWN_MPI, .launches.dropped = 1 };
	if (parts & SNAPSHOT_STACKS)
		TRY(read_threads(snapshot, parts));
	if (!(parts & (SNAPSHOT_LOCALS | SNAPSHOT_LOCKS)))
		return NULL;
	if (!selection.target)
		TRY(selection_save(snapshot->process->target, &selection));
	return look_into_threads(snapshot, parts);
}

static struct err *visit(struct debuggee *process, void *context)
{
	struct snapshots *snapshots = context;
	struct snapshot *snapshot = &snapshots->ranks[process->rank];
	AUTO(err_release) struct err *err = read_process(snapshot, snapshots->parts);
	if (err && !(snapshot->problem = arena_strdup(&snapshot->arena, err_message(err))))
		return err_no_memory();
	return NULL;
}

struct err *snapshots_take(struct snapshots *snapshots, struct session *session,
			   const struct ranks *ranks, unsigned parts)
{
	*snapshots =
		(struct snapshots){ session, session_ranks(session, ranks, DEBUGGEE_STOPPED),
				    mem_alloc(session->processes.count, sizeof(struct snapshot)),
				    parts };
	if (!snapshots->ranks)
		return err_no_memory();
	VEC_FOR(process, &session->processes) {
		struct snapshot *snapshot = &snapshots->ranks[process->rank];
		snapshot->process = process;
		snapshot->session_ranks = session->processes.count;
		snapshot->places = (struct places){ process->target, .arena = &snapshot->arena };
	}
	TRY(session_each(session, &snapshots->taken, visit, snapshots));
	for (size_t rank = 0; rank < session->processes.count; rank++)
		if (snapshots->ranks[rank].problem)
			ranks_remove(&snapshots->taken, rank);
	return NULL;
}

void snapshots_deinit(struct snapshots *snapshots)
{
	for (size_t i = 0; snapshots->ranks && i < snapshots->session->processes.count; i++) {
		vec_deinit(&snapshots->ranks[i].threads);
		map_deinit(&snapshots->ranks[i].places.known);
		arena_deinit(&snapshots->ranks[i].arena);
	}
	mem_free(snapshots->ranks);
}

static const char *why_missing(const struct snapshot *snapshot)
{
	static const char *const reasons[] = { [DEBUGGEE_LOADED] = "not started",
					       [DEBUGGEE_RUNNING] = "running",
					       [DEBUGGEE_STOPPED] = "not asked",
					       [DEBUGGEE_ENDED] = "ended",
					       [DEBUGGEE_LOST] = "lost" };
	return snapshot->problem ? snapshot->problem : reasons[snapshot->process->state];
}

void snapshots_put_missing(FILE *out, const struct snapshots *snapshots, const struct ranks *ranks)
{
	struct ranks left = *ranks;
	RANKS_FOR(rank, &snapshots->taken)
		ranks_remove(&left, rank);
	RANKS_FOR(first, &left) {
		const char *reason = why_missing(&snapshots->ranks[first]);
		struct ranks alike = { 0 };
		RANKS_FOR(rank, &left)
			if (strcmp(why_missing(&snapshots->ranks[rank]), reason) == 0) {
				ranks_add(&alike, rank);
				ranks_remove(&left, rank);
			}
		fputs("Not shown: ", out);
		ranks_put_named(out, &alike);
		fputs(" (", out);
		text_put(out, reason);
		fputs(")\n", out);
	}
}
