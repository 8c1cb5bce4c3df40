/* Spends its time two inlined calls deep. Tests find lines by their "at:" comments. */
#include <time.h>

#define INLINED static inline __attribute__((always_inline))

static volatile unsigned long sink = 1;

INLINED void mix(unsigned long rounds) /* at: mix */
{
	for (unsigned long i = 1; i <= rounds; i++)
		sink = sink * 3 + sink / i; /* at: division */
}

INLINED void step(unsigned long rounds)
{
	mix(rounds); /* at: step's call */
	sink += 2;
}

/* gcc makes a copy of this for its one argument, and gives the copy a name of its own. */
static __attribute__((noinline)) void spin(unsigned long rounds) /* at: spin */
{
	step(rounds); /* at: spin's call */
	sink += 3;
}

static void (*volatile mix_out_of_line)(unsigned long) = mix;

int main(int argc, char **argv)
{
	(void)argv;
	while (clock() < CLOCKS_PER_SEC / 8) {
		spin(200000); /* at: main's call */
		if (argc > 1)
			mix_out_of_line(200000);
	}
	return 0;
}
