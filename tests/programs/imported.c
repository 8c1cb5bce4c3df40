/* Spends three parts of its CPU time in heavy() and one in light(), in a thread and in a child. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double part_s;
static volatile unsigned sink;

static double cpu_s(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void spin(double seconds)
{
	for (double end_s = cpu_s() + seconds; cpu_s() < end_s;)
		for (unsigned i = 0; i < 100000; i++)
			sink += i;
}

static __attribute__((noinline)) void heavy(void)
{
	spin(3 * part_s);
}

static __attribute__((noinline)) void light(void)
{
	spin(part_s);
}

static void *work(void *unused)
{
	heavy();
	sink++;
	return unused;
}

int main(int argc, char **argv)
{
	part_s = argc > 1 ? strtod(argv[1], NULL) : 0.02;
	if (fork() == 0) {
		light();
		_exit(0);
	}
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	pthread_join(thread, NULL);
	wait(NULL);
	return 0;
}
