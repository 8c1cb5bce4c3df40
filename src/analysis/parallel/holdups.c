/* Finds how long each MPI call waited for another rank. A call that waits for many counts once. */
#include "analysis/parallel/steps.h"
#include "base/search.h"

/* Past this many, the shorter half is summed but not followed to its cause. */
enum { MAX_STOPPAGES = 2 << 20 };

struct candidate {
	struct stoppage stoppage;
	int64_t span, call_end_ns;
};

/* Of one thread's calls that may still get a longer one. Small sets stay in the cache. */
struct candidates {
	VEC(struct candidate) list;
	struct map positions; /* by span */
};

struct holdup_finder {
	struct mpi_job *job;
	const struct probes *probes; /* by track, then time */
	struct stoppages *kept;
	int64_t shortest_kept_ns;
	VEC(struct candidates) open; /* by track */
	struct pool holdup_keys;
	struct map peers;
};

static void holdup_finder_deinit(struct holdup_finder *finder)
{
	VEC_FOR(open, &finder->open) {
		vec_deinit(&open->list);
		map_deinit(&open->positions);
	}
	vec_deinit(&finder->open);
	pool_deinit(&finder->holdup_keys);
	map_deinit(&finder->peers);
}

static int64_t length_ns(const struct stoppage *stoppage)
{
	return stoppage->end_ns - stoppage->start_ns;
}

static void charge_directly(struct mpi_job *job, const struct stoppage *stoppage)
{
	job_rank_of(job, stoppage->late_track)->caused_ns += (int64_t)stoppage->cost_ns;
	job->unfollowed_ns += (int64_t)stoppage->cost_ns;
}

static void drop_short_ones(struct holdup_finder *finder)
{
	struct stoppages *kept = finder->kept;
	while (kept->count > MAX_STOPPAGES / 2) {
		finder->shortest_kept_ns = finder->shortest_kept_ns * 3 / 2 + 100;
		size_t count = 0;
		VEC_FOR(stoppage, kept) {
			if (length_ns(stoppage) >= finder->shortest_kept_ns)
				kept->items[count++] = *stoppage;
			else
				charge_directly(finder->job, stoppage);
		}
		kept->count = count;
	}
}

static struct err *add_holdup(struct holdup_finder *finder, const struct stoppage *stoppage)
{
	struct mpi_job *job = finder->job;
	struct holdup holdup = {
		stoppage->kind, stoppage->stack, stoppage->late_stack,
		.late_rank = model_track_process(job->model, stoppage->late_track)->rank
	};
	uint32_t key[] = { holdup.kind, holdup.stack, holdup.late_stack, holdup.late_rank },
		 number = 0;
	TRY(pool_intern(&finder->holdup_keys, key, sizeof(key), &number));
	if (number > job->holdups.count)
		TRY(vec_push(&job->holdups, holdup));
	job->holdups.items[number - 1].count++;
	job->holdups.items[number - 1].waited_ns += (int64_t)stoppage->cost_ns;
	return NULL;
}

static struct err *keep(struct holdup_finder *finder, struct stoppage stoppage)
{
	stoppage.cost_ns = (double)job_selected_ns(finder->job, stoppage.start_ns, stoppage.end_ns);
	if (stoppage.cost_ns > 0 && job_rank_of(finder->job, stoppage.track)->is_counted)
		TRY(add_holdup(finder, &stoppage));
	if (length_ns(&stoppage) < finder->shortest_kept_ns) {
		charge_directly(finder->job, &stoppage);
		return NULL;
	}
	TRY(vec_push(finder->kept, stoppage));
	if (finder->kept->count == MAX_STOPPAGES)
		drop_short_ones(finder);
	return NULL;
}

static struct err *settle_thread(struct holdup_finder *finder, struct candidates *open,
				 int64_t settled_ns)
{
	size_t count = 0;
	map_deinit(&open->positions);
	VEC_FOR(candidate, &open->list) {
		const struct stoppage *stoppage = &candidate->stoppage;
		if (candidate->call_end_ns >= settled_ns && settled_ns != INT64_MAX) {
			TRY(map_put(&open->positions, candidate->span, count + 1));
			open->list.items[count++] = *candidate;
			continue;
		}
		job_rank_of(finder->job, stoppage->track)->waited_ns[stoppage->kind] +=
			job_selected_ns(finder->job, stoppage->start_ns, stoppage->end_ns);
		TRY(keep(finder, *stoppage));
	}
	open->list.count = count;
	return NULL;
}

static struct err *settle(struct holdup_finder *finder, int64_t settled_ns)
{
	VEC_FOR(open, &finder->open)
		if (open->list.count)
			TRY(settle_thread(finder, open, settled_ns));
	return NULL;
}

/*
 * In an exchange the late rank is both a late sender and a late receiver. A send often needs no
 * receiver at all, so that counts only if it explains far more.
 */
static int64_t weight_of(const struct stoppage *stoppage)
{
	return length_ns(stoppage) / (stoppage->kind == LATE_RECEIVER ? 2 : 1);
}

static struct err *consider(struct holdup_finder *finder, struct candidate candidate)
{
	struct candidates *open = &finder->open.items[candidate.stoppage.track];
	size_t number = map_get(&open->positions, candidate.span);
	if (!number) {
		TRY(vec_push(&open->list, candidate));
		return map_put(&open->positions, candidate.span, open->list.count);
	}
	if (weight_of(&candidate.stoppage) > weight_of(&open->list.items[number - 1].stoppage))
		open->list.items[number - 1] = candidate;
	return NULL;
}

static struct err *offer(struct holdup_finder *finder, const struct match *match, size_t position)
{
	const struct operation *held = &match->items[position];
	struct holder holder = match_holder(match, position);
	if (!holder.operation)
		return NULL;
	struct candidate candidate = {
		.stoppage = { .start_ns = held->call_ns,
			      .end_ns = holder.arrival_ns,
			      .track = held->track,
			      .late_track = holder.operation->track,
			      .stack = held->stack,
			      .late_stack = holder.stack,
			      .kind = held->kind == OPERATION_SEND	? LATE_RECEIVER
				      : held->kind == OPERATION_RECEIVE ? LATE_SENDER
									: LATE_AT_COLLECTIVE,
			      .joins_all = held->kind == OPERATION_ALL_TO_ALL },
		.span = held->span,
		.call_end_ns = held->end_ns,
	};
	return consider(finder, candidate);
}

static int compare_probes(const void *left, const void *right)
{
	const struct probe *a = left, *b = right;
	return a->track != b->track ? COMPARE(a->track, b->track)
				    : COMPARE(a->time.end_ns, b->time.end_ns);
}

/* The wait for a message may be in the last probe before its receive. */
static struct err *add_probe(struct holdup_finder *finder, const struct operation *send,
			     const struct operation *receive)
{
	const struct probe key = { .time.end_ns = receive->begin_ns, .track = receive->track };
	size_t low = SEARCH(finder->probes->count, i,
			    compare_probes(&finder->probes->items[i], &key) <= 0);
	const struct probe *probe = low ? &finder->probes->items[low - 1] : NULL;
	if (!probe || probe->track != key.track || probe->sender != send->rank ||
	    send->rank == receive->rank || send->begin_ns <= probe->time.start_ns ||
	    send->begin_ns > probe->time.end_ns)
		return NULL;
	return consider(finder, (struct candidate){ .stoppage = { .start_ns = probe->time.start_ns,
								  .end_ns = send->begin_ns,
								  .track = probe->track,
								  .late_track = send->track,
								  .stack = probe->stack,
								  .late_stack = send->begin_stack,
								  .kind = LATE_SENDER },
						    .span = -(int64_t)low,
						    .call_end_ns = receive->end_ns });
}

/* A rank that is done waits for the last one, whether in MPI_Finalize or by being gone. */
static struct err *add_ending(struct holdup_finder *finder)
{
	const struct mpi_job *job = finder->job;
	const struct rank *last = NULL;
	VEC_FOR(rank, &job->ranks)
		if (rank->finalize_track && rank->finalize_ns == job->run.end_ns)
			last = rank;
	VEC_FOR(rank, &job->ranks)
		if (last && rank->finalize_track && rank->finalize_ns < last->finalize_ns)
			TRY(keep(finder, (struct stoppage){ .start_ns = rank->finalize_ns,
							    .end_ns = last->finalize_ns,
							    .track = rank->finalize_track,
							    .late_track = last->finalize_track,
							    .stack = rank->finalize_stack,
							    .late_stack = last->finalize_stack,
							    .kind = LATE_AT_COLLECTIVE,
							    .joins_all = true }));
	return NULL;
}

static int compare_holdups(const void *left, const void *right)
{
	const struct holdup *a = left, *b = right;
	return a->waited_ns != b->waited_ns ? COMPARE(b->waited_ns, a->waited_ns)
					    : memcmp(a, b, sizeof(*a));
}

struct err *holdups_find(struct mpi_job *job, struct probes *probes, struct stoppages *stoppages)
{
	vec_sort(probes, compare_probes);
	AUTO(holdup_finder_deinit) struct holdup_finder finder = { job, probes, .kept = stoppages };
	AUTO(matcher_deinit) struct matcher matcher = { .model = job->model };
	TRY(vec_resize(&finder.open, model_count(job->model, TABLE_TRACKS) + 1));
	int64_t settled_ns = INT64_MIN;
	for (const struct match *match; (match = matcher_next(&matcher));) {
		if (matcher.settled_ns > settled_ns)
			TRY(settle(&finder, settled_ns = matcher.settled_ns));
		TRY(traffic_add_match(job, &finder.peers, match));
		for (size_t i = 0; i < match->count; i++)
			TRY(offer(&finder, match, i));
		if (match->kind == MATCH_MESSAGE)
			TRY(add_probe(&finder, &match->items[0], &match->items[1]));
	}
	TRY(TAKE(matcher.err));
	TRY(settle(&finder, INT64_MAX));
	TRY(add_ending(&finder));
	vec_sort(&job->holdups, compare_holdups);
	VEC_FOR(holdup, &job->holdups) {
		size_t number = map_get(&job->site_of_stack, holdup->stack);
		if (number)
			job->sites.items[number - 1].waited_ns += holdup->waited_ns;
	}
	return NULL;
}
