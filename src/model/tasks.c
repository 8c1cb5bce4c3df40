/* Gathers what the facts and tracks say about each process and thread. */
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "model/load.h"

struct thread_info *model_thread(const struct model *model, int64_t process, int64_t tid)
{
	size_t position = map_get(&model->thread_positions, map_key_pair(process, tid));
	return position ? &model->threads.items[position - 1] : NULL;
}

static struct err *add_thread(struct model *model, int64_t process, int64_t tid)
{
	if (!tid || model_thread(model, process, tid))
		return NULL;
	TRY(vec_push(&model->threads,
		     (struct thread_info){ process, tid, 0, INT64_MAX, INT64_MIN, 0 }));
	return map_put(&model->thread_positions, map_key_pair(process, tid), model->threads.count);
}

static bool is_rank(int64_t number)
{
	return number >= 0 && number < MAX_RANKS;
}

static void take_birth(struct thread_info *thread, int64_t time_ns)
{
	thread->start_ns = MIN(thread->start_ns, time_ns);
	if (thread->end_ns == INT64_MIN || time_ns <= thread->end_ns)
		return;
	thread->rebirths++;
	thread->end_ns = INT64_MIN;
}

static struct err *apply_fact(struct model *model, const struct fact_row *fact)
{
	TRY(add_thread(model, fact->process, fact->tid));
	struct process_info *process = &model->processes.items[fact->process];
	struct thread_info *thread = model_thread(model, fact->process, fact->tid);
	const char *key = model_text(model, fact->key);
	int64_t time_ns = model_process_time(model, fact->process, fact->number);
	if (strcmp(key, FACT_NAME) == 0)
		*(thread ? &thread->name : &process->name) = fact->text;
	else if (strcmp(key, FACT_EXIT_NS) == 0)
		*(thread ? &thread->end_ns : &process->end_ns) = time_ns;
	else if (strcmp(key, FACT_BIRTH_NS) == 0 && thread)
		take_birth(thread, time_ns);
	else if (strcmp(key, FACT_COMMAND) == 0)
		process->command = fact->text;
	else if (strcmp(key, FACT_OUTLIVED) == 0)
		process->outlived = true;
	else if (strcmp(key, FACT_MPI_RANK) == 0 && is_rank(fact->number))
		process->rank = (int32_t)fact->number;
	return NULL;
}

/* A thread whose birth was seen lives until its exit or its process's; any other, while it acts. */
static struct err *bound_threads(struct model *model)
{
	VEC_FOR(thread, &model->threads) {
		const struct process_info *process = &model->processes.items[thread->process];
		if (thread->tid == process->pid)
			thread->start_ns = process->start_ns;
		if (thread->start_ns != INT64_MAX && thread->end_ns == INT64_MIN)
			thread->end_ns = process->end_ns;
	}
	VEC_FOR(zoom, &model->zoom) {
		const struct track_row *track = model_track(model, zoom->track);
		TRY(add_thread(model, track->process, track->tid));
		struct thread_info *thread = model_thread(model, track->process, track->tid);
		if (!thread)
			continue;
		thread->start_ns = MIN(thread->start_ns, zoom->time_ns);
		thread->end_ns = MAX(thread->end_ns, zoom->time_ns + zoom->duration_ns);
	}
	VEC_FOR(thread, &model->threads) {
		if (thread->start_ns > thread->end_ns)
			thread->start_ns = thread->end_ns =
				model->processes.items[thread->process].start_ns;
	}
	return NULL;
}

/* Maps each rank to its process. Of several with one rank, the first to start keeps it. */
static struct err *keep_first_job(struct model *model, struct map *taken)
{
	size_t others = 0;
	VEC_FOR(process, &model->processes) {
		if (process->rank == NO_RANK)
			continue;
		struct process_info *rival = map_get_pointer(taken, process->rank);
		bool is_first = !rival || process->start_ns < rival->start_ns;
		if (is_first)
			TRY(map_put_pointer(taken, process->rank, process));
		if (rival)
			(is_first ? rival : process)->rank = NO_RANK;
		others += rival != NULL;
	}
	if (!others)
		return NULL;
	return load_note(model, NOTE_NOT_MEASURED,
			 arena_printf(&model->arena, "the MPI of %zu later processes", others),
			 "they have the ranks of earlier ones, so they belong to another job",
			 "record each job by itself");
}

/* Where no process got as far as MPI_Init, the rank is the one that the launcher started. */
static struct err *add_launched_ranks(struct model *model)
{
	AUTO(map_deinit) struct map taken = { 0 };
	TRY(keep_first_job(model, &taken));
	int64_t key = model_find_text(model, FACT_JOB_RANK);
	VEC_FOR(fact, &model->facts) {
		struct process_info *process = &model->processes.items[fact->process];
		if (key && fact->key == key && fact->process && process->rank == NO_RANK &&
		    is_rank(fact->number) && !map_get(&taken, fact->number))
			process->rank = (int32_t)fact->number;
	}
	return NULL;
}

struct err *load_tasks(struct model *model)
{
	uint32_t count = model_count(model, TABLE_PROCESSES);
	model->processes.items[0].rank = NO_RANK;
	for (uint32_t id = 1; id <= count; id++) {
		const struct process_row *row = model_row(model, TABLE_PROCESSES, id);
		const struct clock_row *clock = model_row(model, TABLE_CLOCKS, row->clock);
		int64_t start_ns = model_process_time(model, id, row->start_ns);
		uint32_t part = model->processes.items[id].part;
		model->processes.items[id] = (struct process_info){
			.pid = row->pid,
			.parent_pid = row->parent_pid,
			.exec_count = row->exec_count,
			.start_ns = start_ns,
			.end_ns = MAX(model->parts.items[part].end_ns, start_ns),
			.host = clock->host,
			.part = part,
			.rank = NO_RANK,
		};
	}
	VEC_FOR(fact, &model->facts)
		if (fact->process)
			TRY(apply_fact(model, fact));
	TRY(add_launched_ranks(model));
	return bound_threads(model);
}
