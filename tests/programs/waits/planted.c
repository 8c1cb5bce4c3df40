/* Each fault has a healthy twin: `planted NAME [healthy]`. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <sched.h>

#include "timed.h"

enum { MAX_THREADS = 8 * CPU_SETSIZE };

static int is_healthy;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

KEPT void run_threads(int count, void *(*routine)(void *))
{
	pthread_t threads[MAX_THREADS];
	for (int i = 0; i < count; i++)
		CHECK(pthread_create(&threads[i], NULL, routine, NULL) == 0); /* CREATOR */
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

KEPT void update(void)
{
	if (is_healthy)
		BURN_US(5000);
	pthread_mutex_lock(&mutex); /* LOCK */
	if (!is_healthy)
		BURN_US(5000);
	pthread_mutex_unlock(&mutex);
}

KEPT void *update_often(void *unused)
{
	for (int i = 0; i < 20; i++) {
		update();
		usleep(100);
	}
	return unused;
}

KEPT void *prepare(void *unused)
{
	BURN_US(is_healthy ? 100000 : 200000); /* SERIAL */
	return unused;
}

KEPT void *solve(void *unused)
{
	BURN_US(150000);
	return unused;
}

KEPT void *crowd(void *unused)
{
	BURN_US(is_healthy ? 200000 : 25000);
	return unused;
}

KEPT void write_out(void)
{
	static char data[65536];
	size_t step = is_healthy ? sizeof(data) : 4;
	int fd = open("planted.out", O_WRONLY | O_CREAT | O_TRUNC, 0666);
	for (size_t done = 0; done < 8 * sizeof(data); done += step)
		CHECK(write(fd, data, step) > 0); /* TINY */
	close(fd);
}

KEPT void build_lists(void)
{
	static void *volatile blocks[64];
	for (long long end_ns = read_ns(CLOCK_THREAD_CPUTIME_ID) + 200000000;
	     read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;) {
		for (int i = 0; i < 6400; i++) {
			if (!is_healthy || !blocks[i % 64])
				free(blocks[i % 64]), blocks[i % 64] = malloc(2000 + i); /* CHURN */
			*(volatile int *)blocks[i % 64] = i;
		}
	}
}

static int count_cores(void)
{
	cpu_set_t set;
	CHECK(sched_getaffinity(0, sizeof(set), &set) == 0);
	return CPU_COUNT(&set);
}

int main(int argc, char **argv)
{
	is_healthy = argc > 2;
	if (strcmp(argv[1], "lock_contention") == 0) {
		run_threads(2, update_often);
	} else if (strcmp(argv[1], "serial_phase") == 0) {
		run_threads(is_healthy ? 2 : 1, prepare);
		run_threads(2, solve);
	} else if (strcmp(argv[1], "oversubscription") == 0) {
		run_threads(count_cores() * (is_healthy ? 1 : 8), crowd);
	} else if (strcmp(argv[1], "tiny_io") == 0) {
		write_out();
	} else {
		build_lists();
	}
	return 0;
}
