#include <inttypes.h>

#include "analysis/parallel/steps.h"
#include "analysis/summary.h"
#include "base/io.h"
#include "base/mem.h"
#include "format/mpi_keys.h"

static int compare_peers(const void *left, const void *right)
{
	const struct peer *a = left, *b = right;
	return a->sender != b->sender ? COMPARE(a->sender, b->sender)
				      : COMPARE(a->receiver, b->receiver);
}

static struct err *follow_waits(struct mpi_job *job, struct probes *probes)
{
	AUTO(charges_deinit) struct charges charges = { 0 };
	TRY(holdups_find(job, probes, &job->stoppages));
	TRY(causes_trace(job, &job->stoppages, &charges));
	return delays_name(job, &charges);
}

struct err *job_make(struct summary *summary)
{
	struct model *model = summary->model;
	bool has_ranks = false;
	VEC_FOR(process, &model->processes)
		has_ranks |= process->rank != NO_RANK && model_selects(model, process);
	if (!has_ranks)
		return NULL;
	struct mpi_job *job = summary->job = mem_alloc(1, sizeof(*job));
	if (!job)
		return err_no_memory();
	*job = (struct mpi_job){ model, summary->traits, .library = "",
				 .is_traced = strcmp(model_fact_text(model, FACT_MPI_MODE),
						     "summary") != 0 };
	TRY(roster_make(job));
	if (!job->counted)
		return problems_list(job);
	AUTO(vec_deinit) struct probes probes = { 0 };
	TRY(accounts_sum(job, &probes));
	TRY(problems_list(job));
	if (job->is_traced)
		TRY(follow_waits(job, &probes));
	vec_sort(&job->peers, compare_peers);

	AUTO(resources_deinit) struct resources resources = { 0 };
	TRY(resources_sum(model, &resources));
	accounts_close(job, &resources);
	if (!job->is_traced)
		TRY(delays_estimate(job));
	return sections_make(job, summary, &resources);
}

void job_free(struct mpi_job *job)
{
	if (!job)
		return;
	void *vectors[] = { &job->ranks,  &job->problems,  &job->sites,
			    &job->peers,  &job->holdups,   &job->work_ns,
			    &job->mpi_ns, &job->stoppages, &job->delays };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	for (int i = 0; i < SECTIONS; i++)
		vec_deinit(&job->sections[i].metrics);
	map_deinit(&job->site_of_stack);
	arena_deinit(&job->arena);
	mem_free(job);
}

void job_split(const struct mpi_job *job, struct split *split)
{
	split->wall_ns = intervals_total_ns(&job->model->window);
	int64_t left_ns = split->wall_ns;
	for (int i = 0; i < ACTIVITY_COUNT; i++) {
		int64_t sum_ns = 0;
		VEC_FOR(rank, &job->ranks)
			sum_ns += rank->is_counted ? rank->parts_ns[i] : 0;
		left_ns -= split->parts_ns[i] = sum_ns / (int64_t)job->counted;
	}
	split->parts_ns[ACTIVITY_WAITING] += left_ns;
}

static struct err *remark(struct summary *summary, enum note_kind kind, const char *subject,
			  const char *reason, const char *remedy)
{
	return subject ? vec_push(&summary->remarks,
				  (struct remark){ kind, subject, reason, remedy })
		       : err_no_memory();
}

struct err *job_add_remarks(struct summary *summary)
{
	const struct mpi_job *job = summary->job;
	if (job->has_static_mpi)
		TRY(remark(summary, NOTE_NOT_MEASURED, NOTE_MPI_CALLS,
			   "MPI is linked into the program", "link it as a shared library"));
	if (!job->counted)
		return NULL;
	if (!job->is_traced)
		TRY(remark(summary, NOTE_NOT_MEASURED, "who waited for whom",
			   "a summary has no single calls, so causes are estimated from samples",
			   "record a shorter or smaller job as a trace"));
	if (job->unmatched_sends || job->unmatched_receives || job->partial_collectives)
		TRY(remark(summary, NOTE_NOT_MEASURED,
			   arena_printf(&summary->arena,
					"the other end of %" PRId64 " sends, %" PRId64
					" receives and %" PRId64 " collectives",
					job->unmatched_sends, job->unmatched_receives,
					job->partial_collectives),
			   "it never happened, or is not in the recording",
			   "`SELECT * FROM messages WHERE NOT matched` lists the messages"));
	if (job->unfollowed_ns > job->run_ns / 100 * (int64_t)job->counted)
		TRY(remark(summary, NOTE_NOT_MEASURED,
			   arena_printf(&summary->arena,
					"the code behind %.3g s of the ranks' waiting",
					(double)job->unfollowed_ns / 1e9),
			   "of millions of waits, only the longer ones are followed", ""));
	if (job->is_traced && (job->unequal_messages || matching_lost_operations(job->model)))
		TRY(remark(summary, NOTE_METHOD, "Messages may be paired wrongly, and so waits",
			   job->unequal_messages ? "the two ends of some disagree on the size"
						 : "events were lost",
			   ""));
	return NULL;
}

struct place job_place(const struct mpi_job *job, int64_t stack)
{
	const struct model *model = job->model;
	const struct place *place = job->traits[stack].own;
	for (; !place && stack; stack = model_stack(model, stack)->parent)
		if (job->traits[stack].has_code && !job->traits[stack].is_in_kernel)
			place = stack_leaf(model, stack);
	return place ? (struct place){ model_routine(model, place->function), place->file,
				       place->line }
		     : (struct place){ 0 };
}

const char *job_place_text(struct arena *arena, const struct model *model, struct place place)
{
	if (!place.file)
		return arena_printf(arena, "%s()", model_function_name(model, place.function));
	return arena_printf(arena, "%s:%u", io_base_name(model_text(model, place.file)),
			    place.line);
}

const char *job_call_name(const struct mpi_job *job, int64_t stack)
{
	size_t number = stack ? map_get(&job->site_of_stack, stack) : 0;
	return number ? job->sites.items[number - 1].name : "MPI";
}

const char *rank_state_key(enum rank_state state)
{
	static const char *const keys[RANK_STATES] = {
		[RANK_FINISHED] = "finished", [RANK_CRASHED] = "crashed",
		[RANK_ABORTED] = "aborted",   [RANK_EXITED] = "exited",
		[RANK_NO_INIT] = "no_init",   [RANK_MISSING] = "missing",
		[RANK_KILLED] = "killed",
	};
	return keys[state];
}

const char *lateness_key(enum lateness kind)
{
	return (const char *[LATENESSES]){ "late_sender", "late_receiver", "collective" }[kind];
}

const char *bound_key(enum bound bound)
{
	return (const char *[BOUNDS]){ "compute", "mpi", "io", "gpu" }[bound];
}
