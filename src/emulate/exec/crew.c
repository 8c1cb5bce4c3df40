#include "emulate/exec/crew.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/vec.h"

struct crew {
	int pid;
	pthread_mutex_t lock;
	pthread_cond_t has_work, is_idle;
	VEC(pthread_t) threads;
	unsigned wanted, taken, busy;
	bool is_ending;
	void (*work)(void *context, unsigned index);
	void *context;
};

static void reset(struct crew *crew)
{
	vec_deinit(&crew->threads);
	*crew = (struct crew){ .pid = getpid(),
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .has_work = PTHREAD_COND_INITIALIZER,
			       .is_idle = PTHREAD_COND_INITIALIZER };
}

struct crew *crew_new(void)
{
	struct crew *crew = mem_alloc(1, sizeof(*crew));
	if (crew)
		reset(crew);
	return crew;
}

static void *serve(void *argument)
{
	struct crew *crew = argument;
	pthread_setname_np(pthread_self(), "warpline-gpu");
	pthread_mutex_lock(&crew->lock);
	while (!crew->is_ending) {
		if (crew->taken >= crew->wanted) {
			pthread_cond_wait(&crew->has_work, &crew->lock);
			continue;
		}
		unsigned index = ++crew->taken;
		crew->busy++;
		pthread_mutex_unlock(&crew->lock);
		crew->work(crew->context, index);
		pthread_mutex_lock(&crew->lock);
		if (!--crew->busy)
			pthread_cond_signal(&crew->is_idle);
	}
	pthread_mutex_unlock(&crew->lock);
	return NULL;
}

/* With fewer threads than asked for, the work only takes longer. */
static void hire(struct crew *crew, unsigned count)
{
	AUTO(err_release) struct err *err = vec_reserve(&crew->threads, count);
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	while (!err && crew->threads.count < count &&
	       pthread_create(&crew->threads.items[crew->threads.count], NULL, serve, crew) == 0)
		crew->threads.count++;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void crew_start(struct crew *crew, unsigned count, void (*work)(void *context, unsigned index),
		void *context)
{
	/* Threads do not survive a fork. */
	if (crew->pid != getpid())
		reset(crew);
	if (crew->threads.count < count)
		hire(crew, count);
	pthread_mutex_lock(&crew->lock);
	crew->work = work;
	crew->context = context;
	crew->wanted = count;
	crew->taken = 0;
	pthread_cond_broadcast(&crew->has_work);
	pthread_mutex_unlock(&crew->lock);
}

void crew_wait(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	crew->wanted = 0;
	while (crew->busy)
		pthread_cond_wait(&crew->is_idle, &crew->lock);
	pthread_mutex_unlock(&crew->lock);
}

void crew_free(struct crew *crew)
{
	if (!crew)
		return;
	pthread_mutex_lock(&crew->lock);
	crew->is_ending = true;
	pthread_cond_broadcast(&crew->has_work);
	pthread_mutex_unlock(&crew->lock);
	VEC_FOR(thread, &crew->threads)
		pthread_join(*thread, NULL);
	vec_deinit(&crew->threads);
	mem_free(crew);
}
