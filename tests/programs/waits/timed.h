/* What the programs of this folder share. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A function that stacks will show under its own name. */
#define KEPT static __attribute__((noinline))

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                    \
			exit(1);                                                                   \
		}                                                                                  \
	} while (0)

static inline long long read_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Runs the statement, and prints the function's name with the time that it took. */
#define TIMED(...)                                                                                 \
	do {                                                                                       \
		long long start_ns = read_ns(CLOCK_MONOTONIC);                                     \
		__VA_ARGS__;                                                                       \
		printf("%s %lld\n", __func__, read_ns(CLOCK_MONOTONIC) - start_ns);                \
		fflush(stdout);                                                                    \
	} while (0)

/* Uses this much of the thread's CPU time, on the caller's line. */
#define BURN_US(time_us)                                                                           \
	for (long long until_ns = read_ns(CLOCK_THREAD_CPUTIME_ID) + (time_us)*1000LL;             \
	     read_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns;)                                         \
		for (volatile int spin = 0; spin < 20000; spin = spin + 1) {                       \
		}
