/*
 * Prints the nanoseconds that a call takes as the program has it, and then as libc has it. Short
 * batches of the two alternate in one process, so that the machine and the sampler hit both alike.
 * "turns" instead passes a turn between two threads, and prints the CPU time of each pass.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 41, TURNS = 100000 };

struct calls {
	int (*lock)(pthread_mutex_t *), (*unlock)(pthread_mutex_t *);
	ssize_t (*read)(int, void *, size_t), (*write)(int, const void *, size_t);
	void *(*malloc)(size_t), (*free)(void *);
};

static sem_t turns[2];

static struct calls find_calls(void *library)
{
	return (struct calls){ dlsym(library, "pthread_mutex_lock"),
			       dlsym(library, "pthread_mutex_unlock"),
			       dlsym(library, "read"),
			       dlsym(library, "write"),
			       dlsym(library, "malloc"),
			       dlsym(library, "free") };
}

static double cpu_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_batch(const struct calls *calls, char kind, int fd)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	int count = kind == 'l' || kind == 'm' ? 100000 : 5000;
	char byte = 0;
	double start_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < count; i++) {
		if (kind == 'l') {
			calls->lock(&mutex);
			calls->unlock(&mutex);
		} else if (kind == 'm') {
			calls->free(calls->malloc(64));
		} else if ((kind == 'r' ? calls->read(fd, &byte, 1) : calls->write(fd, &byte, 1)) !=
			   1) {
			exit(1);
		}
	}
	return (cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / count;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

static void *take_turns(void *side)
{
	for (int i = 0; i < TURNS; i++) {
		sem_wait(&turns[side != NULL]);
		sem_post(&turns[side == NULL]);
	}
	return NULL;
}

static void *idle(void *unused)
{
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	int has_turns = strcmp(argv[1], "turns") == 0;
	sem_init(&turns[0], 0, 1);
	sem_init(&turns[1], 0, 0);
	pthread_t thread; /* libc takes short cuts until there has been one */
	pthread_create(&thread, NULL, has_turns ? take_turns : idle, turns);
	if (has_turns)
		take_turns(NULL);
	pthread_join(thread, NULL);
	if (has_turns)
		return printf("%f\n", cpu_ns(CLOCK_PROCESS_CPUTIME_ID) / TURNS / 2) < 0;

	struct calls ways[] = { find_calls(dlopen(NULL, RTLD_NOW)),
				find_calls(dlopen("libc.so.6", RTLD_NOW)) };
	double times_ns[2][BATCHES];
	int fd = open("/dev/zero", O_RDWR);
	for (int batch = 0; batch < BATCHES; batch++)
		for (int way = 0; way < 2; way++)
			times_ns[way][batch] = time_batch(&ways[way], argv[1][0], fd);
	for (int way = 0; way < 2; way++) {
		qsort(times_ns[way], BATCHES, sizeof(double), compare);
		printf("%f\n", times_ns[way][BATCHES / 2]);
	}
	return 0;
}
