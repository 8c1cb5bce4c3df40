/* What interrupts a thread's share: waits, and tasks, which may also run inside waits. */
#include "agent/openmp/state.h"
#include "base/clock.h"

enum {
	/* A lock that is free takes less. */
	LEAST_LOCK_WAIT_NS = 250,
	/* With no other holder seen, less is a cache miss or an interrupt. */
	LEAST_UNEXPLAINED_NS = 50000,
	/* Less is the runtime's own work of looking for a task. */
	LEAST_IDLE_NS = 2000,
	INDEX_BITS = 16,
	CODE_BITS = 48,
	BIRTHS = 1 << 13,
	HOLDERS = 256,
	MAX_TASK_DEPTH = 32,
	SPANS_A_LINKED_TASK = 2,
};

/* A task that is to have a link, from its making to its start. */
struct birth {
	atomic_uint id; /* 0 if free; the runtime's queue orders the rest */
	uint32_t maker_id;
	int64_t time_ns;
};

static struct birth births[BIRTHS];
static atomic_uint last_id;

/* Who took each lock last, by a hash of its address: the hash's low half, then the thread. */
static struct {
	_Alignas(CACHE_LINE_BYTES) atomic_ullong word;
} holders[HOLDERS];

/* Counts a stretch of waiting. `wait` has all but its stack; `lost_ns` of it was for others. */
static void count_wait(struct worker *worker, struct openmp_wait *wait, uint64_t code,
		       int64_t lost_ns, bool is_last)
{
	struct member *member = worker_member(worker);
	int64_t wait_ns = wait->end_ns - wait->start_ns;
	bool is_lock = construct_is_lock(wait->construct);
	*(is_lock ? &member->lock_ns
	  : code  ? &member->imbalance_ns
		  : &member->closing_ns) += lost_ns;
	member->overhead_ns += wait_ns - lost_ns;
	member->has_waited = true;

	bool has_span = wait_ns >= OPENMP_LONG_NS ||
			((is_last || lost_ns) && worker_affords(worker, wait->end_ns, 1));
	if (has_span) {
		wait->stack = worker->agent->stack(NULL, 0);
		worker_send(worker, OPENMP_WAIT, wait, sizeof(*wait));
	} else {
		member->folded.ns[is_lock] += wait_ns;
		member->folded.count[is_lock]++;
	}
	if (code)
		worker_tally(worker, member,
			     &(struct openmp_tally){ wait->end_ns, code, is_last, wait_ns, lost_ns,
						     worker->seat.size, wait->construct,
						     is_last && !has_span });
	worker_flush_if_due(worker, wait->end_ns);
}

static void end_stretch(struct worker *worker, const struct activity *activity, int64_t now_ns,
			bool is_last)
{
	struct openmp_wait wait = { activity->resumed_ns, now_ns,
				    .construct = activity->construct };
	int64_t lost_ns = now_ns - wait.start_ns < LEAST_IDLE_NS ? 0 : now_ns - wait.start_ns;
	struct seat *seat = &worker->seat;
	if (is_last && activity->construct == CONSTRUCT_BARRIER && seat->team) {
		uint64_t last = atomic_load_explicit(&seat->team->arrivals[seat->barriers++ % 2],
						     memory_order_relaxed);
		wait.wake_ns = seat->team->start_ns + (int64_t)(last >> INDEX_BITS);
		wait.wake_ns = MIN(MAX(wait.wake_ns, wait.start_ns), now_ns);
		wait.waker_tid = seat->team->members[last % (1 << INDEX_BITS)].folded.tid;
		lost_ns = wait.wake_ns - wait.start_ns;
	}
	/* What was taken for the region's end was one more barrier. */
	seat->barriers += is_last && activity->construct == CONSTRUCT_PARALLEL;
	worker_member(worker)->waiting_ns = 0;
	count_wait(worker, &wait, activity->code, lost_ns, is_last);
}

/* The barrier that follows orders these stores before the loads in end_stretch(). */
static void begin_stretch(struct worker *worker, const struct activity *activity, int64_t now_ns)
{
	const struct seat *seat = &worker->seat;
	worker_member(worker)->waiting_ns = now_ns;
	if (activity->construct != CONSTRUCT_BARRIER || !seat->team)
		return;
	atomic_ullong *arrival = &seat->team->arrivals[seat->barriers % 2];
	unsigned long long own = (uint64_t)(now_ns - seat->team->start_ns) << INDEX_BITS |
				 (seat->member - seat->team->members);
	unsigned long long last = atomic_load_explicit(arrival, memory_order_relaxed);
	while (last < own && !atomic_compare_exchange_weak(arrival, &last, own))
		continue;
}

struct activity *activity_push(struct worker *worker, enum activity_kind kind, int64_t now_ns)
{
	struct activity *outer = worker_top(worker);
	worker->count++;
	struct activity *activity = worker_top(worker);
	if (!activity)
		return NULL;
	if (outer && outer->kind == ACTIVITY_WAIT)
		end_stretch(worker, outer, now_ns, false);
	else if (outer)
		outer->own_ns += now_ns - outer->resumed_ns;
	*activity =
		(struct activity){ .kind = kind,
				   .depth = (outer ? outer->depth : 0) + (kind != ACTIVITY_WAIT),
				   .start_ns = now_ns,
				   .resumed_ns = now_ns };
	return activity;
}

void activity_pop(struct worker *worker, int64_t now_ns)
{
	worker->count--;
	struct activity *outer = worker_top(worker);
	if (!outer)
		return;
	outer->resumed_ns = now_ns;
	if (outer->kind == ACTIVITY_WAIT)
		begin_stretch(worker, outer, now_ns);
}

/* Outside a team, or in a team of one, nobody is waited for. */
static bool has_company(const struct worker *worker)
{
	return worker && worker->seat.size > 1;
}

void team_wait_begin(enum construct construct, uint64_t code)
{
	struct worker *worker = worker_current;
	if (!has_company(worker))
		return;
	int64_t now_ns = worker->agent->now_ns();
	struct activity *wait = activity_push(worker, ACTIVITY_WAIT, now_ns);
	if (!wait)
		return;
	wait->construct = construct;
	wait->code = code;
	begin_stretch(worker, wait, now_ns);
}

void team_wait_end(void)
{
	struct worker *worker = worker_current;
	if (!has_company(worker))
		return;
	const struct activity *wait = worker_top(worker);
	if (worker->count > MAX_ACTIVITIES) {
		worker->count--;
	} else if (wait && wait->kind == ACTIVITY_WAIT) {
		int64_t now_ns = worker->agent->now_ns();
		end_stretch(worker, wait, now_ns, true);
		activity_pop(worker, now_ns);
	}
}

int64_t team_lock_begin(void)
{
	struct worker *worker = worker_current;
	return worker && worker->seat.team ? worker->agent->now_ns() : 0;
}

void team_lock_end(enum construct construct, uint64_t code, uint64_t object, int64_t start_ns)
{
	struct worker *worker = worker_current;
	if (!worker || !worker->seat.team)
		return;
	int64_t now_ns = start_ns ? worker->agent->now_ns() : 0;
	uint64_t hash = hash_u64(object);
	atomic_ullong *holder = &holders[(hash >> 32) % HOLDERS].word;
	uint64_t before = atomic_load_explicit(holder, memory_order_relaxed);
	uint64_t own = hash << 32 | (uint32_t)worker->tid;
	if (before != own)
		atomic_store_explicit(holder, own, memory_order_relaxed);
	if (now_ns - start_ns <
	    (before == own || !before ? LEAST_UNEXPLAINED_NS : LEAST_LOCK_WAIT_NS))
		return;
	struct openmp_wait wait = { start_ns, now_ns, now_ns, object, .construct = construct };
	wait.waker_tid = before >> 32 == own >> 32 ? (int32_t)before : 0;
	count_wait(worker, &wait, code, now_ns - start_ns, true);
}

static uint32_t new_id(void)
{
	uint32_t id;
	do
		id = atomic_fetch_add_explicit(&last_id, 1, memory_order_relaxed) + 1;
	while (id % BIRTHS == 0);
	return id;
}

uint64_t team_task_create(uint64_t code, bool may_link)
{
	uint64_t word = code % (UINT64_C(1) << CODE_BITS);
	word += !word;
	struct worker *worker = worker_current;
	struct activity *maker = may_link && has_company(worker) ? worker_top(worker) : NULL;
	if (!maker || maker->depth > MAX_TASK_DEPTH ||
	    (maker->kind != ACTIVITY_SHARE && maker->kind != ACTIVITY_TASK))
		return word;
	int64_t now_ns = worker->agent->now_ns();
	if (!worker_affords(worker, now_ns, SPANS_A_LINKED_TASK))
		return word;
	uint32_t id = new_id(), unused = 0;
	struct birth *birth = &births[id % BIRTHS];
	if (!atomic_compare_exchange_strong(&birth->id, &unused, id))
		return word;
	uint32_t *maker_id = maker->kind == ACTIVITY_TASK ? &maker->id : &worker->seat.member->id;
	birth->maker_id = *maker_id = *maker_id ? *maker_id : new_id();
	birth->time_ns = now_ns;
	return word | (uint64_t)(id % BIRTHS) << CODE_BITS;
}

void team_task_begin(uint64_t word, const void *task)
{
	struct worker *worker = worker_get();
	struct activity *activity =
		worker ? activity_push(worker, ACTIVITY_TASK, worker->agent->now_ns()) : NULL;
	struct birth *birth = &births[(word >> CODE_BITS) % BIRTHS];
	if (activity) {
		activity->code = word % (UINT64_C(1) << CODE_BITS);
		activity->task = task;
		activity->maker_id = birth->maker_id;
		activity->created_ns = birth->time_ns;
		activity->id = atomic_load(&birth->id);
	}
	if (birth != births)
		atomic_store(&birth->id, 0);
}

uint64_t team_task_resumed(uint64_t word)
{
	return word % (UINT64_C(1) << CODE_BITS);
}

void team_task_end(const void *task, bool is_finished)
{
	struct worker *worker = worker_current;
	if (!worker)
		return;
	const struct activity *activity = worker_top(worker);
	if (worker->count > MAX_ACTIVITIES)
		worker->count--;
	if (!activity || activity->task != task)
		return;
	int64_t now_ns = worker->agent->now_ns();
	bool has_span = activity->id || (activity->depth <= MAX_TASK_DEPTH &&
					 (now_ns - activity->start_ns >= OPENMP_LONG_NS ||
					  worker_affords(worker, now_ns, 1)));
	if (has_span)
		worker_send(worker, OPENMP_TASK,
			    &(struct openmp_task){ activity->start_ns, now_ns, activity->created_ns,
						   activity->code, activity->id, activity->maker_id,
						   .depth = activity->depth - 1 },
			    sizeof(struct openmp_task));
	int64_t own_ns = activity->own_ns + now_ns - activity->resumed_ns;
	worker_tally(worker, worker_member(worker),
		     &(struct openmp_tally){ now_ns, activity->code, is_finished, own_ns, 0,
					     worker->seat.size, CONSTRUCT_TASK, !has_span });
	worker_flush_if_due(worker, now_ns);
	activity_pop(worker, now_ns);
}

bool team_task_is_open(const void *task)
{
	struct worker *worker = worker_current;
	for (unsigned i = worker ? MIN(worker->count, MAX_ACTIVITIES) : 0; i-- > 0;)
		if (worker->activities[i].task == task)
			return true;
	return false;
}
