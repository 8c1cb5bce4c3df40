#include "agent/openmp/state.h"

#include <pthread.h>
#include <string.h>

#include "agent/core/system.h"
#include "base/clock.h"

/* A thread may have 2,000 short spans a second. A burst of more would hold the recorder up. */
#define SPAN_PRICE_NS (500 * NS_PER_US)
#define TEAM_CREDIT_NS (8 * NS_PER_S)
#define FLUSH_NS (20 * NS_PER_MS)

_Thread_local struct worker *worker_current;

static atomic_bool is_locked; /* guards the rest */
static bool is_prepared;
static pthread_key_t exit_key;
static struct worker *free_workers;

static void lock(void)
{
	while (atomic_exchange(&is_locked, true))
		syscall(SYS_sched_yield);
}

static void on_thread_exit(void *state)
{
	struct worker *worker = state;
	worker_current = NULL;
	lock();
	worker->next_free = free_workers;
	free_workers = worker;
	atomic_store(&is_locked, false);
}

static void on_fork_child(void)
{
	atomic_store(&is_locked, false);
	free_workers = NULL;
	if (worker_current) {
		worker_current->tid = system_tid();
		worker_current->joined.tid = 0;
	}
}

struct worker *worker_new(void)
{
	KEEP_ERRNO;
	const struct agent_api *agent = warpline_agent();
	if (!agent)
		return NULL;
	lock();
	if (!is_prepared)
		is_prepared = pthread_key_create(&exit_key, on_thread_exit) == 0 &&
			      pthread_atfork(NULL, NULL, on_fork_child) == 0;
	struct worker *worker = free_workers;
	free_workers = worker ? worker->next_free : NULL;
	bool has_key = is_prepared;
	atomic_store(&is_locked, false);
	if (!worker && !(worker = system_map(sizeof(*worker))))
		return NULL;
	/* The budget stays, or a program that keeps making threads would have no bound. */
	worker->agent = agent;
	worker->tid = system_tid();
	worker->joined.tid = 0;
	worker->seat = (struct seat){ 0 };
	worker->level = worker->count = 0;
	if (has_key)
		pthread_setspecific(exit_key, worker);
	return worker_current = worker;
}

bool worker_affords(struct worker *worker, int64_t now_ns, unsigned spans)
{
	if (worker->paid_until_ns > now_ns + TEAM_CREDIT_NS / MIN(MAX(worker->seat.size, 2), 32))
		return false;
	worker->paid_until_ns = MAX(worker->paid_until_ns, now_ns) + spans * SPAN_PRICE_NS;
	return true;
}

void worker_send(struct worker *worker, uint32_t type, const void *message, size_t size_bytes)
{
	uint64_t *words = worker->agent->reserve(type, size_bytes);
	if (!words)
		return;
	for (size_t i = 0; i < size_bytes / sizeof(*words); i++)
		__builtin_memcpy(&words[i], (const char *)message + i * sizeof(*words),
				 sizeof(*words));
	worker->agent->commit();
}

void worker_send_tallies(struct worker *worker, struct member *member)
{
	for (unsigned i = 0; i < member->tally_count; i++)
		worker_send(worker, OPENMP_TALLY, &member->tallies[i], sizeof(*member->tallies));
	member->tally_count = 0;
}

void worker_tally(struct worker *worker, struct member *member, const struct openmp_tally *tally)
{
	for (struct openmp_tally *sum = member->tallies;
	     sum < member->tallies + member->tally_count; sum++) {
		if (sum->code != tally->code || sum->construct != tally->construct)
			continue;
		sum->time_ns = MAX(sum->time_ns, tally->time_ns);
		sum->count += tally->count;
		sum->thread_ns += tally->thread_ns;
		sum->lost_ns += tally->lost_ns;
		sum->has_folded |= tally->has_folded;
		return;
	}
	if (member->tally_count == MEMBER_TALLIES)
		worker_send_tallies(worker, member);
	member->tallies[member->tally_count++] = *tally;
}

void worker_flush_if_due(struct worker *worker, int64_t now_ns)
{
	struct member *member = worker_member(worker);
	struct openmp_folded *folded = &member->folded;
	if (worker->seat.member && now_ns - worker->flushed_ns < FLUSH_NS &&
	    MAX(folded->count[0], folded->count[1]) < UINT16_MAX - 1)
		return;
	worker->flushed_ns = now_ns;
	worker_send_tallies(worker, member);
	folded->tid = worker->tid;
	if (folded->count[0] || folded->count[1])
		worker_send(worker, OPENMP_FOLDED, &(struct openmp_folded_at){ now_ns, *folded },
			    sizeof(struct openmp_folded_at));
	*folded = (struct openmp_folded){ .tid = worker->tid };
}
