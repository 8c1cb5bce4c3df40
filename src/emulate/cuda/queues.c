/*
 * Pinned and managed pages that a job uses whole are protected until the host has waited for the
 * job. A touch before then is reported, and then allowed.
 */
#include "emulate/cuda/queues.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/mem.h"
#include "emulate/cuda/defects.h"
#include "emulate/cuda/emulator.h"
#include "emulate/cuda/journal.h"
#include "emulate/debug/probe.h"

enum { STREAM_LANES = JOB_LANES / 2, MAX_GUARDS = 32 };

/* Each job lowers and raises every guard, which may take far longer than a short launch. */
enum { MAX_GUARD_AGE_JOBS = 64 };

struct guard {
	const struct allocation *allocation;
	uint64_t start, end, job;
	unsigned lane;
	bool is_written;
};

struct jobs *queued_jobs;

static struct {
	struct guard items[MAX_GUARDS], growing;
	size_t count;
	unsigned loans;
	bool are_up;
	uint64_t changes;
} guards;

static void protect(const struct guard *guard, int protection)
{
	mprotect((void *)guard->start, guard->end - guard->start, protection);
}

static void lower_guards(void)
{
	for (size_t i = 0; guards.are_up && i < guards.count; i++)
		protect(&guards.items[i], PROT_READ | PROT_WRITE);
	guards.changes += guards.are_up;
	guards.are_up = false;
}

/* A debugger, or a handler that the program has set, would take the fault for a crash. */
static void raise_guards(void)
{
	guards.are_up =
		guards.count && !guards.loans && !probe_is_on() && defects_are_watching_host();
	for (unsigned writes = 0; guards.are_up && writes < 2; writes++)
		for (size_t i = 0; i < guards.count; i++)
			if (guards.items[i].is_written == writes)
				protect(&guards.items[i], writes ? PROT_NONE : PROT_READ);
}

static void drop_guards(bool (*goes)(const struct guard *guard, const void *context),
			const void *context)
{
	bool were_up = guards.are_up;
	for (size_t i = guards.count; i--;) {
		if (goes(&guards.items[i], context)) {
			lower_guards();
			guards.items[i] = guards.items[--guards.count];
		}
	}
	if (were_up && !guards.are_up)
		raise_guards();
}

static bool is_replaced(const struct guard *guard, const void *context)
{
	const struct guard *newer = context;
	return guard->start >= newer->start && guard->end <= newer->end &&
	       guard->is_written <= newer->is_written &&
	       guard->job <= queued_jobs->clock->jobs[guard->lane];
}

static void finish_guard(void)
{
	struct guard guard = guards.growing;
	guards.growing = (struct guard){ 0 };
	if (!guard.allocation)
		return;
	uint64_t page_bytes = getpagesize();
	bool is_last = guard.end == guard.allocation->address + guard.allocation->size_bytes;
	guard.start = align_up(guard.start, page_bytes);
	guard.end = is_last ? align_up(guard.end, page_bytes) : guard.end / page_bytes * page_bytes;
	if (guard.start >= guard.end)
		return;
	drop_guards(is_replaced, &guard);
	if (guards.count < MAX_GUARDS)
		guards.items[guards.count++] = guard;
}

/* How the program has protected its own memory is not known. */
static void hold(const struct allocation *allocation, uint64_t start, uint64_t end, bool writes)
{
	if (allocation->kind == ALLOCATION_REGISTERED)
		return;
	struct guard *growing = &guards.growing;
	if (growing->allocation == allocation && growing->end == start &&
	    growing->is_written == writes) {
		growing->end = end;
		return;
	}
	finish_guard();
	const struct job *job = queued_jobs->current;
	*growing = (struct guard){ allocation, start, end, job->number, job->lane, writes };
}

struct err *queues_start(void)
{
	if (!(queued_jobs = mem_alloc(1, sizeof(*queued_jobs))))
		return err_no_memory();
	queued_jobs->report = defects_add_overlap;
	queued_jobs->holds = hold;
	return NULL;
}

unsigned queue_lane_of_stream(uint32_t number)
{
	return 1 + number % (STREAM_LANES - 1);
}

unsigned queue_lane_of_node(void)
{
	static unsigned nodes;
	return STREAM_LANES + nodes++ % (JOB_LANES - STREAM_LANES);
}

bool queue_lane_is_of_node(unsigned lane)
{
	return lane >= STREAM_LANES;
}

void queues_may_overlap(void)
{
	if (queued_jobs)
		queued_jobs->may_overlap = true;
}

void queue_begin_job(struct queue *queue, uint32_t stack, const char *reads, const char *writes)
{
	if (!queued_jobs)
		return;
	lower_guards();
	struct job *job = jobs_begin(queued_jobs, queue->lane, &queue->clock);
	job->stack = stack;
	job->verbs[0] = reads;
	job->verbs[1] = writes;
}

static bool is_old(const struct guard *guard, const void *context IGNORED)
{
	return queued_jobs->count - guard->job > MAX_GUARD_AGE_JOBS;
}

void queue_end_job(struct queue *queue, bool signals)
{
	if (!queued_jobs)
		return;
	drop_guards(is_old, NULL);
	finish_guard();
	if (signals)
		host_waits_for(&queue->clock);
	raise_guards();
}

static bool is_over(const struct guard *guard, const void *context IGNORED)
{
	return guard->job <= queued_jobs->waited.jobs[guard->lane];
}

void host_waits_for(const struct job_clock *clock)
{
	if (!queued_jobs)
		return;
	job_clock_join(&queued_jobs->waited, clock);
	drop_guards(is_over, NULL);
}

void host_waits_for_all(void)
{
	if (queued_jobs)
		host_waits_for(&queued_jobs->begun);
}

static bool is_in(const struct guard *guard, const void *allocation)
{
	return guard->allocation == allocation;
}

void queues_forget(const struct allocation *allocation)
{
	drop_guards(is_in, allocation);
}

static bool holds_address(const struct guard *guard, const void *address)
{
	return (uintptr_t)address >= guard->start && (uintptr_t)address < guard->end;
}

static void report_touch(const struct guard *guard, uint64_t address, uint32_t stack)
{
	struct deed earlier =
		jobs_recall(queued_jobs, guard->job, guard->allocation, address, guard->is_written);
	defects_add_early_touch(stack, guard->allocation, address, earlier, guard->is_written);
	drop_guards(holds_address, (void *)address);
}

static const struct guard *guard_over(uint64_t start, uint64_t size_bytes, bool writes)
{
	const struct guard *found = NULL;
	for (size_t i = 0; guards.are_up && size_bytes && i < guards.count; i++) {
		const struct guard *guard = &guards.items[i];
		if ((holds_address(guard, (void *)start) || guard->start - start < size_bytes) &&
		    (guard->is_written || (writes && !found)))
			found = guard;
	}
	return found;
}

void queues_touch(const void *bytes, size_t size_bytes, bool writes)
{
	/* A first look takes no lock, which a signal handler or the holder of a file's may not. */
	uint64_t start = (uintptr_t)bytes;
	if (!guard_over(start, size_bytes, writes))
		return;
	LOCK();
	for (const struct guard *guard; (guard = guard_over(start, size_bytes, writes));)
		report_touch(guard, MAX(start, guard->start), journal_stack());
}

bool queues_lend(const void *bytes, size_t size_bytes)
{
	if (!guard_over((uintptr_t)bytes, size_bytes, true))
		return false;
	LOCK();
	guards.loans++;
	lower_guards();
	return true;
}

void queues_take_back(const void *bytes, size_t written_bytes)
{
	int saved = errno;
	LOCK();
	guards.loans--;
	raise_guards();
	queues_touch(bytes, written_bytes, true);
	errno = saved;
}

bool queues_on_fault(uint64_t address)
{
	static __thread uint64_t seen_changes;
	if (!queued_jobs)
		return false;
	LOCK();
	const struct guard *guard = guard_over(address, 1, true);
	if (guard)
		report_touch(guard, address, journal_interrupted_stack());
	/* Another thread may have taken the guard away in the meantime. */
	bool may_pass = seen_changes != guards.changes;
	seen_changes = guards.changes;
	return may_pass;
}
