/* Makes a known number of calls, and prints for how many nanoseconds it was in `timed`. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile int sink;
static jmp_buf back;

KEPT void small(int number)
{
	sink = number;
}

KEPT void empty(void)
{
	__asm__ volatile("");
}

KEPT void timed(void)
{
	usleep(10000);
	sink = 1;
}

KEPT void ends_in_ours(void)
{
	sink = 2;
	timed();
}

KEPT void ends_in_libc(void)
{
	usleep(10000);
}

KEPT int descends(int depth)
{
	if (depth)
		sink = descends(depth - 1);
	else
		usleep(5000);
	return sink;
}

KEPT void jumps(int is_away)
{
	if (is_away)
		longjmp(back, 1);
	sink = 3;
}

KEPT void never_called(void)
{
	sink = 4;
}

static void *repeat(void *count)
{
	for (long i = 0; i < (long)count; i++)
		small((int)i);
	return NULL;
}

static long long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Calls `small` 3 times argv[1] times. With a second argument, it first waits for a line. */
int main(int argc, char **argv)
{
	void *count = (void *)strtol(argv[1], NULL, 10);
	if (argc > 2) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	pthread_t thread;
	pthread_create(&thread, NULL, repeat, count);
	repeat(count);
	pthread_join(thread, NULL);
	if (fork() == 0) {
		repeat(count);
		_exit(0);
	}
	wait(NULL);
	empty();
	descends(4);
	for (volatile int i = 0; i < 4; i++)
		if (!setjmp(back))
			jumps(i < 3);
	ends_in_libc();
	long long start_ns = now_ns();
	timed();
	timed();
	ends_in_ours();
	printf("%lld\n", now_ns() - start_ns);
	return 0;
}
