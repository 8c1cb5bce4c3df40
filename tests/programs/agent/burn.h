/* What the agent's test programs share. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                    \
			_exit(1);                                                                  \
		}                                                                                  \
	} while (0)

static inline double thread_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Uses this much CPU time in the calling function. */
static inline __attribute__((always_inline)) void burn(double ms)
{
	for (double end = thread_ms() + ms; thread_ms() < end;)
		for (int i = 0; i < 300000; i++)
			KEEP(i);
}

struct mode {
	const char *name;
	void (*run)(void);
};

/* Runs the mode of that name. The list ends with an empty one. */
static inline int run_mode(const struct mode *modes, const char *name)
{
	while (modes->name && strcmp(modes->name, name) != 0)
		modes++;
	CHECK(modes->name);
	modes->run();
	puts("done");
	return 0;
}
