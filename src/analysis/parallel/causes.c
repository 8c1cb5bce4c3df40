/*
 * Follows waiting back to its cause. Two ranks were last in step when one of them last waited for
 * the other, or for everyone. As far as the late one has waited longer since then, it only passes
 * on others' delays, so going backward in time the cost moves to its own stoppages. The rest is its
 * own doing, and the samples of both over that stretch show what it did more of.
 */
#include "analysis/parallel/steps.h"
#include "base/search.h"

/* Further ranks that are late at one call share a charge. */
enum { MAX_NAMED_CHARGES = 1024 };

/* With many stoppages, each looks at only some of its samples. */
enum { ALL_LOOKS = 32 << 20, FEWEST_LOOKS = 8 };

struct tracer {
	struct mpi_job *job;
	struct stoppages *stoppages;
	struct histories histories;
	VEC(int64_t) since_ns;	  /* by stoppage: when its two ranks were last in step */
	VEC(uint32_t) named_keys; /* by stoppage */
	VEC(float) own_shares;	  /* by stoppage: the part that is the late rank's own doing */
	struct pool keys;
	VEC(double) key_costs;
};

static void tracer_deinit(struct tracer *tracer)
{
	histories_deinit(&tracer->histories);
	vec_deinit(&tracer->since_ns);
	vec_deinit(&tracer->own_shares);
	vec_deinit(&tracer->named_keys);
	pool_deinit(&tracer->keys);
	vec_deinit(&tracer->key_costs);
}

/* All the stoppages of one collective end at the same instant. */
static int64_t joined_before(const struct history *history, int64_t time_ns)
{
	return history->joined_ns < time_ns ? history->joined_ns : history->joined_before_ns;
}

static void join(struct history *history, int64_t time_ns)
{
	history->joined_before_ns = joined_before(history, time_ns);
	history->joined_ns = time_ns;
}

static struct err *find_starts(struct tracer *tracer)
{
	AUTO(map_deinit) struct map meetings = { 0 }; /* by pair: their last stoppage */
	VEC_FOR(stoppage, tracer->stoppages) {
		struct history *waiter = history_of(&tracer->histories, stoppage->track),
			       *late = history_of(&tracer->histories, stoppage->late_track);
		uint64_t pair = map_key_pair(MIN(stoppage->track, stoppage->late_track),
					     MAX(stoppage->track, stoppage->late_track));
		const struct stoppage *met = map_get_pointer(&meetings, pair);
		int64_t since_ns = MIN(joined_before(waiter, stoppage->end_ns),
				       joined_before(late, stoppage->end_ns));
		since_ns = MAX(since_ns, met ? met->end_ns : tracer->job->run.start_ns);
		TRY(vec_push(&tracer->since_ns, MIN(since_ns, stoppage->start_ns)));
		if (stoppage->joins_all) {
			join(waiter, stoppage->end_ns);
			join(late, stoppage->end_ns);
		} else {
			TRY(map_put_pointer(&meetings, pair, stoppage));
		}
	}
	return NULL;
}

/* A thread's stoppages that end in a stretch of time, and how long they took within it. */
struct stretch {
	size_t first, end;
	int64_t whole_ns, inside_ns;
};

static struct stretch stretch_of(const struct tracer *tracer, struct history *history,
				 int64_t since_ns, int64_t until_ns)
{
	struct stretch stretch = { history_stoppages_by(history, since_ns),
				   .end = history_stoppages_by(history, until_ns) };
	if (stretch.first >= stretch.end)
		return (struct stretch){ 0 };
	const struct stoppage *first =
		&tracer->stoppages->items[history->stoppages.items[stretch.first]];
	stretch.whole_ns =
		history->waited_ns.items[stretch.end] - history->waited_ns.items[stretch.first];
	stretch.inside_ns = stretch.whole_ns - MAX(since_ns - first->start_ns, 0);
	return stretch;
}

static struct err *find_key(struct tracer *tracer, const struct stoppage *stoppage, bool is_named,
			    uint32_t *number_out)
{
	int32_t rank = model_track_process(tracer->job->model, stoppage->late_track)->rank;
	uint32_t key[] = { stoppage->kind, stoppage->late_stack, is_named ? rank : NO_RANK };
	TRY(pool_intern(&tracer->keys, key, sizeof(key), number_out));
	return vec_resize(&tracer->key_costs, pool_count(&tracer->keys) + 1);
}

/*
 * A thread's `factors` are differences: summed from its last stoppage down, they give the cost that
 * each nanosecond of a stoppage has received. Its count marks how far that sum has come.
 */
static struct err *pass_back(struct tracer *tracer, size_t position)
{
	struct stoppage *stoppage = &tracer->stoppages->items[position];
	struct history *waiter = history_of(&tracer->histories, stoppage->track),
		       *late = history_of(&tracer->histories, stoppage->late_track);
	int64_t length_ns = stoppage->end_ns - stoppage->start_ns;
	double factor = waiter->factors.items[--waiter->factors.count];
	waiter->factors.items[waiter->factors.count - 1] += factor;
	stoppage->cost_ns += MAX(factor, 0) * (double)length_ns;

	int64_t since_ns = tracer->since_ns.items[position];
	struct stretch theirs = stretch_of(tracer, late, since_ns, stoppage->end_ns - 1),
		       ours = stretch_of(tracer, waiter, since_ns, stoppage->start_ns);
	int64_t passed_ns = MIN(MAX(theirs.inside_ns - ours.inside_ns, 0), length_ns);
	double passed = (double)passed_ns / (double)length_ns;
	if (passed_ns) {
		late->factors.items[theirs.end] +=
			stoppage->cost_ns * passed / (double)theirs.whole_ns;
		late->factors.items[theirs.first] -=
			stoppage->cost_ns * passed / (double)theirs.whole_ns;
	}
	tracer->own_shares.items[position] = (float)(1 - passed);
	job_rank_of(tracer->job, stoppage->late_track)->caused_ns +=
		(int64_t)(stoppage->cost_ns * (1 - passed));
	uint32_t number = 0;
	TRY(find_key(tracer, stoppage, true, &number));
	tracer->named_keys.items[position] = number;
	tracer->key_costs.items[number] += stoppage->cost_ns * (1 - passed);
	return NULL;
}

static size_t first_doing_after(const struct doings *doings, int64_t time_ns)
{
	return SEARCH(doings->count, i, doings->items[i].end_ns <= time_ns);
}

/* A sample shows what ran at its instant, so it counts whole or not at all. */
static struct err *add_profile(const struct tracer *tracer, const struct doings *doings,
			       struct interval time, double weight, struct map *by_stack,
			       double *coreless_ns)
{
	size_t first = first_doing_after(doings, time.start_ns),
	       end = first_doing_after(doings, time.end_ns);
	size_t looks = MAX(ALL_LOOKS / tracer->stoppages->count, FEWEST_LOOKS);
	size_t step = first < end ? (end - first - 1) / looks + 1 : 1;
	for (size_t i = first + hash_u64(time.end_ns) % step; i < end; i += step) {
		const struct doing *doing = &doings->items[i];
		double time_ns = weight * (double)step * doing->length_ns;
		*coreless_ns += doing->lacks_core ? time_ns : 0;
		TRY(map_add(by_stack, doing->stack, (uint64_t)MIN(time_ns, 1e18)));
	}
	return NULL;
}

static struct err *add_to_charge(const struct tracer *tracer, size_t position,
				 struct charge *charge)
{
	const struct stoppage *stoppage = &tracer->stoppages->items[position];
	int64_t since_ns = tracer->since_ns.items[position],
		length_ns = stoppage->end_ns - stoppage->start_ns;
	charge->cost_ns += stoppage->cost_ns * tracer->own_shares.items[position];
	if (length_ns > charge->longest.end_ns - charge->longest.start_ns) {
		charge->longest = (struct interval){ stoppage->start_ns, stoppage->end_ns };
		charge->stack = stoppage->stack;
	}
	double weight = stoppage->cost_ns / (double)length_ns, waiter_coreless_ns = 0;
	TRY(add_profile(tracer, &history_of(&tracer->histories, stoppage->late_track)->doings,
			(struct interval){ since_ns, stoppage->end_ns }, weight, &charge->late,
			&charge->coreless_ns));
	TRY(add_profile(tracer, &history_of(&tracer->histories, stoppage->track)->doings,
			(struct interval){ since_ns, stoppage->start_ns }, weight, &charge->waiting,
			&waiter_coreless_ns));
	charge->coreless_ns -= waiter_coreless_ns;
	return NULL;
}

static int compare_costs(const void *left, const void *right)
{
	return COMPARE(*(const double *)right, *(const double *)left);
}

static struct err *make_charges(struct tracer *tracer, struct charges *charges)
{
	AUTO(vec_deinit) VEC(double) costs = { 0 };
	AUTO(map_deinit) struct map positions = { 0 };
	TRY(vec_append(&costs, tracer->key_costs.items, tracer->key_costs.count));
	vec_sort(&costs, compare_costs);
	double least_ns = costs.count > MAX_NAMED_CHARGES ? costs.items[MAX_NAMED_CHARGES - 1] : 0;
	for (size_t i = 0; i < tracer->stoppages->count; i++) {
		const struct stoppage *stoppage = &tracer->stoppages->items[i];
		if (stoppage->cost_ns * tracer->own_shares.items[i] <= 0)
			continue;
		uint32_t number = tracer->named_keys.items[i];
		if (tracer->key_costs.items[number] < least_ns)
			TRY(find_key(tracer, stoppage, false, &number));
		if (!map_get(&positions, number)) {
			const int32_t *key = pool_get(&tracer->keys, number);
			TRY(vec_push(charges,
				     (struct charge){ stoppage->kind, key[2],
						      .late_stack = stoppage->late_stack }));
			TRY(map_put(&positions, number, charges->count));
		}
		TRY(add_to_charge(tracer, i, &charges->items[map_get(&positions, number) - 1]));
	}
	return NULL;
}

struct err *causes_trace(struct mpi_job *job, struct stoppages *stoppages, struct charges *charges)
{
	if (!stoppages->count)
		return NULL;
	AUTO(tracer_deinit) struct tracer tracer = { job, .stoppages = stoppages };
	TRY(histories_make(job, stoppages, &tracer.histories));
	TRY(find_starts(&tracer));
	TRY(vec_resize(&tracer.own_shares, stoppages->count));
	TRY(vec_resize(&tracer.named_keys, stoppages->count));
	VEC_FOR(history, &tracer.histories.list)
		TRY(vec_resize(&history->factors, history->stoppages.count + 1));
	for (size_t i = stoppages->count; i-- > 0;)
		TRY(pass_back(&tracer, i));
	return make_charges(&tracer, charges);
}

void charges_deinit(struct charges *charges)
{
	VEC_FOR(charge, charges) {
		map_deinit(&charge->late);
		map_deinit(&charge->waiting);
	}
	vec_deinit(charges);
}
