/*
 * Explains the time in which no thread ran. Several threads wait then, but most of them only for
 * each other: the one that counts waits for something outside the program.
 */
#include "analysis/waits/waiting.h"

/* Outside first. Within a tier, what is least likely to be a helper thread's habit. */
enum { OUTSIDE, INSIDE, TIERS };

static const enum cause order[WAIT_CAUSES] = {
	WAIT_FILE,	WAIT_NETWORK, WAIT_GPU,	    WAIT_MPI,  WAIT_PIPE,
	WAIT_SLEEP,	WAIT_LOCK,    WAIT_CHILD,   WAIT_POLL, WAIT_SEMAPHORE,
	WAIT_CONDITION, WAIT_OTHER,   WAIT_BARRIER, WAIT_JOIN, WAIT_IDLE,
};

struct step {
	int64_t time_ns;
	int change;
};

struct stalls {
	struct intervals waits[TIERS][WAIT_CAUSES];
	int64_t folded_ns[WAIT_CAUSES];
	VEC(struct step) steps; /* of the number of threads that live and are in no known wait */
	struct intervals rest, all_blocked, part;
};

static void stalls_deinit(struct stalls *stalls)
{
	for (size_t tier = 0; tier < TIERS; tier++)
		for (size_t cause = 0; cause < WAIT_CAUSES; cause++)
			vec_deinit(&stalls->waits[tier][cause]);
	vec_deinit(&stalls->steps);
	vec_deinit(&stalls->rest);
	vec_deinit(&stalls->all_blocked);
	vec_deinit(&stalls->part);
}

static int tier_of(const struct model *model, const struct wait *wait)
{
	bool is_inside = wait->cause == WAIT_IDLE || wait->cause == WAIT_JOIN ||
			 model_attribute(model, wait->attributes, ATTRIBUTE_WAKER_TID) ||
			 model_attribute(model, wait->attributes, ATTRIBUTE_UNFINISHED);
	return is_inside ? INSIDE : OUTSIDE;
}

static struct err *add_steps(struct stalls *stalls, int64_t start_ns, int64_t end_ns, int change)
{
	TRY(vec_push(&stalls->steps, (struct step){ start_ns, change }));
	return vec_push(&stalls->steps, (struct step){ end_ns, -change });
}

static int compare_steps(const void *left, const void *right)
{
	const struct step *a = left, *b = right;
	return COMPARE(a->time_ns, b->time_ns);
}

static struct err *gather(const struct model *model, const struct waiting *waiting,
			  struct stalls *stalls)
{
	VEC_FOR(thread, &model->threads)
		if (model_selects(model, &model->processes.items[thread->process]))
			TRY(add_steps(stalls, thread->start_ns, thread->end_ns, 1));
	VEC_FOR(wait, &waiting->waits) {
		if (wait->is_folded)
			continue;
		TRY(intervals_add(&stalls->waits[tier_of(model, wait)][wait->cause], wait->start_ns,
				  wait->end_ns));
		TRY(add_steps(stalls, wait->start_ns, wait->end_ns, -1));
	}
	vec_sort(&stalls->steps, compare_steps);
	int64_t free_threads = 0;
	for (size_t i = 0; i + 1 < stalls->steps.count; i++) {
		const struct step *step = &stalls->steps.items[i];
		free_threads += step->change;
		if (free_threads <= 0 && step[1].time_ns > step->time_ns)
			TRY(intervals_add(&stalls->all_blocked, step->time_ns, step[1].time_ns));
	}
	intervals_settle(&stalls->all_blocked);
	return NULL;
}

/* Moves what `cover` has of `from` into `taken`. */
static struct err *take(struct intervals *from, const struct intervals *cover,
			struct intervals *taken, int64_t *time_ns)
{
	if (!cover->count)
		return NULL;
	AUTO(vec_deinit) struct intervals common = { 0 };
	TRY(vec_append(&common, from->items, from->count));
	TRY(intervals_subtract(from, cover));
	TRY(intervals_subtract(&common, from));
	*time_ns += intervals_total_ns(&common);
	return taken ? vec_append(taken, common.items, common.count) : NULL;
}

static struct err *divide(struct stalls *stalls, struct intervals *time, int64_t *parts_ns,
			  struct intervals *stalled)
{
	for (size_t tier = 0; tier < TIERS; tier++) {
		for (size_t i = 0; i < WAIT_CAUSES; i++) {
			struct intervals *cover = &stalls->waits[tier][order[i]];
			intervals_settle(cover);
			TRY(take(time, cover, &stalled[order[i]], &parts_ns[order[i]]));
		}
	}
	parts_ns[WAIT_OTHER] += intervals_total_ns(time);
	return NULL;
}

/* Adds `parts_ns` to the sums, scaled down if need be to what is left. */
static void allot(const int64_t *parts_ns, int64_t *left_ns, int64_t *sums_ns)
{
	double all_ns = 0;
	for (size_t i = 0; i < STALL_KINDS; i++)
		all_ns += (double)parts_ns[i];
	double scale = all_ns > (double)*left_ns ? (double)*left_ns / all_ns : 1;
	for (size_t i = 0; i < STALL_KINDS; i++) {
		int64_t part_ns = (int64_t)((double)parts_ns[i] * scale);
		part_ns = MIN(part_ns, *left_ns);
		sums_ns[i] += part_ns;
		*left_ns -= part_ns;
	}
}

struct err *waiting_find_stalls(const struct model *model, const struct split *split,
				struct waiting *waiting, struct intervals stalled[WAIT_CAUSES])
{
	AUTO(stalls_deinit) struct stalls stalls = { 0 };
	VEC_FOR(wait, &waiting->waits)
		stalls.folded_ns[wait->cause] += wait->is_folded ? wait->time_ns : 0;
	if (split->idle.count)
		TRY(gather(model, waiting, &stalls));
	TRY(vec_append(&stalls.rest, split->idle.items, split->idle.count));
	int64_t sure_ns[STALL_KINDS] = { 0 }, summed_ns[STALL_KINDS] = { 0 },
		likely_ns[STALL_KINDS] = { 0 }, blocked_ns = 0;
	TRY(take(&stalls.rest, &waiting->runnable, NULL, &sure_ns[STALL_RUNNABLE]));
	TRY(take(&stalls.rest, &stalls.all_blocked, &stalls.part, &blocked_ns));
	TRY(divide(&stalls, &stalls.part, sure_ns, stalled));

	/* In the rest, some thread did what no span shows: first what totals say, then anything. */
	memcpy(summed_ns, stalls.folded_ns, sizeof(stalls.folded_ns));
	summed_ns[STALL_RUNNABLE] = waiting->unplaced_runnable_ns;
	TRY(divide(&stalls, &stalls.rest, likely_ns, stalled));
	int64_t left_ns = split->parts_ns[ACTIVITY_WAITING];
	int64_t path_ns[STALL_KINDS] = { [STALL_RUNNABLE] = split->no_core_ns };
	for (size_t i = 0; i < WAIT_CAUSES; i++) {
		const struct intervals *waits = &split->path_waits[i];
		path_ns[i] = intervals_common_ns(waits, &model->window);
		TRY(vec_append(&stalled[i], waits->items, waits->count));
	}
	allot(path_ns, &left_ns, waiting->stalls_ns);
	allot(sure_ns, &left_ns, waiting->stalls_ns);
	allot(summed_ns, &left_ns, waiting->stalls_ns);
	allot(likely_ns, &left_ns, waiting->stalls_ns);
	waiting->stalls_ns[WAIT_OTHER] += left_ns;
	for (size_t i = 0; i < WAIT_CAUSES; i++)
		intervals_settle(&stalled[i]);
	return NULL;
}
