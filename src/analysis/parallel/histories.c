/* For each thread that calls MPI: when it waited for others, and what it did otherwise. */
#include "analysis/parallel/steps.h"
#include "base/search.h"
#include "model/scan.h"

/* Past this many samples only every nth is kept, and stands for n. */
enum { MAX_DOINGS = 16 << 20 };

/* So that a length fits its field, and a search need not look far. */
#define LONGEST_DOING_NS INT64_C(1000000000)

static int compare_ends(const void *left, const void *right)
{
	const struct stoppage *a = left, *b = right;
	return a->end_ns != b->end_ns ? COMPARE(a->end_ns, b->end_ns) : COMPARE(a->track, b->track);
}

static uint64_t thread_key(const struct model *model, int64_t track)
{
	return map_key_pair(model_track(model, track)->process, model_track(model, track)->tid);
}

static struct err *list_threads(const struct model *model, const struct stoppages *stoppages,
				struct histories *histories)
{
	AUTO(map_deinit) struct map positions = { 0 };
	TRY(vec_resize(&histories->of_track, model_count(model, TABLE_TRACKS) + 1));
	VEC_FOR(stoppage, stoppages)
		histories->of_track.items[stoppage->track] =
			histories->of_track.items[stoppage->late_track] = 1;
	for (uint32_t id = 0; id < histories->of_track.count; id++)
		if (histories->of_track.items[id] && !map_get(&positions, thread_key(model, id)))
			TRY(map_put(&positions, thread_key(model, id), positions.count + 1));
	for (uint32_t id = 0; id < histories->of_track.count; id++)
		histories->of_track.items[id] = map_get(&positions, thread_key(model, id));
	TRY(vec_resize(&histories->list, positions.count));

	VEC_FOR(history, &histories->list) {
		history->joined_ns = history->joined_before_ns = INT64_MIN;
		TRY(vec_push(&history->waited_ns, 0));
	}
	VEC_FOR(stoppage, stoppages) {
		struct history *history = history_of(histories, stoppage->track);
		int64_t before_ns = history->waited_ns.items[history->stoppages.count];
		TRY(vec_push(&history->stoppages, stoppage - stoppages->items));
		TRY(vec_push(&history->ends_ns, stoppage->end_ns));
		TRY(vec_push(&history->waited_ns,
			     before_ns + stoppage->end_ns - stoppage->start_ns));
	}
	return NULL;
}

/* Callers move through time, so the answer is near the last one. */
size_t history_stoppages_by(struct history *history, int64_t time_ns)
{
	const int64_t *ends_ns = history->ends_ns.items;
	size_t count = history->stoppages.count, low = history->last_found, high = low;
	for (size_t step = 2; low && ends_ns[low - 1] > time_ns; step *= 2)
		low -= MIN(step, low);
	for (size_t step = 2; high < count && ends_ns[high] <= time_ns; step *= 2)
		high = MIN(high + step, count);
	return history->last_found = low + SEARCH(high - low, i, ends_ns[low + i] <= time_ns);
}

static bool is_stopped(struct history *history, const struct stoppages *stoppages, int64_t time_ns)
{
	size_t next = history_stoppages_by(history, time_ns);
	return next < history->stoppages.count &&
	       stoppages->items[history->stoppages.items[next]].start_ns <= time_ns;
}

static bool is_running(const struct mpi_job *job, int64_t track, int64_t time_ns)
{
	const struct rank *rank = job_rank_of(job, track);
	return rank && time_ns >= rank->init_ns && time_ns <= rank->finalize_ns;
}

static struct err *add_doing(struct history *history, int64_t end_ns, int64_t length_ns,
			     int64_t stack, bool lacks_core)
{
	length_ns = MIN(length_ns, LONGEST_DOING_NS << 20);
	for (; length_ns > 0; length_ns -= LONGEST_DOING_NS, end_ns -= LONGEST_DOING_NS)
		TRY(vec_push(&history->doings,
			     (struct doing){ end_ns, MIN(length_ns, LONGEST_DOING_NS), stack,
					     lacks_core }));
	return NULL;
}

static struct err *add_samples(const struct mpi_job *job, const struct stoppages *stoppages,
			       struct histories *histories)
{
	int64_t every = 1, seen = 0;
	VEC_FOR(chunk, &job->model->chunks)
		if (chunk->chunk->header.table == TABLE_SAMPLES)
			every += chunk->chunk->header.rows;
	every = every / MAX_DOINGS + 1;
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		struct history *history = history_of(histories, sample->track);
		const struct stack_traits *stack = &job->traits[sample->stack];
		if (!history || stack->is_not_sampled ||
		    !is_running(job, sample->track, sample->time_ns) || seen++ % every ||
		    ((stack->mpi_entry || !stack->has_code) &&
		     is_stopped(history, stoppages, sample->time_ns)))
			continue;
		TRY(add_doing(history, sample->time_ns, MIN(sample->weight_ns * every, job->run_ns),
			      stack_shown(job->traits, sample->stack), false));
	}
	return TAKE(scan.err);
}

/* Sleep, I/O and locks, and time without a core. Spinning is in the samples. */
static struct err *add_pauses(const struct mpi_job *job, const struct stoppages *stoppages,
			      struct histories *histories)
{
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_WAITS;
	for (const struct span_row *span; (span = scan_next(&scan));) {
		bool lacks_core = span->kind == SPAN_RUNNABLE;
		if (!lacks_core && (span->kind != SPAN_WAIT || !span->stack))
			continue;
		struct history *history = history_of(histories, span->track);
		if (!history || model_track(job->model, span->track)->name ||
		    !is_running(job, span->track, span->time_ns) ||
		    is_stopped(history, stoppages, span->time_ns))
			continue;
		TRY(add_doing(history, span->time_ns + span->duration_ns,
			      MIN(span->duration_ns, job->run_ns),
			      stack_shown(job->traits, span->stack), lacks_core));
	}
	return TAKE(scan.err);
}

static int compare_doings(const void *left, const void *right)
{
	return COMPARE(((const struct doing *)left)->end_ns, ((const struct doing *)right)->end_ns);
}

/* Time without a core belongs to the code that it interrupted: that of the nearest sample. */
static void place_coreless(struct doings *doings)
{
	const struct doing *before = NULL, *after = doings->items, *end = after + doings->count;
	VEC_FOR(doing, doings) {
		if (!doing->lacks_core) {
			before = doing;
			continue;
		}
		while (after < end && (after < doing || after->lacks_core))
			after++;
		bool is_before = before && (after == end ||
					    doing->end_ns - doing->length_ns - before->end_ns <=
						    after->end_ns - doing->end_ns);
		doing->stack = is_before ? before->stack : after < end ? after->stack : 0;
	}
}

struct err *histories_make(const struct mpi_job *job, struct stoppages *stoppages,
			   struct histories *histories)
{
	vec_sort(stoppages, compare_ends);
	TRY(list_threads(job->model, stoppages, histories));
	TRY(add_samples(job, stoppages, histories));
	TRY(add_pauses(job, stoppages, histories));
	VEC_FOR(history, &histories->list) {
		if (!history->doings.count)
			continue;
		vec_sort(&history->doings, compare_doings);
		place_coreless(&history->doings);
	}
	return NULL;
}

void histories_deinit(struct histories *histories)
{
	VEC_FOR(history, &histories->list) {
		vec_deinit(&history->doings);
		vec_deinit(&history->stoppages);
		vec_deinit(&history->ends_ns);
		vec_deinit(&history->waited_ns);
		vec_deinit(&history->factors);
	}
	vec_deinit(&histories->list);
	vec_deinit(&histories->of_track);
}
