#include "analysis/parallel/scaling.h"

#include <inttypes.h>

#include "analysis/parallel/job.h"
#include "model/scan.h"

static struct err *add_time(struct scaling *scaling, const char *name, int64_t time_ns)
{
	uint32_t number = 0;
	if (time_ns <= 0)
		return NULL;
	TRY(pool_intern(&scaling->names, name, strlen(name), &number));
	if (number > scaling->functions.count)
		TRY(vec_push(
			&scaling->functions,
			(struct scaling_function){ .name = pool_get(&scaling->names, number) }));
	scaling->functions.items[number - 1].time_ns[scaling->runs.count] += time_ns;
	return NULL;
}

/* Time in MPI is that of its calls, whether they spin or sleep. */
static struct err *add_job(struct scaling *scaling, const struct summary *summary,
			   struct scaling_run *run)
{
	const struct mpi_job *job = summary->job;
	run->ranks = (int64_t)job->ranks.count;
	run->load_balance = job->load_balance;
	run->communication_efficiency = job->communication_efficiency;
	run->is_complete &= !job->problems.count;
	VEC_FOR(rank, &job->ranks)
		run->workers += rank->is_counted ? rank->busy_threads : 0;
	VEC_FOR(site, &job->sites)
		TRY(add_time(scaling, site->name, site->time.mean));
	return add_time(scaling, "[off CPU]", summary->split.parts_ns[ACTIVITY_WAITING]);
}

static struct err *add_threads(struct scaling *scaling, const struct summary *summary,
			       struct scaling_run *run)
{
	AUTO(vec_deinit) struct thread_uses uses = { 0 };
	TRY(weights_by_thread(summary->model, &uses));
	VEC_FOR(use, &uses)
		run->workers += use->cpu_ns > uses.items->cpu_ns / 20;
	run->workers = MAX(run->workers, 1);
	return add_time(scaling, "[off CPU]",
			run->wall_ns - summary->weights.all_cpu_ns / run->workers);
}

/* The mean over workers would make work that one of them does alone seem to scale. */
static struct err *add_code(struct scaling *scaling, const struct summary *summary, int64_t workers)
{
	struct model *model = summary->model;
	AUTO(map_deinit) struct map by_track = { 0 }, sums = { 0 }, mosts = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		if (summary->traits[sample->stack].mpi_entry ||
		    (summary_has_ranks(summary) && !job_rank_of(summary->job, sample->track)))
			continue;
		int64_t name =
			model_function(model, stack_leaf(model, sample->stack)->function)->name;
		TRY(map_add(&by_track, map_key_pair(name, sample->track), sample->weight_ns));
	}
	TRY(TAKE(scan.err));
	size_t position = 0;
	for (const struct map_entry *cell; (cell = map_next(&by_track, &position));) {
		TRY(map_add(&sums, cell->key >> 32, cell->value));
		if (cell->value > map_get(&mosts, cell->key >> 32))
			TRY(map_put(&mosts, cell->key >> 32, cell->value));
	}
	position = 0;
	for (const struct map_entry *sum; (sum = map_next(&sums, &position));)
		TRY(add_time(
			scaling, model_text(model, (int64_t)sum->key),
			(int64_t)MAX(map_get(&mosts, sum->key), sum->value / MAX(workers, 1))));
	return NULL;
}

struct err *scaling_add(struct scaling *scaling, const struct summary *summary)
{
	struct scaling_run run = { .path = arena_strdup(&scaling->arena, summary->model->path),
				   .wall_ns = MAX(summary->split.wall_ns, 1),
				   .is_complete = summary->model->is_complete,
				   .column = scaling->runs.count };
	if (!run.path)
		return err_no_memory();
	TRY(summary_has_ranks(summary) ? add_job(scaling, summary, &run)
				       : add_threads(scaling, summary, &run));
	TRY(add_code(scaling, summary, run.workers));
	return vec_push(&scaling->runs, run);
}

static int compare_runs(const void *left, const void *right)
{
	const struct scaling_run *a = left, *b = right;
	return a->workers != b->workers ? COMPARE(a->workers, b->workers)
					: COMPARE(a->column, b->column);
}

static int compare_losses(const void *left, const void *right)
{
	const struct scaling_function *a = left, *b = right;
	return a->lost_ns != b->lost_ns ? COMPARE(b->lost_ns, a->lost_ns)
					: strcmp(a->name, b->name);
}

static int64_t ideal_ns(const struct scaling_function *function, const struct scaling_run *from,
			const struct scaling_run *to)
{
	return (int64_t)((double)function->time_ns[from->column] * (double)from->workers /
			 (double)to->workers);
}

struct err *scaling_finish(struct scaling *scaling)
{
	vec_sort(&scaling->runs, compare_runs);
	const struct scaling_run *first = scaling->runs.items,
				 *last = first + scaling->runs.count - 1;
	if (first->workers == last->workers)
		return err_new(
			ERR_NOT_FOUND,
			"--scaling needs runs of different sizes, and each of these has %" PRId64
			" busy thread%s",
			first->workers, first->workers == 1 ? "" : "s");
	VEC_FOR(run, &scaling->runs) {
		run->speed_up = (double)first->wall_ns / (double)run->wall_ns;
		run->efficiency = run->speed_up * (double)first->workers / (double)run->workers;
	}
	VEC_FOR(function, &scaling->functions) {
		function->lost_ns =
			function->time_ns[last->column] - ideal_ns(function, first, last);
		for (const struct scaling_run *run = last; run-- > first;) {
			int64_t half_way_ns = (function->time_ns[run->column] +
					       ideal_ns(function, run, run + 1)) /
					      2;
			if (run->workers == run[1].workers)
				continue;
			if (function->time_ns[run[1].column] <= half_way_ns)
				break;
			function->stops_at = run->workers;
		}
		if (function->time_ns[last->column] >= function->time_ns[first->column])
			function->stops_at = first->workers;
	}
	vec_sort(&scaling->functions, compare_losses);
	return NULL;
}

void scaling_deinit(struct scaling *scaling)
{
	vec_deinit(&scaling->runs);
	vec_deinit(&scaling->functions);
	pool_deinit(&scaling->names);
	arena_deinit(&scaling->arena);
}
