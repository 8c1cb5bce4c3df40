/* Burns a known amount of the calling thread's CPU time, in the function that uses the macro. */
#pragma once

#include <time.h>

static inline double cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#define SPIN(ms)                                                                                   \
	for (double end = cpu_ms() + (ms); cpu_ms() < end;)                                        \
		for (volatile int turn = 0; turn < 100000; turn++)

#define SPINNER(name)                                                                              \
	__attribute__((noinline)) void name(double ms)                                             \
	{                                                                                          \
		SPIN(ms);                                                                          \
		__asm__ volatile("# " #name);                                                      \
	}

/* Keeps the call before it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("")
