/* Where each rank's time went. Time in MPI comes from its calls, and the rest from samples. */
#include "analysis/parallel/steps.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/mpi_keys.h"
#include "format/wait_keys.h"
#include "model/scan.h"

/* A thread is busy if it works for this part of its rank's time outside MPI. */
enum { BUSY_PERCENT = 10 };

static const char *const class_words[CALL_CLASSES] = {
	[CALLS_POINT] = MPI_CLASS_POINT,	 [CALLS_COLLECTIVE] = MPI_CLASS_COLLECTIVE,
	[CALLS_ONE_SIDED] = MPI_CLASS_ONE_SIDED, [CALLS_FILE] = MPI_CLASS_FILE,
	[CALLS_SETUP] = MPI_CLASS_SETUP,
};

struct track_sums {
	int64_t work_ns;
	bool communicates;
};

struct books {
	struct mpi_job *job;
	struct probes *probes;
	VEC(struct intervals) kernels, gpu; /* by rank, if there is a GPU: when it works for it */
	VEC(struct track_sums) tracks;
	VEC(uint8_t) classes; /* by attributes: 1 + the class, once known */
	struct map sites;     /* by name and stack: 1 + a position in the job's */
	struct pool site_keys;
	struct map site_times, peers;
};

static void books_deinit(struct books *books)
{
	for (size_t i = 0; i < books->gpu.count; i++) {
		vec_deinit(&books->kernels.items[i]);
		vec_deinit(&books->gpu.items[i]);
	}
	void *vectors[] = { &books->kernels, &books->gpu, &books->tracks, &books->classes };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	map_deinit(&books->sites);
	pool_deinit(&books->site_keys);
	map_deinit(&books->site_times);
	map_deinit(&books->peers);
}

static struct err *add_gpu_work(struct books *books)
{
	struct mpi_job *job = books->job;
	TRY(vec_resize(&books->kernels, job->ranks.count));
	TRY(vec_resize(&books->gpu, job->ranks.count));
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		int32_t number = model_track_process(job->model, span->track)->rank;
		if (!span_is_on_device(span->kind) || number == NO_RANK)
			continue;
		int64_t end_ns = span->time_ns + span->duration_ns;
		TRY(intervals_add(&books->gpu.items[number], span->time_ns, end_ns));
		if (span->kind == SPAN_KERNEL)
			TRY(intervals_add(&books->kernels.items[number], span->time_ns, end_ns));
	}
	VEC_FOR(rank, &job->ranks) {
		struct intervals *kernels = &books->kernels.items[job_number(job, rank)],
				 *all = &books->gpu.items[job_number(job, rank)];
		intervals_settle(kernels);
		intervals_settle(all);
		rank->parts_ns[ACTIVITY_KERNELS] =
			intervals_common_ns(kernels, &job->model->window);
		rank->parts_ns[ACTIVITY_COPIES] = intervals_common_ns(all, &job->model->window) -
						  rank->parts_ns[ACTIVITY_KERNELS];
	}
	return TAKE(scan.err);
}

/* As on any page, an instant at which the GPU works counts for that. */
static void add_part(const struct books *books, struct rank *rank, enum activity activity,
		     struct interval time, int64_t selected_ns)
{
	if (books->gpu.count && selected_ns)
		selected_ns -= intervals_overlap_ns(&books->gpu.items[job_number(books->job, rank)],
						    time.start_ns, time.end_ns);
	rank->parts_ns[activity] += MAX(selected_ns, 0);
}

static enum call_class class_named(const char *word)
{
	for (enum call_class class = 0; class < CALL_CLASSES; class ++)
		if (strcmp(word, class_words[class]) == 0)
			return class;
	return CALLS_POINT;
}

static enum call_class class_of(struct books *books, int64_t attributes)
{
	const struct model *model = books->job->model;
	uint8_t *known = &books->classes.items[attributes];
	if (!*known) {
		const struct attribute_row *row =
			model_attribute(model, attributes, ATTRIBUTE_MPI_CLASS);
		*known = 1 + class_named(model_text(model, row ? row->text : 0));
	}
	return *known - 1;
}

static struct err *find_site(struct books *books, int64_t name, int64_t stack, size_t *site_out)
{
	struct mpi_job *job = books->job;
	size_t number = map_get(&books->sites, map_key_pair(name, stack));
	if (!number) {
		struct place place = job_place(job, stack);
		uint32_t key[] = { name, place.function, place.file, place.line }, id = 0;
		TRY(pool_intern(&books->site_keys, key, sizeof(key), &id));
		if ((number = id) > job->sites.count)
			TRY(vec_push(&job->sites, (struct call_site){ model_text(job->model, name),
								      .place = place }));
		TRY(map_put(&books->sites, map_key_pair(name, stack), number));
	}
	*site_out = number - 1;
	return NULL;
}

/* Calls of one function from one stack. */
struct calls {
	int64_t track, name, stack;
	enum call_class class;
	struct interval time; /* empty in a summary */
	int64_t count, time_ns, bytes;
};

static struct err *add_calls(struct books *books, struct rank *rank, const struct calls *calls)
{
	rank->calls[calls->class] += calls->count;
	rank->bytes[calls->class] += calls->bytes;
	rank->mpi_ns[calls->class] += calls->time_ns;
	books->tracks.items[calls->track].communicates |= calls->class != CALLS_SETUP;
	add_part(books, rank,
		 calls->class == CALLS_SETUP  ? ACTIVITY_START_UP
		 : calls->class == CALLS_FILE ? ACTIVITY_IO
					      : ACTIVITY_MPI,
		 calls->time, calls->time_ns);
	if (!rank->is_counted || !(calls->count || calls->time_ns || calls->bytes))
		return NULL;
	size_t site = 0;
	TRY(find_site(books, calls->name, calls->stack, &site));
	books->job->mpi_ns.items[calls->stack] += calls->time_ns;
	books->job->sites.items[site].calls += calls->count;
	books->job->sites.items[site].bytes += calls->bytes;
	return spread_add(&books->site_times, site, job_number(books->job, rank), calls->time_ns);
}

static struct err *add_spans(struct books *books)
{
	struct mpi_job *job = books->job;
	int64_t finalize = model_find_text(job->model, "MPI_Finalize"),
		probe = model_find_text(job->model, "MPI_Probe");
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		bool is_runtime = span_is_runtime_call(span->kind) && !span->depth;
		struct rank *rank =
			span->kind == SPAN_MPI || is_runtime ? job_rank_of(job, span->track) : NULL;
		if (!rank)
			continue;
		struct interval time = { span->time_ns, span->time_ns + span->duration_ns };
		int64_t time_ns = job_selected_ns(job, time.start_ns, time.end_ns);
		if (is_runtime) {
			add_part(books, rank, ACTIVITY_DRIVER, time, time_ns);
			continue;
		}
		if (rank->state != RANK_FINISHED &&
		    model_attribute(job->model, span->attributes, ATTRIBUTE_UNFINISHED)) {
			rank->last_call = span->name;
			rank->last_stack = span->stack;
		}
		if (span->name == finalize) {
			rank->finalize_track = span->track;
			rank->finalize_stack = span->stack;
		}
		if (span->name == probe)
			TRY(vec_push(books->probes, (struct probe){ time, span->track, span->stack,
								    (int32_t)span->peer - 1 }));
		bool starts = job_selects_time(job, span->time_ns);
		rank->polling_ns += span->repeats ? time_ns : 0;
		TRY(add_calls(books, rank,
			      &(struct calls){ span->track, span->name, span->stack,
					       class_of(books, span->attributes), time,
					       starts ? 1 + span->repeats : 0, time_ns,
					       starts ? span->bytes : 0 }));
	}
	return TAKE(scan.err);
}

/* What the MPI library reads and writes is part of its calls, and so is counted already. */
static void add_file_use(const struct mpi_job *job, struct rank *rank,
			 const struct total_row *total)
{
	const char *metric = model_text(job->model, total->metric),
		   *path = model_text(job->model, total->subject);
	if (*path != '/' || job->traits[total->stack].mpi_entry || str_after(path, "/dev/") ||
	    str_after(path, "/proc/") || str_after(path, "/sys/"))
		return;
	if (strcmp(metric, TOTAL_READ_BYTES) == 0)
		rank->read_bytes += total->value;
	else if (strcmp(metric, TOTAL_WRITE_BYTES) == 0)
		rank->written_bytes += total->value;
	else if (strcmp(metric, TOTAL_READ_NS) == 0 || strcmp(metric, TOTAL_WRITE_NS) == 0)
		rank->io_ns += total->value;
}

static struct err *add_totals(struct books *books)
{
	struct mpi_job *job = books->job;
	int64_t preempted = model_find_text(job->model, TOTAL_PREEMPTED_NS),
		queued = model_find_text(job->model, TOTAL_QUEUED_NS);
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_TOTALS);
	for (const struct total_row *total; (total = scan_next(&scan));) {
		struct rank *rank = job_rank_of(job, total->track);
		const char *metric = model_text(job->model, total->metric), *class = NULL;
		if (!rank || !total->metric || !job_selects_time(job, total->time_ns))
			continue;
		add_file_use(job, rank, total);
		rank->coreless_ns[0] += total->metric == preempted ? total->value : 0;
		rank->coreless_ns[1] += total->metric == queued ? total->value : 0;
		if (job->is_traced || !str_after(metric, "mpi."))
			continue;
		struct calls calls = { total->track, total->subject, .stack = total->stack };
		if ((class = str_after(metric, TOTAL_MPI_CALLS)))
			calls.count = total->value;
		else if ((class = str_after(metric, TOTAL_MPI_TIME_NS)))
			calls.time_ns = total->value;
		else if ((class = str_after(metric, TOTAL_MPI_BYTES)))
			calls.bytes = total->value;
		calls.class = class ? class_named(class) : CALLS_POINT;
		TRY(class ? add_calls(books, rank, &calls)
			  : traffic_add_total(job, &books->peers, total));
	}
	return TAKE(scan.err);
}

static struct err *add_samples(struct books *books)
{
	struct mpi_job *job = books->job;
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct stack_traits *stack = &job->traits[sample->stack];
		struct rank *rank = job_rank_of(job, sample->track);
		if (!rank || stack->mpi_entry || stack->is_spinning ||
		    !job_selects_time(job, sample->time_ns))
			continue;
		if (stack->has_code && sample->time_ns > rank->init_ns &&
		    (sample->time_ns <= rank->finalize_ns || !job->is_traced)) {
			rank->work_ns += sample->weight_ns;
			books->tracks.items[sample->track].work_ns += sample->weight_ns;
		}
		if (stack->has_code) {
			job->work_ns.items[sample->stack] +=
				rank->is_counted ? sample->weight_ns : 0;
		}
		if (!stack->is_in_gpu_driver)
			add_part(books, rank,
				 stack->is_not_sampled ? ACTIVITY_NOT_SAMPLED
				 : stack->is_in_kernel ? ACTIVITY_SYSTEM
						       : ACTIVITY_COMPUTE,
				 (struct interval){ sample->time_ns - sample->weight_ns,
						    sample->time_ns },
				 sample->weight_ns);
	}
	return TAKE(scan.err);
}

static void divide(int64_t *time_ns, double divisor)
{
	*time_ns = (int64_t)((double)*time_ns / divisor);
}

/* Threads that take turns count as one, and those that live side by side as several. */
static void average_callers(struct books *books)
{
	struct mpi_job *job = books->job;
	VEC_FOR(rank, &job->ranks)
		rank->callers = 0;
	for (uint32_t id = 1; id < books->tracks.count; id++) {
		const struct track_row *track = model_track(job->model, id);
		const struct thread_info *thread =
			model_thread(job->model, track->process, track->tid);
		struct rank *rank = job_rank_of(job, id);
		if (books->tracks.items[id].communicates && thread && rank->run_ns)
			rank->callers +=
				(double)job_selected_ns(job, MAX(thread->start_ns, rank->init_ns),
							MIN(thread->end_ns, rank->finalize_ns)) /
				(double)rank->run_ns;
	}
	VEC_FOR(rank, &job->ranks) {
		rank->callers = MAX(rank->callers, 1);
		divide(&rank->parts_ns[ACTIVITY_MPI], rank->callers);
		divide(&rank->parts_ns[ACTIVITY_IO], rank->callers);
		divide(&rank->polling_ns, rank->callers);
		rank->useful_ns = rank->run_ns;
		for (enum call_class class = 0; class < CALLS_SETUP; class ++) {
			divide(&rank->mpi_ns[class], rank->callers);
			rank->useful_ns = MAX(rank->useful_ns - rank->mpi_ns[class], 0);
		}
	}
}

static void count_busy_threads(struct books *books)
{
	for (uint32_t id = 1; id < books->tracks.count; id++) {
		struct rank *rank = job_rank_of(books->job, id);
		if (rank && books->tracks.items[id].work_ns >
				    MIN(rank->useful_ns, rank->work_ns) / 100 * BUSY_PERCENT)
			rank->busy_threads++;
	}
	VEC_FOR(rank, &books->job->ranks)
		rank->busy_threads = MAX(rank->busy_threads, 1);
}

static int compare_sites(const void *left, const void *right)
{
	const struct call_site *a = left, *b = right;
	return a->time.sum != b->time.sum ? COMPARE(b->time.sum, a->time.sum)
					  : COMPARE(a->waited_ns, b->waited_ns);
}

static struct err *order_sites(struct books *books)
{
	struct mpi_job *job = books->job;
	AUTO(vec_deinit) struct spreads times = { 0 };
	AUTO(vec_deinit) VEC(uint32_t) moved = { 0 };
	TRY(spreads_sum(&books->site_times, job->sites.count, job->counted, &times));
	TRY(vec_resize(&moved, job->sites.count));
	/* Until the waits are summed, their field carries a site's old position through the sort.
	 */
	for (size_t i = 0; i < job->sites.count; i++) {
		job->sites.items[i].time = times.items[i];
		job->sites.items[i].waited_ns = (int64_t)i;
	}
	vec_sort(&job->sites, compare_sites);
	VEC_FOR(site, &job->sites) {
		moved.items[site->waited_ns] = 1 + site - job->sites.items;
		site->waited_ns = 0;
	}
	/* Of several functions that one stack calls, the slowest is the one that waits. */
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&books->sites, &position));) {
		uint32_t stack = entry->key, number = moved.items[entry->value - 1];
		uint64_t other = map_get(&job->site_of_stack, stack);
		TRY(map_put(&job->site_of_stack, stack, other ? MIN(other, number) : number));
	}
	return NULL;
}

struct err *accounts_sum(struct mpi_job *job, struct probes *probes)
{
	AUTO(books_deinit) struct books books = { job, .probes = probes };
	TRY(vec_resize(&job->work_ns, model_count(job->model, TABLE_STACKS) + 1));
	TRY(vec_resize(&job->mpi_ns, job->work_ns.count));
	TRY(vec_resize(&books.tracks, model_count(job->model, TABLE_TRACKS) + 1));
	TRY(vec_resize(&books.classes, model_count(job->model, TABLE_ATTRIBUTES) + 1));
	if (model_has_streams(job->model))
		TRY(add_gpu_work(&books));
	TRY(add_spans(&books));
	TRY(add_totals(&books));
	TRY(add_samples(&books));
	average_callers(&books);
	count_busy_threads(&books);
	return order_sites(&books);
}

static void move(int64_t *from_ns, int64_t *to_ns, int64_t amount_ns)
{
	amount_ns = MAX(MIN(amount_ns, *from_ns), 0);
	*from_ns -= amount_ns;
	*to_ns += amount_ns;
}

/* The parts that calls measured come first. Samples, which add up over threads, fill the rest. */
static void close_rank(const struct mpi_job *job, struct rank *rank)
{
	static const enum activity order[] = {
		ACTIVITY_KERNELS,  ACTIVITY_COPIES,	 ACTIVITY_MPI_WAITING, ACTIVITY_MPI,
		ACTIVITY_START_UP, ACTIVITY_DRIVER,	 ACTIVITY_IO,	       ACTIVITY_COMPUTE,
		ACTIVITY_SYSTEM,   ACTIVITY_NOT_SAMPLED,
	};
	int64_t *parts = rank->parts_ns, left_ns = intervals_total_ns(&job->model->window);
	parts[ACTIVITY_IO] += rank->io_ns;
	rank->io_ns += rank->mpi_ns[CALLS_FILE];
	parts[ACTIVITY_START_UP] +=
		left_ns - job_selected_ns(job, rank->process->start_ns, rank->process->end_ns);
	for (enum lateness kind = 0; kind < LATENESSES; kind++)
		divide(&rank->waited_ns[kind], rank->callers);
	move(&parts[ACTIVITY_MPI], &parts[ACTIVITY_MPI_WAITING], rank_waited_ns(rank));
	if (job->is_traced && rank->has_finalize) {
		int64_t last_ns = job_selected_ns(job, rank->finalize_ns, job->run.end_ns);
		rank->waited_ns[LATE_AT_COLLECTIVE] += last_ns;
		move(&parts[ACTIVITY_START_UP], &parts[ACTIVITY_MPI_WAITING], last_ns);
	} else if (rank->has_finalize) {
		move(&parts[ACTIVITY_START_UP], &parts[ACTIVITY_MPI],
		     job_selected_ns(job, rank->finalize_ns, job->run.end_ns));
	}
	for (size_t i = 0; i < COUNT_OF(order); i++)
		left_ns -= parts[order[i]] = MIN(parts[order[i]], left_ns);
	parts[ACTIVITY_WAITING] = left_ns;
}

void accounts_close(struct mpi_job *job, const struct resources *resources)
{
	double sum_ns = 0, most_ns = 0, count = 0;
	VEC_FOR(rank, &job->ranks) {
		if (!rank->process)
			continue;
		size_t id = rank->process - job->model->processes.items;
		if (id < resources->processes.count)
			rank->peak_bytes =
				MAX(rank->peak_bytes, resources->processes.items[id].peak_bytes);
		close_rank(job, rank);
		count += rank->has_init;
		sum_ns += (double)rank->useful_ns;
		most_ns = MAX(most_ns, (double)rank->useful_ns);
	}
	if (most_ns > 0 && job->run_ns > 0) {
		job->load_balance = sum_ns / count / most_ns;
		job->communication_efficiency = most_ns / (double)job->run_ns;
	}
}
