#include "agent/core/thread.h"

#include <threads.h>

#include "agent/core/system.h"
#include "agent/core/walker.h"
#include "agent/waits/waits.h"

_Thread_local struct thread *thread_current;
_Thread_local bool thread_is_sending;

static pthread_key_t exit_key;
static bool has_exit_key;

/* State for a thread that is yet to start. NULL if memory ran out. */
static struct thread *thread_new(void)
{
	return system_map(sizeof(struct thread));
}

static void thread_free(struct thread *thread)
{
	walker_free(thread->events.walker);
	walker_free(thread->samples.walker);
	system_unmap(thread, sizeof(*thread));
}

static atomic_ullong *taken_word(uint32_t ring)
{
	return &session.image->taken_rings[ring / 64 % COUNT_OF(session.image->taken_rings)];
}

static void close_channel(struct channel *channel)
{
	struct ring_writer *writer = &channel->writer;
	if (writer->source.guest != atomic_load(&session.image->guest))
		return;
	atomic_fetch_and(taken_word(writer->source.ring),
			 ~(UINT64_C(1) << writer->source.ring % 64));
	if (!writer->block)
		return;
	ring_reserve(writer, MESSAGE_RING_END, 0, false);
	ring_commit(writer);
	ring_close(writer);
}

static void on_thread_exit(void *state)
{
	KEEP_ERRNO;
	struct thread *thread = state;
	waits_thread_ended();
	sampler_end(thread);
	thread_current = NULL;
	close_channel(&thread->events);
	close_channel(&thread->samples);
	thread_free(thread);
}

/* pthread_once() is no use here: TSan's version cannot run before TSan knows the thread. */
static void prepare_process(void)
{
	enum { NEW, STARTING, STARTED };
	static atomic_int state; /* its store publishes the key to the loads here */
	int expected = NEW;
	if (atomic_load(&state) == NEW &&
	    atomic_compare_exchange_strong(&state, &expected, STARTING)) {
		has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
		atomic_store(&state, STARTED);
	}
	while (atomic_load(&state) != STARTED)
		syscall(SYS_sched_yield);
}

/* Makes it the calling thread's, to be freed when that ends. */
static void thread_adopt(struct thread *thread)
{
	prepare_process();
	thread_current = thread;
	if (has_exit_key)
		pthread_setspecific(exit_key, thread);
}

/* After a fork, the block that the writer holds is still the parent's. */
static void open_channel(struct channel *channel, uint32_t guest)
{
	uint32_t ring;
	/* No stack may get the number 0. After half a million threads, the numbers come round. */
	for (size_t tries = 64 * COUNT_OF(session.image->taken_rings);; tries -= tries > 0) {
		ring = atomic_fetch_add(&session.image->last_ring, 1) + 1;
		uint64_t bit = UINT64_C(1) << ring % 64;
		if (ring << MESSAGE_SLOT_BITS &&
		    (!(atomic_fetch_or(taken_word(ring), bit) & bit) || !tries))
			break;
	}
	walker_free(channel->walker);
	*channel = (struct channel){
		.writer = { .area = session.area, .source = { guest, ring, system_tid() } },
	};
}

struct thread *thread_renew(void)
{
	KEEP_ERRNO;
	uint32_t guest = session_guest();
	struct thread *thread = !guest ? NULL : thread_current ? thread_current : thread_new();
	if (!thread)
		return NULL;
	if (thread != thread_current)
		thread_adopt(thread);
	sampler_pause(thread);
	open_channel(&thread->events, guest);
	open_channel(&thread->samples, guest);
	if (session_own_period_ns())
		sampler_begin(thread);
	return thread;
}

void thread_take_over_sampling(void)
{
	atomic_store(&session.runs_python, true);
	struct thread *thread = session_own_period_ns() ? thread_get() : NULL;
	if (thread && !atomic_load(&thread->sampler.is_running))
		sampler_begin(thread);
}

static void *start_thread(void *state)
{
	struct thread *thread = state;
	void *(*routine)(void *) = thread->routine;
	void *argument = thread->argument;
	thread_adopt(thread);
	thread_get();
	waits_thread_began(thread, thread->stack_bytes);
	return routine(argument); /* a tail call, so the stack does not show this frame */
}

static struct thread *prepare_thread(void *(*routine)(void *), void *argument,
				     const pthread_attr_t *attributes)
{
	KEEP_ERRNO;
	struct thread *thread = thread_new();
	if (thread) {
		thread->routine = routine;
		thread->argument = argument;
		thread->stack_bytes = waits_creating_thread(thread, attributes);
	}
	return thread;
}

static int finish_creating(struct thread *thread, int error)
{
	KEEP_ERRNO;
	if (error)
		thread_free(thread);
	if (session_own_period_ns())
		sampler_install();
	return error;
}

/* Another library's constructor may get here before the agent's own has run. */
static bool follows_new_threads(void)
{
	return session_start() && (session_own_period_ns() || waits_are_tracked()) && thread_get();
}

EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *),
			  void *argument)
{
	static void *_Atomic next;
	struct thread *thread =
		follows_new_threads() ? prepare_thread(routine, argument, attributes) : NULL;
	if (!thread)
		return NEXT(pthread_create, next)(id, attributes, routine, argument);
	return finish_creating(thread,
			       NEXT(pthread_create, next)(id, attributes, start_thread, thread));
}

static int start_c11_thread(void *state)
{
	struct thread *thread = state;
	thrd_start_t routine = (thrd_start_t)(void (*)(void))thread->routine;
	void *argument = thread->argument;
	thread_adopt(thread);
	thread_get();
	waits_thread_began(thread, thread->stack_bytes);
	return routine(argument);
}

EXPORT int thrd_create(thrd_t *id, thrd_start_t routine, void *argument)
{
	static void *_Atomic next;
	void *(*stored)(void *) = (void *(*)(void *))(void (*)(void))routine;
	struct thread *thread =
		follows_new_threads() ? prepare_thread(stored, argument, NULL) : NULL;
	if (!thread)
		return NEXT(thrd_create, next)(id, routine, argument);
	return finish_creating(thread, NEXT(thrd_create, next)(id, start_c11_thread, thread));
}

/* For SIGEV_THREAD, glibc starts a thread without going through pthread_create(). */
EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer_out)
{
	static void *_Atomic next;
	int result = NEXT(timer_create, next)(clock, event, timer_out);
	KEEP_ERRNO;
	if (session_own_period_ns())
		sampler_install();
	return result;
}
