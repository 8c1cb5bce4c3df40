/* Threads and processes, before and after a fix; see work.h. None runs more than two at once. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

enum { ITEMS = 40, SLOTS = 4, ITEM_BYTES = 32 << 10 };

static sem_t filled, emptied;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static void *render_for(void *amount)
{
	render((double)(uintptr_t)amount);
	return NULL;
}

static pthread_t spawn(void *(*run)(void *), uintptr_t amount)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, (void *)amount))
		exit(1);
	return thread;
}

static void serial(void)
{
	checksum(450);
	pthread_t helper = spawn(render_for, 300);
	render(300);
	pthread_join(helper, NULL);
}

static void side_thread(void)
{
	pthread_t helper = spawn(render_for, 600);
	checksum(450);
	encode(300);
	pthread_join(helper, NULL);
	encode(30);
}

static void *consume(void *unused)
{
	for (int i = 0; i < ITEMS; i++) {
		sem_wait(&filled);
		render(10);
		sem_post(&emptied);
	}
	return unused;
}

static void pipeline(void)
{
	sem_init(&filled, 0, 0);
	sem_init(&emptied, 0, SLOTS);
	pthread_t consumer = spawn(consume, 0);
	for (int i = 0; i < ITEMS; i++) {
		sem_wait(&emptied);
		checksum(20);
		sem_post(&filled);
	}
	pthread_join(consumer, NULL);
}

static void *take_turns(void *unused)
{
	for (int i = 0; i < ITEMS / 2; i++) {
		pthread_mutex_lock(&lock);
		checksum(20);
		pthread_mutex_unlock(&lock);
		render(10);
	}
	return unused;
}

static void locked(void)
{
	pthread_t other = spawn(take_turns, 0);
	take_turns(NULL);
	pthread_join(other, NULL);
}

static void *keep_step(void *unused)
{
	for (int i = 0; i < ITEMS / 2; i++) {
		render(25);
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

static void rounds(void)
{
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_t other = spawn(keep_step, 0);
	for (int i = 0; i < ITEMS / 2; i++) {
		checksum(21);
		encode(15);
		pthread_barrier_wait(&barrier);
	}
	pthread_join(other, NULL);
}

/* A slow server, asked for one item at a time, or after the fix for four. */
APART void fetch(void)
{
	for (int i = 0; i < ITEMS; i += is_fixed ? 4 : 1)
		usleep((useconds_t)(20000 * scale));
}

static void latency(void)
{
	pthread_t helper = spawn(render_for, 500);
	fetch();
	encode(100);
	pthread_join(helper, NULL);
}

static void piped(void)
{
	static char item[ITEM_BYTES];
	int ends[2];
	if (pipe(ends))
		exit(1);
	pid_t child = fork();
	for (int i = 0; i < ITEMS; i++) {
		if (child && read(ends[0], item, sizeof(item)) <= 0)
			exit(1);
		child ? checksum(20) : render(9);
		if (!child && write(ends[1], item, sizeof(item)) <= 0)
			exit(1);
	}
	child ? waitpid(child, NULL, 0) : _exit(0);
}

static void children(void)
{
	if (!fork()) {
		render(550);
		_exit(0);
	}
	if (!fork()) {
		checksum(450);
		encode(280);
		_exit(0);
	}
	while (wait(NULL) > 0)
		continue;
	encode(50);
}

static void balanced(void)
{
	pthread_t helper = spawn(render_for, 400);
	render(400);
	pthread_join(helper, NULL);
}

static volatile bool is_over;

static void *tick(void *unused)
{
	while (!is_over)
		usleep(20000);
	return unused;
}

static void monitored(void)
{
	pthread_t monitor = spawn(tick, 0);
	checksum(500);
	is_over = true;
	pthread_join(monitor, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = { { "serial", serial },	 { "side_thread", side_thread },
		       { "pipeline", pipeline }, { "locked", locked },
		       { "rounds", rounds },	 { "latency", latency },
		       { "piped", piped },	 { "children", children },
		       { "balanced", balanced }, { "monitored", monitored } };
	const char *name = start(argc, argv);
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(name, scenes[i].name) == 0) {
			scenes[i].run();
			return 0;
		}
	}
	return 2;
}
