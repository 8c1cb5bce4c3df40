/*
 * --gpu=counters: chooses launches, and holds the program still while each is measured. The
 * program's own launch then runs once, as it would have, on memory that is as it was.
 */
#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/cuda/collect/measure.h"
#include "base/clock.h"

#define SUBJECT "counters of some kernels"

/* How long earlier work may take to end. It may be waiting for the very launch that is held. */
enum { PATIENCE_S = 10 };
enum { KERNEL_SLOTS = 1 << 15, MAX_SKIP_NOTES = 8 };

enum stage { STAGE_NONE, STAGE_WAITING, STAGE_MEASURING, STAGE_ABANDONED };

static struct {
	/* Shared by the program's calls that queue work or change memory; ours alone in a replay.
	 */
	pthread_rwlock_t gate;
	atomic_int captures; /* any wait would spoil a stream's capture */
	atomic_bool is_off;

	pthread_mutex_t lock; /* for `kernels` and `notes` */
	struct kernel {
		uint64_t hash;
		uint32_t wanted; /* further launches */
	} kernels[KERNEL_SLOTS];
	size_t kernel_count;
	const char *notes[MAX_SKIP_NOTES];

	/* The replay in progress. */
	_Atomic(enum stage) stage;
	struct launch launch;
	sem_t progress;
} replay = { .gate = PTHREAD_RWLOCK_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER };

static _Thread_local bool is_replaying;
static _Thread_local unsigned gate_depth;
static _Thread_local bool holds_gate;

/* Each `clause` is noted once, with the first kernel that it held for. */
static void note_skipped(const struct launch *launch, const char *clause)
{
	pthread_mutex_lock(&replay.lock);
	size_t i = 0;
	while (i < MAX_SKIP_NOTES && replay.notes[i] && replay.notes[i] != clause)
		i++;
	bool is_new = i < MAX_SKIP_NOTES && !replay.notes[i];
	if (is_new)
		replay.notes[i] = clause;
	pthread_mutex_unlock(&replay.lock);
	if (!is_new)
		return;
	char name[100] = "a CUDA graph", reason[256];
	if (launch)
		launch_name(launch, sizeof(name), name);
	snprintf(reason, sizeof(reason), "%s %s", name, clause);
	session.agent->note(NOTE_NOT_MEASURED, SUBJECT, reason, "--gpu=sample needs no replay");
}

static bool matches(const struct launch *launch)
{
	const char *part = session.agent->gpu_request()->pattern;
	if (!*part || !strcmp(part, launch->symbol))
		return true;
	static char name[CUDA_MAX_SYMBOL_BYTES];
	launch_name(launch, sizeof(name), name);
	char pattern[2 * GPU_MAX_PATTERN_BYTES + 2], *end = stpcpy(pattern, "*");
	for (; *part; *end++ = *part++) {
		if (*part == '[' || *part == '\\')
			*end++ = '\\';
	}
	stpcpy(end, "*");
	return !fnmatch(pattern, name, 0);
}

/* Counts the launch if it is to be measured. */
static bool choose(const struct launch *launch)
{
	uint64_t hash = launch_hash(launch->symbol);
	pthread_mutex_lock(&replay.lock);
	struct kernel *kernel = &replay.kernels[hash % KERNEL_SLOTS];
	while (kernel->hash && kernel->hash != hash)
		kernel = kernel + 1 < replay.kernels + KERNEL_SLOTS ? kernel + 1 : replay.kernels;
	if (!kernel->hash && replay.kernel_count < KERNEL_SLOTS - 1) {
		replay.kernel_count++;
		*kernel = (struct kernel){ hash, matches(launch)
							 ? session.agent->gpu_request()->launches
							 : 0 };
		if (kernel->wanted)
			session_send(CUDA_MESSAGE_MATCHED, "", 0, "", 0);
	}
	bool is_chosen = kernel->wanted;
	kernel->wanted -= is_chosen;
	pthread_mutex_unlock(&replay.lock);
	return is_chosen;
}

/* On a thread of its own, so that the program's thread can give up waiting for earlier work. */
static void *run_replay(void *context)
{
	pthread_setname_np(pthread_self(), "warpline-replay");
	is_replaying = true;
	bool is_idle = CALL_DRIVER(CtxSetCurrent, context) == CUDA_SUCCESS &&
		       CALL_DRIVER(CtxSynchronize, ) == CUDA_SUCCESS;
	if (!atomic_compare_exchange_strong(&replay.stage, &(enum stage){ STAGE_WAITING },
					    STAGE_MEASURING)) {
		replay.stage = STAGE_NONE;
		return NULL;
	}
	sem_post(&replay.progress);
	const char *hazard = is_idle ? launch_hazard(&replay.launch) : NULL;
	if (hazard)
		note_skipped(&replay.launch, hazard);
	else if (is_idle && !measure_launch(&replay.launch))
		replay.is_off = true;
	return NULL;
}

/* With the gate closed. False if the GPU did not become idle in time. */
static bool run_thread(const struct launch *launch, const struct timespec *until)
{
	if (!atomic_compare_exchange_strong(&replay.stage, &(enum stage){ STAGE_NONE },
					    STAGE_WAITING))
		return false;
	replay.launch = *launch;
	sem_init(&replay.progress, 0, 0);
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	bool has_thread = !pthread_create(&thread, NULL, run_replay, launch->context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (has_thread && TEMP_FAILURE_RETRY(sem_timedwait(&replay.progress, until)) &&
	    atomic_compare_exchange_strong(&replay.stage, &(enum stage){ STAGE_WAITING },
					   STAGE_ABANDONED)) {
		pthread_detach(thread);
		return false;
	}
	if (has_thread)
		pthread_join(thread, NULL);
	replay.stage = STAGE_NONE;
	return has_thread;
}

static void consider(const struct call_rule *rule, const CUpti_CallbackData *data)
{
	struct launch launch;
	if (rule->action == CUDA_ACTION_GRAPH)
		note_skipped(NULL, "ran them, and its kernels cannot be replayed one by one");
	if (replay.captures || !launch_read(rule, data, &launch) || !choose(&launch))
		return;
	/* Not even waiting for earlier work is safe here: that may need the other GPUs too. */
	if (launch_is_collective(&launch)) {
		note_skipped(&launch, "waits for other GPUs, so a replay would hang");
		return;
	}
	struct timespec until;
	bool was_run = false;
	/* Another thread's replay may take any time, so the time for the gate starts again. */
	for (bool is_over = false; !is_over;) {
		until = (struct timespec){ clock_read_ns(CLOCK_REALTIME) / NS_PER_S + PATIENCE_S,
					   0 };
		if (pthread_rwlock_timedwrlock(&replay.gate, &until)) {
			is_over = replay.stage != STAGE_MEASURING;
			continue;
		}
		until.tv_sec = clock_read_ns(CLOCK_REALTIME) / NS_PER_S + PATIENCE_S;
		was_run = replay.is_off || (!replay.captures && run_thread(&launch, &until));
		pthread_rwlock_unlock(&replay.gate);
		is_over = true;
	}
	if (!was_run)
		note_skipped(&launch, "was launched beside other work that would not end first");
}

static bool on_call(const struct call_rule *rule, const CUpti_CallbackData *data)
{
	if (is_replaying)
		return true;
	if (!rule->action || rule->kind == SPAN_SYNC)
		return false;
	if (data->callbackSite == CUPTI_API_ENTER) {
		if (gate_depth++)
			return false;
		if (!replay.is_off)
			consider(rule, data);
		holds_gate = !pthread_rwlock_rdlock(&replay.gate);
		return false;
	}
	bool has_failed = data->functionReturnValue && *(int *)data->functionReturnValue;
	if (rule->action == CUDA_ACTION_BEGIN_CAPTURE && !has_failed)
		replay.captures++;
	else if (rule->action == CUDA_ACTION_END_CAPTURE && replay.captures)
		replay.captures--;
	if (gate_depth && !--gate_depth && holds_gate)
		pthread_rwlock_unlock(&replay.gate);
	return false;
}

static void context_ends(CUcontext context)
{
	bool is_locked = !gate_depth && !pthread_rwlock_wrlock(&replay.gate);
	measure_end(context);
	if (is_locked)
		pthread_rwlock_unlock(&replay.gate);
}

static void flush(bool is_last)
{
	if (is_last && !pthread_rwlock_trywrlock(&replay.gate)) {
		replay.is_off = true;
		measure_end(NULL);
		pthread_rwlock_unlock(&replay.gate);
	}
}

const struct collector replay_collector = {
	.context_ends = context_ends,
	.module_loaded = launch_learn_module,
	.on_call = on_call,
	.flush = flush,
};
