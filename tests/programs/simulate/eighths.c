/* A bit sieve, twice. A signed index must round toward zero when it is divided, which costs. */
#include <stdio.h>
#include <string.h>

enum { LIMIT = 100000 };

static unsigned char bits[LIMIT / 8];

__attribute__((noinline)) void divides(int first, int step)
{
	for (int n = first; n < LIMIT; n += step)
		bits[n / 8] |= 1 << (n & 7);
}

__attribute__((noinline)) void shifts(int first, int step)
{
	for (int n = first; n < LIMIT; n += step)
		bits[n >> 3] |= 1 << (n & 7);
}

int main(void)
{
	long marks = 0;
	for (int round = 0; round < 2; round++) {
		memset(bits, 0, sizeof(bits));
		for (int n = 2; n * n < LIMIT; n++) {
			if (bits[n >> 3] >> (n & 7) & 1)
				continue;
			(round ? shifts : divides)(n * n, n);
			marks += round * ((LIMIT - 1 - n * n) / n + 1);
		}
	}
	printf("%ld\n", marks);
	return 0;
}
