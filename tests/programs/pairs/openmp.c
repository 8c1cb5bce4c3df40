/* OpenMP with two threads, before and after a fix; see work.h. */
#include "work.h"

enum { STEPS = 20 };

static void serial(void)
{
	for (int step = 0; step < STEPS; step++) {
		checksum(22);
#pragma omp parallel for num_threads(2)
		for (int half = 0; half < 2; half++)
			render(15);
	}
}

static void boundary(void)
{
	for (int step = 0; step < STEPS; step++) {
#pragma omp parallel for num_threads(2)
		for (int half = 0; half < 2; half++) {
			render(half ? 12 : 22);
			if (half)
				checksum(28);
		}
	}
}

int main(int argc, char **argv)
{
	strcmp(start(argc, argv), "serial") == 0 ? serial() : boundary();
}
