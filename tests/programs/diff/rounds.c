/* A fixed amount of work: ROUNDS from the compiler, or else from the first argument. */
#include <stdlib.h>

static volatile unsigned sink;

static __attribute__((noinline)) void grind(long rounds, unsigned factor)
{
	unsigned state = 1;
	for (long i = 0; i < rounds; i++)
		state = (state ^ state >> 7) * factor + 1;
	sink = state;
}

int main(int argc, char **argv)
{
#ifndef ROUNDS
#define ROUNDS (argc > 1 ? strtol(argv[1], NULL, 10) : 0)
#endif
	grind(ROUNDS, 1664525);
	return 0;
}
