#include "base/mem.h"
#include "debug/parallel/draft.h"
#include "debug/parallel/graph.h"
#include "debug/parallel/waits.h"

static const struct {
	const char *call, *object;
} kinds[] = {
	[LOCK_MUTEX] = { "pthread_mutex_lock", "mutex" },
	[LOCK_RWLOCK] = { "pthread_rwlock", "read-write lock" },
	[LOCK_JOIN] = { "pthread_join", NULL },
	[LOCK_CONDITION] = { "pthread_cond_wait", "a condition variable" },
	[LOCK_BARRIER] = { "pthread_barrier_wait", "a barrier" },
	[LOCK_SEMAPHORE] = { "sem_wait", "a semaphore" },
};

static void put_awaited(FILE *out, const struct snapshot *snapshot,
			const struct seen_thread *thread)
{
	const struct lock_wait *lock = &thread->lock;
	const struct seen_thread *holder = snapshot_thread(snapshot, lock->holder_tid);
	if (lock->kind == LOCK_JOIN) {
		fprintf(out, "thread %d to end", holder->id);
		return;
	}
	fputs(kinds[lock->kind].object, out);
	if (!lock->name)
		return;
	fputc(' ', out);
	text_put(out, lock->name);
	if (holder == thread)
		fputs(", which it holds itself", out);
	else if (holder)
		fprintf(out, ", which thread %d holds", holder->id);
	else if (lock->holder_tid && lock->is_shared)
		fprintf(out, ", which thread %d of another process holds", lock->holder_tid);
	else if (lock->holder_tid)
		fputs(", which a thread has ended without unlocking", out);
	else if (lock->kind == LOCK_RWLOCK)
		fputs(", which readers hold", out);
}

static struct err *describe_deadlock(struct debug_waits *waits, const struct snapshot *snapshot,
				     const size_t *chain, size_t length)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	if (waits->is_job)
		fprintf(draft.out, "in rank %u, ", snapshot->process->rank);
	for (size_t i = 0; i < length && chain[i] < snapshot->threads.count; i++) {
		const struct seen_thread *thread = &snapshot->threads.items[chain[i]];
		fprintf(draft.out, "%sthread %d (", i ? "; " : "", thread->id);
		debug_waits_put_place(draft.out, kinds[thread->lock.kind].call,
				      seen_thread_place(thread));
		fputs(") waits for ", draft.out);
		put_awaited(draft.out, snapshot, thread);
	}
	fputc('.', draft.out);
	const char *text = NULL;
	TRY(draft_keep(&draft, &waits->arena, &text));
	ranks_add(&waits->culprits, snapshot->process->rank);
	return vec_push(&waits->deadlocks, text);
}

static struct err *add_wait(struct debug_waits *waits, const struct snapshot *snapshot,
			    const struct seen_thread *thread, bool is_stuck)
{
	const struct seen_thread *holder = snapshot_thread(snapshot, thread->lock.holder_tid);
	struct debug_wait wait = { .thread = thread->id,
				   .call = kinds[thread->lock.kind].call,
				   .place = *seen_thread_place(thread),
				   .awaited_thread = holder ? holder->id : 0,
				   .is_lock = true,
				   .is_stuck = is_stuck };
	ranks_add(&wait.ranks, snapshot->process->rank);
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	put_awaited(draft.out, snapshot, thread);
	TRY(draft_keep(&draft, &waits->arena, &wait.text));
	return debug_waits_add(waits, &wait);
}

/* The waiter after the last thread stands for all threads that have ended. */
struct err *debug_waits_find_on_locks(struct debug_waits *waits, const struct snapshot *snapshot)
{
	size_t count = MIN(snapshot->threads.count, RANKS_MAX - 1);
	AUTO(mem_release) struct waiter *waiters = mem_alloc(count + 1, sizeof(*waiters));
	AUTO(mem_release) size_t *chain = mem_alloc(count + 1, sizeof(*chain));
	if (!waiters || !chain)
		return err_no_memory();
	waiters[count].has_ended = true;
	for (size_t i = 0; i < count; i++) {
		const struct lock_wait *lock = &snapshot->threads.items[i].lock;
		const struct seen_thread *holder = snapshot_thread(snapshot, lock->holder_tid);
		if (lock->holder_tid && !lock->has_timeout && (holder || !lock->is_shared))
			ranks_add(&waiters[i].all,
				  holder ? MIN((size_t)(holder - snapshot->threads.items), count)
					 : count);
	}
	struct ranks stuck = graph_find_stuck(waiters, count + 1), named = { 0 };
	RANKS_FOR(first, &stuck) {
		size_t length = graph_find_cause(waiters, count + 1, &stuck, first, chain);
		if (!ranks_has(&named, chain[0]))
			TRY(describe_deadlock(waits, snapshot, chain, length));
		for (size_t i = 0; i < length; i++)
			ranks_add(&named, chain[i]);
	}
	for (size_t i = 0; i < count; i++)
		if (snapshot->threads.items[i].lock.kind)
			TRY(add_wait(waits, snapshot, &snapshot->threads.items[i],
				     ranks_has(&stuck, i)));
	return NULL;
}
