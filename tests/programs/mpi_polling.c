/* mpi_polling STEPS: probes in vain, with so much work in between, and prints its CPU time. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { POLLS = 500000 };

static double cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static __attribute__((noinline)) double work(double value, long steps)
{
	while (steps--)
		value = 1 / (value + 1);
	return value;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	long steps = strtol(argv[1], NULL, 10);
	double value = 1, start_ns = cpu_ns();
	for (int i = 0, found = 0; i < POLLS && !found; i++) {
		MPI_Iprobe(0, value < 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
		value = work(value, steps);
	}
	printf("%.0f\n", cpu_ns() - start_ns);
	return MPI_Finalize();
}
