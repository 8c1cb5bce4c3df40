/* loops MILLISECONDS NAME...: runs each named loop for that much CPU time. */
#include <stdlib.h>
#include <string.h>

#include "../cpu/spin.h"

#define LOOP __attribute__((noinline))

enum { COUNT = 2048, RING = 1 << 21 };

static float xs[COUNT], ys[COUNT];
static unsigned numbers[COUNT], ring[RING];
static volatile float kept_float;
static volatile unsigned kept;

LOOP void modulo(unsigned divisor, int count)
{
	unsigned state = 1;
	for (int i = 0; i < count; i++)
		state = (state + numbers[i]) % divisor; /* the division */
	kept = state;
}

LOOP void mask(unsigned divisor, int count)
{
	unsigned state = 1;
	for (int i = 0; i < count; i++)
		state = (state + numbers[i]) & (divisor - 1);
	kept = state;
}

LOOP void saxpy(float *y, const float *x, int count)
{
	for (int i = 0; i < count; i++) /* the scalar loop */
		y[i] = 0.5f * y[i] + x[i];
}

LOOP void dot(const float *y, const float *x, int count)
{
	float sum = 0;
	for (int i = 0; i < count; i++) /* the scalar sum */
		sum += y[i] * x[i];
	kept_float = sum;
}

/* No vector instruction helps the next four. */
LOOP void hash(int count)
{
	unsigned state = 0;
	for (int i = 0; i < count; i++)
		state = state * 31 + numbers[i];
	kept = state;
}

LOOP void smooth(float *y, const float *x, int count)
{
	for (int i = 1; i < count; i++)
		y[i] = 0.5f * y[i - 1] + x[i];
}

LOOP void search(const unsigned *at, unsigned wanted)
{
	while ((*at ^ 5) != wanted)
		at++;
	kept = *at;
}

LOOP void chase(int count)
{
	unsigned at = kept % RING;
	for (int i = 0; i < count; i++)
		at = ring[at];
	kept = at;
}

static void run(const char *name)
{
	if (strcmp(name, "modulo") == 0)
		modulo(1024, COUNT);
	else if (strcmp(name, "mask") == 0)
		mask(1024, COUNT);
	else if (strcmp(name, "saxpy") == 0)
		saxpy(ys, xs, COUNT);
	else if (strcmp(name, "dot") == 0)
		dot(ys, xs, COUNT);
	else if (strcmp(name, "hash") == 0)
		hash(COUNT);
	else if (strcmp(name, "smooth") == 0)
		smooth(ys, xs, COUNT);
	else if (strcmp(name, "search") == 0)
		search(numbers, numbers[COUNT - 1] ^ 5);
	else
		chase(COUNT);
}

int main(int argc, char **argv)
{
	for (unsigned i = 0; i < COUNT; i++) {
		numbers[i] = i * 2654435761u;
		xs[i] = 1;
	}
	for (int i = 2; i < argc; i++) {
		for (unsigned at = 0; strcmp(argv[i], "chase") == 0 && at < RING; at++)
			ring[at] = (at * 1664525 + 1013904223) % RING;
		for (double end = cpu_ms() + atof(argv[1]); cpu_ms() < end;)
			for (int turn = 0; turn < 200; turn++)
				run(argv[i]);
	}
	return 0;
}
