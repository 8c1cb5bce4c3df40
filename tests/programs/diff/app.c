/* Spends known CPU times in two functions: app STEADY_MS VARYING_MS [THREADS]. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned sink;

static double cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static __attribute__((noinline)) void steady(double ms)
{
	for (double end = cpu_ms() + ms; cpu_ms() < end;)
		for (unsigned i = 0; i < 200000; i++)
			sink += i;
}

static __attribute__((noinline)) void *varying(void *ms)
{
	for (double end = cpu_ms() + strtod(ms, NULL); cpu_ms() < end;)
		for (unsigned i = 0; i < 200000; i++)
			sink ^= i;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[8];
	long extra = argc > 3 ? strtol(argv[3], NULL, 10) - 1 : 0;
	if (argc < 3 || extra < 0 || extra > 8)
		return 2;
	steady(strtod(argv[1], NULL));
	for (long i = 0; i < extra; i++)
		pthread_create(&threads[i], NULL, varying, argv[2]);
	varying(argv[2]);
	for (long i = 0; i < extra; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
