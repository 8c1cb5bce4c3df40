#include "agent/cuda/flusher.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "agent/cuda/activity.h"
#include "agent/cuda/collectors.h"
#include "base/clock.h"

#define PERIOD_NS (50 * NS_PER_MS)
#define PATIENCE_NS (2 * NS_PER_S)

enum { PAUSE_PER_FLUSH = 200 };

static struct {
	pid_t pid; /* a forked child has neither our thread nor CUPTI's, and must not flush */
	pthread_mutex_t lock; /* held through a flush, so that whoever returns has seen it all */
	sem_t wake;
	bool has_thread;
	atomic_bool is_exiting;
	atomic_uint asked, answered; /* last flushes; the thread sets `answered` after one */
	_Atomic(int64_t) next_after_wait_ns;
} flusher = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* A last flush also takes unfinished records, whose times are then lost. */
static void flush(bool is_last)
{
	int64_t start_ns = session.agent->now_ns();
	pthread_mutex_lock(&flusher.lock);
	session.cupti.ActivityFlushAll(is_last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
	activity_count_dropped();
	pthread_mutex_unlock(&flusher.lock);
	if (is_last)
		session_send(CUDA_MESSAGE_FLUSHED, &start_ns, sizeof(start_ns), "", 0);
}

static void *run_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "warpline-cuda");
	for (bool is_done = false; !is_done;) {
		int64_t until_ns = clock_read_ns(CLOCK_REALTIME) + PERIOD_NS;
		sem_timedwait(&flusher.wake,
			      &(struct timespec){ until_ns / NS_PER_S, until_ns % NS_PER_S });
		/* Read first: `is_exiting` is set before the request that goes with it. */
		unsigned asked = flusher.asked;
		bool is_last = asked != flusher.answered;
		is_done = is_last && flusher.is_exiting;
		flush(is_last);
		if (collector.flush)
			collector.flush(is_last);
		flusher.answered = asked;
	}
	return unused;
}

/*
 * Leaves the work to the thread, because the caller may be a signal handler that interrupted CUPTI.
 * The flush then never ends, and the program must.
 */
static void flush_before_end(void)
{
	if (getpid() != flusher.pid)
		return;
	if (!flusher.has_thread) {
		flush(true);
		return;
	}
	unsigned asked = ++flusher.asked;
	sem_post(&flusher.wake);
	uint64_t progress = activity_progress();
	for (int64_t since_ns = session.agent->now_ns(); (int)(asked - flusher.answered) > 0;) {
		nanosleep(&(struct timespec){ 0, 100 * NS_PER_US }, NULL);
		if (progress != activity_progress()) {
			progress = activity_progress();
			since_ns = session.agent->now_ns();
		} else if (session.agent->now_ns() - since_ns > PATIENCE_NS) {
			break;
		}
	}
}

static void before_image_ends(void)
{
	if (!flusher.is_exiting)
		flush_before_end();
}

/* Registered after CUPTI started, so it runs before CUPTI's own exit handlers. */
static void before_exit(void)
{
	if (!atomic_exchange(&flusher.is_exiting, true))
		flush_before_end();
}

void flusher_exit_first(void)
{
	atexit(before_exit);
}

void flusher_start(void)
{
	flusher.pid = getpid();
	sem_init(&flusher.wake, 0, 0);
	/* The program's signals must go to the program's threads. */
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	flusher.has_thread = !pthread_create(&thread, NULL, run_thread, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (flusher.has_thread)
		pthread_detach(thread);
	atexit(before_exit);
	session.agent->before_end(before_image_ends);
}

void flusher_after_wait(int64_t now_ns)
{
	/* Destructors may still launch after the last flush; only this one sees their work. */
	if ((now_ns < flusher.next_after_wait_ns && !flusher.is_exiting) || getpid() != flusher.pid)
		return;
	int saved_errno = errno;
	flusher.next_after_wait_ns = INT64_MAX;
	flush(false);
	int64_t end_ns = session.agent->now_ns();
	flusher.next_after_wait_ns = end_ns + PAUSE_PER_FLUSH * (end_ns - now_ns);
	errno = saved_errno;
}
