/* Prints the nanoseconds of CPU time that each of argv[1] calls of a tiny function takes. */
#include <stdio.h>

#include "base/clock.h"

static volatile long sink;

__attribute__((noinline)) void tiny(long number)
{
	sink = number;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	for (long i = 0; i < count; i++)
		tiny(i);
	printf("%f\n", (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)count);
	return 0;
}
