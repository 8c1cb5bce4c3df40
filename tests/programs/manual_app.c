/* Stands for the "./app" of the manual, and has the functions that its commands name. */
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 4096 };
static volatile float values[COUNT];

#define PASSES(count, statement)                                                                   \
	for (int pass = 0; pass < (count); pass++)                                                 \
		for (int i = 0; i < COUNT; i++)                                                    \
	statement

__attribute__((noinline)) static void checksum(int passes)
{
	PASSES(passes, values[0] += 1);
}

__attribute__((noinline)) static void walk(int passes)
{
	PASSES(passes, values[1] += values[i * 17 % COUNT]);
}

__attribute__((noinline)) static void dot(int passes)
{
	PASSES(passes, values[2] += values[i] * values[COUNT - 1]);
}

__attribute__((noinline)) static void parse_row(int passes)
{
	free(malloc(passes));
}

int main(void)
{
	int passes = getenv("FEW_PASSES") ? 10 : 2000;
#pragma omp parallel num_threads(1)
	checksum(passes);
	walk(passes);
	dot(passes);
	parse_row(passes);
	return puts("done") < 0;
}
