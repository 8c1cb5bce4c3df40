/* Spends its time in the part of `rare` that gcc moves away as unlikely. */
#include <time.h>

static volatile unsigned long sink = 1;

static __attribute__((cold, noinline)) void complain(void)
{
	sink++;
}

static __attribute__((noinline)) void rare(void)
{
	if (sink) {
		complain();
		for (unsigned long i = 1; i < 200000; i++)
			sink = sink * 3 + sink / i;
	}
	sink |= 1;
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 8)
		rare();
	return 0;
}
