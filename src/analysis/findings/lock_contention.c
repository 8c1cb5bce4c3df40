/* Threads that wait for a lock while cores are idle. One finding for each place that holds one. */
#include "analysis/findings.h"
#include "analysis/graph/critical.h"
#include "base/io.h"

enum { MAX_LOCKS = 3 };

struct contention {
	const struct place *holder, *waiter; /* either may be NULL */
	int64_t waiter_ns;		     /* at that place */
	int64_t thread_ns;		     /* of the thread that waited most */
	int64_t folded_ns;		     /* of the waits that have no spans */
	size_t number;
	struct interval longest;
	bool is_gil;
};

struct contentions {
	VEC(struct contention) all;
	struct map positions, by_thread, by_waiter;
	struct map by_stack; /* the number of the lock that is waited for there */
};

static void contentions_deinit(struct contentions *contentions)
{
	vec_deinit(&contentions->all);
	map_deinit(&contentions->positions);
	map_deinit(&contentions->by_thread);
	map_deinit(&contentions->by_waiter);
	map_deinit(&contentions->by_stack);
}

static struct err *add_wait(const struct summary *summary, const struct wait *wait,
			    struct contentions *contentions)
{
	const struct model *model = summary->model;
	const struct place *holder = map_get_pointer(&summary->waiting.holders, wait->object);
	const struct place *waiter = waiting_place(model, summary->traits, wait->stack);
	uint64_t key = waiting_place_key(model, holder ? holder : waiter);
	if (!contentions->all.items || !map_get(&contentions->positions, key)) {
		TRY(vec_push(&contentions->all, (struct contention){ .holder = holder }));
		TRY(map_put(&contentions->positions, key, contentions->all.count));
	}
	size_t position = map_get(&contentions->positions, key);
	struct contention *lock = &contentions->all.items[position - 1];
	lock->is_gil |= strcmp(model_text(model, wait->object), OBJECT_GIL_NAME) == 0;

	lock->number = position;
	lock->folded_ns += wait->is_folded ? wait->time_ns : 0;
	TRY(map_put(&contentions->by_stack, wait->stack, position));
	key = map_key_pair(position, wait->track);
	TRY(map_add(&contentions->by_thread, key, wait->time_ns));
	lock->thread_ns = MAX(lock->thread_ns, (int64_t)map_get(&contentions->by_thread, key));
	key = waiting_place_key(model, waiter) + hash_u64(position);
	TRY(map_add(&contentions->by_waiter, key, wait->time_ns));
	if (waiter && (int64_t)map_get(&contentions->by_waiter, key) > lock->waiter_ns) {
		lock->waiter_ns = (int64_t)map_get(&contentions->by_waiter, key);
		lock->waiter = waiter;
	}
	if (!wait->is_folded &&
	    wait->end_ns - wait->start_ns > lock->longest.end_ns - lock->longest.start_ns)
		lock->longest = (struct interval){ wait->start_ns, wait->end_ns };
	return NULL;
}

static const char *title_of(struct summary *summary, const struct contention *lock)
{
	const struct model *model = summary->model;
	const char *what = lock->is_gil ? OBJECT_GIL_NAME : "a lock";
	const char *waiter = model_function_name(model, lock->waiter->function);
	const struct place *holder = lock->holder;
	if (!holder)
		return arena_printf(&summary->arena, "Lock contention: %s() waits for %s", waiter,
				    what);
	const char *name = model_function_name(model, holder->function);
	if (!holder->file)
		return arena_printf(&summary->arena,
				    "Lock contention: %s() waits for %s that %s() holds", waiter,
				    what, name);
	return arena_printf(
		&summary->arena, "Lock contention: %s() waits for %s that %s() holds (%s:%u)",
		waiter, what, name, io_base_name(model_text(model, holder->file)), holder->line);
}

/* A thread that waits off the critical path costs nothing. */
static int64_t gain_of(struct summary *summary, const struct contentions *contentions,
		       const struct contention *lock)
{
	if (!summary_has_path(summary))
		return lock->thread_ns;
	VEC_FOR(step, &summary->critical->graph.steps)
		if (step->kind == SPAN_WAIT && !step->is_nested &&
		    map_get(&contentions->by_stack, step->stack) == lock->number)
			change_drop(&summary->critical->change, step->point);
	return critical_take_gain(summary->critical) + MIN(lock->folded_ns, lock->thread_ns);
}

static int compare_contentions(const void *left, const void *right)
{
	const struct contention *a = left, *b = right;
	return COMPARE(b->thread_ns, a->thread_ns);
}

struct err *find_lock_contention(struct summary *summary)
{
	const struct model *model = summary->model;
	if (summary_has_ranks(summary)) /* it is the slowest rank that counts there */
		return NULL;
	AUTO(contentions_deinit) struct contentions contentions = { 0 };
	VEC_FOR(wait, &summary->waiting.waits) /* a runtime's own locks have their own findings */
		if (wait->cause == WAIT_LOCK && wait->time_ns &&
		    !model_track(model, wait->track)->name)
			TRY(add_wait(summary, wait, &contentions));
	vec_sort(&contentions.all, compare_contentions);

	/* Without the lock, the work would still need the cores. */
	int64_t room_ns =
		summary->split.wall_ns -
		summary->weights.all_cpu_ns / MAX(model_fact_number(model, FACT_CPU_COUNT), 1);
	for (size_t i = 0; i < MIN(contentions.all.count, MAX_LOCKS); i++) {
		const struct contention *lock = &contentions.all.items[i];
		if (!lock->waiter || lock->thread_ns < summary->split.wall_ns / 100)
			continue;
		int64_t gain_ns = gain_of(summary, &contentions, lock);
		TRY(findings_add(
			summary,
			(struct finding){
				.kind = "lock_contention",
				.title = title_of(summary, lock),
				.advice = lock->is_gil
						  ? "Only one thread runs Python at a time. Use "
						    "processes, or "
						    "move the work into code that releases the GIL."
						  : "Do less while holding it, split it into "
						    "several locks, or "
						    "give each thread its own data.",
				.gain_ns = MIN(gain_ns, room_ns),
				.gain_is_bound = true,
				.place = *lock->waiter,
				.time = lock->longest }));
	}
	return NULL;
}
