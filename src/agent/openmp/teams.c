/* Regions, and the shares of their threads. */
#include "agent/core/system.h"
#include "agent/openmp/state.h"

enum { SPANS_A_SHARE = 3, LEAST_CAPACITY = 16, MOST_CAPACITY = 1 << 16 };

/* The old members stay mapped: a worker of an earlier region may not have let go of its own. */
static bool make_room(struct team *team, unsigned threads)
{
	if (threads <= team->capacity)
		return true;
	KEEP_ERRNO;
	unsigned capacity = MIN(MAX(2 * threads, LEAST_CAPACITY), MOST_CAPACITY);
	struct member *members =
		threads <= MOST_CAPACITY ? system_map(capacity * sizeof(*members)) : NULL;
	if (members) {
		team->members = members;
		team->capacity = capacity;
	}
	return members != NULL;
}

struct team *team_begin(enum construct construct, const void *body, unsigned most_threads)
{
	struct worker *worker = worker_get();
	if (!worker || !worker->agent->is_recording() || worker->level == OPENMP_MAX_LEVELS ||
	    worker->count + 3 > MAX_ACTIVITIES)
		return NULL;
	struct team *team = &worker->teams[worker->level];
	if (!make_room(team, most_threads))
		return NULL;
	uint32_t stack = worker->agent->stack(NULL, 0);
	team->start_ns = worker->agent->now_ns();
	team->tid = worker->tid;
	team->level = worker->level++;
	team->size = 0;
	team->bytes = 0;
	team->first_activity = worker->count;
	team->call = (struct team_call){ .team = team };
	for (size_t i = 0; i < COUNT_OF(team->arrivals); i++)
		atomic_store_explicit(&team->arrivals[i], 0, memory_order_relaxed);
	worker->outer_seats[team->level] = worker->seat;
	struct activity *region = activity_push(worker, ACTIVITY_REGION, team->start_ns);
	struct openmp_begin begin = {
		team->start_ns,	   (uintptr_t)body,	   stack, construct, team->level,
		region->depth - 1, worker->seat.is_in_team
	};
	worker_send(worker, OPENMP_BEGIN, &begin, sizeof(begin));
	return team;
}

struct team_call *team_call(struct team *team)
{
	return &team->call;
}

void team_add_bytes(struct team *team, uint64_t bytes)
{
	team->bytes += (int64_t)bytes;
}

void team_enter(struct team *team, unsigned index, unsigned size)
{
	struct worker *worker = worker_get();
	if (!worker)
		return;
	if (index)
		team_leave();
	else
		team->size = MIN(size, team->capacity);
	if (index >= team->capacity)
		return;
	int64_t now_ns = worker->agent->now_ns();
	if (index && (worker->joined.tid != team->tid || worker->joined.level != team->level)) {
		worker->joined = (struct openmp_join){ now_ns, team->tid, team->level };
		worker_send(worker, OPENMP_JOIN, &worker->joined, sizeof(worker->joined));
	}
	const struct activity *share = activity_push(worker, ACTIVITY_SHARE, now_ns);
	struct member *member = &team->members[index];
	member->start_ns = worker->flushed_ns = now_ns;
	if (member->has_waited)
		member->imbalance_ns = member->closing_ns = member->lock_ns = member->overhead_ns =
			0;
	member->has_waited = false;
	member->waiting_ns = 0;
	member->folded = (struct openmp_folded){ .tid = worker->tid };
	member->id = member->tally_count = 0;
	member->depth = share ? share->depth - 1 : 0;
	worker->seat = (struct seat){ team, member, .size = size,
				      .is_in_team = size > 1 || worker->seat.is_in_team };
}

void team_arrive(void)
{
	team_wait_begin(CONSTRUCT_PARALLEL, 0);
}

void team_leave(void)
{
	struct worker *worker = worker_current;
	if (worker && !worker->level) {
		worker->count = 0;
		worker->seat = (struct seat){ 0 };
	}
}

const struct team_call *team_current(void)
{
	return worker_current && worker_current->seat.team ? &worker_current->seat.team->call
							   : NULL;
}

/* A thread that the agent could not follow has left an earlier region's values. */
static bool took_part(const struct team *team, const struct member *member)
{
	return member->start_ns >= team->start_ns;
}

static int64_t done_ns(const struct member *member, const struct openmp_end *end)
{
	return member->waiting_ns ? member->waiting_ns : end->end_ns;
}

static void sum_members(struct worker *worker, struct team *team, struct openmp_end *end)
{
	int64_t last_ns = team->start_ns, done_sum_ns = 0, count = 0;
	for (struct member *member = team->members; member < team->members + team->size; member++) {
		if (!took_part(team, member))
			continue;
		count++;
		last_ns = MAX(last_ns, done_ns(member, end));
		done_sum_ns += done_ns(member, end) - team->start_ns;
		end->overhead_ns += member->start_ns - team->start_ns;
		if (member->has_waited) {
			end->imbalance_ns += member->imbalance_ns;
			end->closing_ns += member->closing_ns;
			end->lock_ns += member->lock_ns;
			end->overhead_ns += member->overhead_ns;
		}
		end->is_traced |= member->id != 0;
		for (unsigned i = 0; member != team->members && i < member->tally_count; i++)
			worker_tally(worker, team->members, &member->tallies[i]);
	}
	end->closing_ns += count * (last_ns - team->start_ns) - done_sum_ns;
	end->imbalance_ns += end->closing_ns;
	end->overhead_ns += count * (end->end_ns - last_ns);
	end->listed = MIN(count, OPENMP_MAX_LISTED);
	if (count)
		worker_send_tallies(worker, team->members);
}

static void send_end(struct worker *worker, const struct team *team, const struct openmp_end *end)
{
	size_t each_bytes =
		sizeof(struct openmp_folded) + (end->is_traced ? sizeof(struct openmp_share) : 0);
	struct openmp_end *message =
		worker->agent->reserve(OPENMP_END, sizeof(*end) + end->listed * each_bytes);
	if (!message)
		return;
	*message = *end;
	char *at = (char *)(message + 1), *limit = at + end->listed * each_bytes;
	for (const struct member *member = team->members; at < limit; member++) {
		if (!took_part(team, member))
			continue;
		*(struct openmp_folded *)at = member->folded;
		if (end->is_traced)
			*(struct openmp_share *)(at + sizeof(struct openmp_folded)) =
				(struct openmp_share){ member->start_ns, done_ns(member, end),
						       member->id, member->depth };
		else if (member->waiting_ns) {
			((struct openmp_folded *)at)->ns[0] += end->end_ns - member->waiting_ns;
			((struct openmp_folded *)at)->count[0]++;
		}
		at += each_bytes;
	}
	worker->agent->commit();
}

void team_end(struct team *team)
{
	struct worker *worker = worker_current;
	if (!worker || team != &worker->teams[team->level] || team->level >= worker->level)
		return;
	for (unsigned i = 1; i < team->size; i++)
		__builtin_prefetch(&team->members[i]);
	struct openmp_end end = { team->start_ns, worker->agent->now_ns(), .bytes = team->bytes,
				  .threads = team->size, .level = team->level };
	sum_members(worker, team, &end);
	end.is_traced = end.is_traced || end.end_ns - end.start_ns >= OPENMP_LONG_NS ||
			worker_affords(worker, end.end_ns, team->size ? SPANS_A_SHARE : 1);
	send_end(worker, team, &end);
	worker->level = team->level;
	worker->seat = worker->outer_seats[team->level];
	worker->count = team->first_activity + 1;
	activity_pop(worker, end.end_ns);
}
