/* Which ranks a job had, and how each of them ended. */
#include <inttypes.h>
#include <signal.h>

#include "analysis/parallel/steps.h"
#include "format/keys.h"
#include "format/mpi_keys.h"

enum { LISTED_PIECES = 6 };

const char *rank_list_text(struct arena *arena, const struct rank_list *list)
{
	const char *text = "";
	for (size_t first = 0, pieces = 0; text && first < list->count; pieces++) {
		if (pieces == LISTED_PIECES)
			return arena_printf(arena, "%s and %zu more", text, list->count - first);
		size_t last = first;
		while (last + 1 < list->count && list->items[last + 1] == list->items[last] + 1)
			last++;
		text = arena_printf(arena, "%s%s%d", text, first ? ", " : "", list->items[first]);
		if (text && last > first)
			text = arena_printf(arena, "%s-%d", text, list->items[last]);
		first = last + 1;
	}
	return text;
}

/* What is known of a rank's end. */
struct ending {
	bool has_status, has_aborted;
	int64_t exit_code, signal, abort_code;
};

static void apply_fact(struct mpi_job *job, const struct fact_row *fact, struct rank *rank,
		       struct ending *ending)
{
	const struct model *model = job->model;
	const char *key = model_text(model, fact->key);
	if (strcmp(key, FACT_MPI_RANK) == 0) {
		rank->has_init = true;
	} else if (strcmp(key, FACT_MPI_INIT_NS) == 0) {
		rank->init_ns = model_process_time(model, fact->process, fact->number);
	} else if (strcmp(key, FACT_MPI_FINALIZE_NS) == 0) {
		rank->has_finalize = true;
		rank->finalize_ns = model_process_time(model, fact->process, fact->number);
	} else if (strcmp(key, FACT_MPI_ABORT) == 0) {
		ending->has_aborted = true;
		ending->abort_code = fact->number;
	} else if (strcmp(key, FACT_MPI_CPUS) == 0) {
		rank->cpus = model_text(model, fact->text);
		rank->cpu_count = fact->number;
	} else if (strcmp(key, FACT_MPI_PEAK_BYTES) == 0) {
		rank->peak_bytes = fact->number;
	} else if (strcmp(key, FACT_MPI_LIBRARY) == 0) {
		job->library = model_text(model, fact->text);
	}
}

static bool is_from_outside(int64_t signal)
{
	return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP ||
	       signal == SIGXCPU;
}

static bool has_note_on_calls(const struct model *model)
{
	VEC_FOR(note, &model->notes)
		if (strcmp(model_text(model, note->subject), NOTE_MPI_CALLS) == 0)
			return true;
	return false;
}

/* The samples of a job that ended well show an MPI_Init that the agent did not see. */
static bool has_static_mpi(const struct model *model)
{
	static const char *const names[] = { "MPI_Init", "PMPI_Init", "MPI_Init_thread",
					     "PMPI_Init_thread" };
	bool has_init = false;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		has_init |= model_find_text(model, names[i]) != 0;
	return has_init && !model_fact(model, FACT_MPI_MODE) && !has_note_on_calls(model) &&
	       model_fact(model, FACT_EXIT_CODE) && !model_fact_number(model, FACT_EXIT_CODE);
}

static void judge(struct rank *rank, const struct ending *ending, bool is_mpi_unseen,
		  bool ends_early)
{
	if (!rank->process)
		rank->state = RANK_MISSING;
	else if (ending->has_aborted)
		rank->state = RANK_ABORTED;
	else if (ending->signal && !is_from_outside(ending->signal))
		rank->state = RANK_CRASHED;
	else if (ends_early && !ending->has_status)
		rank->state = RANK_FINISHED; /* nothing is wrong with it so far */
	else if (!rank->has_init)
		rank->state = is_mpi_unseen ? RANK_FINISHED : RANK_NO_INIT;
	else if (!rank->has_finalize)
		rank->state = ending->has_status && !ending->signal ? RANK_EXITED : RANK_KILLED;
	rank->code = rank->state == RANK_ABORTED  ? ending->abort_code
		     : rank->state == RANK_EXITED ? ending->exit_code
		     : rank->state == RANK_CRASHED || rank->state == RANK_KILLED ? ending->signal
										 : 0;
}

static struct err *size_job(struct mpi_job *job)
{
	const struct model *model = job->model;
	int64_t size = 0, sizes[] = { model_find_text(model, FACT_MPI_SIZE),
				      model_find_text(model, FACT_JOB_SIZE) };
	VEC_FOR(fact, &model->facts)
		if (fact->key && fact->key == sizes[!sizes[0]] &&
		    model->processes.items[fact->process].rank != NO_RANK &&
		    fact->number <= MAX_RANKS)
			size = MAX(size, fact->number);
	VEC_FOR(process, &model->processes)
		size = MAX(size, process->rank + 1);
	TRY(vec_resize(&job->ranks, size));
	VEC_FOR(rank, &job->ranks)
		*rank = (struct rank){ .cpus = "", .callers = 1 };
	VEC_FOR(process, &model->processes) {
		if (process->rank == NO_RANK)
			continue;
		struct rank *rank = &job->ranks.items[process->rank];
		rank->process = process;
		rank->init_ns = process->start_ns;
		rank->finalize_ns = process->end_ns;
	}
	return NULL;
}

/* The launcher's facts are on the process that it started, which may be a rank's ancestor. */
static struct err *read_facts(struct mpi_job *job)
{
	const struct model *model = job->model;
	AUTO(vec_deinit) VEC(struct ending) endings = { 0 };
	AUTO(map_deinit) struct map launched = { 0 };
	TRY(vec_resize(&endings, job->ranks.count));
	int64_t rank_key = model_find_text(model, FACT_JOB_RANK),
		code_key = model_find_text(model, FACT_JOB_EXIT_CODE),
		signal_key = model_find_text(model, FACT_JOB_SIGNAL);
	VEC_FOR(fact, &model->facts)
		if (fact->key && fact->key == rank_key && (uint64_t)fact->number < endings.count)
			TRY(map_put_pointer(&launched, fact->process,
					    &endings.items[fact->number]));
	VEC_FOR(fact, &model->facts) {
		struct ending *ending = map_get_pointer(&launched, fact->process);
		int32_t number = model->processes.items[fact->process].rank;
		if (ending && fact->key && (fact->key == code_key || fact->key == signal_key)) {
			ending->has_status = true;
			*(fact->key == code_key ? &ending->exit_code : &ending->signal) =
				fact->number;
		} else if (number != NO_RANK && !fact->module) {
			apply_fact(job, fact, &job->ranks.items[number], &endings.items[number]);
		}
	}
	job->has_static_mpi = has_static_mpi(model);
	bool is_mpi_unseen = job->has_static_mpi || has_note_on_calls(model);
	VEC_FOR(rank, &job->ranks)
		judge(rank, &endings.items[job_number(job, rank)], is_mpi_unseen,
		      model->is_growing || model_fact(model, FACT_FULL_NS));
	return NULL;
}

static const char *describe(struct arena *arena, enum rank_state state, int64_t code, bool is_one)
{
	const char *was = is_one ? "was" : "were";
	switch (state) {
	case RANK_CRASHED:
		return arena_printf(arena, "crashed with signal %" PRId64 " (%s)", code,
				    strsignal((int)code));
	case RANK_ABORTED:
		return arena_printf(arena, "called MPI_Abort with code %" PRId64, code);
	case RANK_EXITED:
		return arena_printf(arena, "exited with status %" PRId64 " before MPI_Finalize",
				    code);
	case RANK_NO_INIT:
		return "never completed MPI_Init";
	case RANK_MISSING:
		return is_one ? "is missing from the recording" : "are missing from the recording";
	default:
		return code ? arena_printf(arena,
					   "%s killed by signal %" PRId64 " before MPI_Finalize",
					   was, code)
			    : arena_printf(arena,
					   "%s killed, or still running, before MPI_Finalize", was);
	}
}

static struct err *add_text(struct mpi_job *job, struct problem *problem)
{
	struct arena *arena = &job->arena;
	AUTO(vec_deinit) struct rank_list list = { 0 };
	VEC_FOR(rank, &job->ranks)
		if (rank->problem == 1 + (size_t)(problem - job->problems.items))
			TRY(vec_push(&list, job_number(job, rank)));
	const char *ranks = rank_list_text(arena, &list),
		   *what = describe(arena, problem->state, problem->code, list.count == 1),
		   *where = problem->state == RANK_NO_INIT && !job->counted
				    ? ", or MPI was not traced"
				    : "";
	if (problem->call && (where = job_place_text(arena, job->model, problem->place)))
		where = arena_printf(arena, ", in %s%s%s", model_text(job->model, problem->call),
				     problem->place.function ? " at " : "",
				     problem->place.function ? where : "");
	if (ranks && what && where)
		problem->text = arena_printf(arena, "Rank%s %s %s%s", list.count == 1 ? "" : "s",
					     ranks, what, where);
	return problem->text ? NULL : err_no_memory();
}

/* Causes come before their victims, as in the order of the states. */
struct err *problems_list(struct mpi_job *job)
{
	AUTO(pool_deinit) struct pool keys = { 0 };
	for (enum rank_state state = RANK_FINISHED + 1; state < RANK_STATES; state++) {
		VEC_FOR(rank, &job->ranks) {
			if (rank->state != state)
				continue;
			struct problem problem = { state, rank->code, rank->last_call,
						   .place = job_place(job, rank->last_stack) };
			int64_t key[] = { state, problem.code, problem.call, problem.place.function,
					  problem.place.line };
			uint32_t number = 0;
			TRY(pool_intern(&keys, key, sizeof(key), &number));
			if ((rank->problem = number) > job->problems.count)
				TRY(vec_push(&job->problems, problem));
		}
	}
	VEC_FOR(problem, &job->problems)
		TRY(add_text(job, problem));
	return NULL;
}

struct err *roster_make(struct mpi_job *job)
{
	TRY(size_job(job));
	TRY(read_facts(job));
	AUTO(map_deinit) struct map hosts = { 0 };
	job->run = (struct interval){ INT64_MAX, INT64_MIN };
	VEC_FOR(rank, &job->ranks) {
		if (rank->process)
			TRY(map_put(&hosts, rank->process->host, 1));
		if (!rank->has_init)
			continue;
		job->counted += rank->is_counted = model_selects(job->model, rank->process);
		rank->run_ns = job_selected_ns(job, rank->init_ns, rank->finalize_ns);
		job->run.start_ns = MIN(job->run.start_ns, rank->init_ns);
		job->run.end_ns = MAX(job->run.end_ns, rank->finalize_ns);
	}
	job->nodes = hosts.count;
	if (job->run.start_ns > job->run.end_ns)
		job->run = (struct interval){ 0 };
	job->run_ns = job_selected_ns(job, job->run.start_ns, job->run.end_ns);
	return NULL;
}
