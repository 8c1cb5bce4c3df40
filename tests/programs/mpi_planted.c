/*
 * Plants one fault in an otherwise even job: mpi_planted FAULT [STEPS [MILLISECONDS]]. The machine
 * may be busy, so the program times its own arrivals, and rank 0 prints how many nanoseconds ranks
 * had to wait: at the planted call, and with the barrier after it. Then follow the mean and the
 * longest time that a rank worked.
 */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_STEPS = 1000, LATE = 1, LARGE = 1 << 20 };

static int rank, size;
static double arrivals[MAX_STEPS], worked;
static char buffer[LARGE];
static volatile double sink;

static double now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* All on one line, which a report must name. Each use has its own term, or the compiler joins them.
 */
#define WORK(seconds, term)                                                                        \
	for (double end = now(CLOCK_MONOTONIC) + (seconds); now(CLOCK_MONOTONIC) < end;)           \
		for (int i = 0; i < 5000; i++)                                                     \
	sink = sink * 0.5 + (term)

__attribute__((noinline)) static void uneven(double seconds)
{
	WORK(seconds, 1); /* planted: imbalance */
}

__attribute__((noinline)) static void prepare(double seconds)
{
	WORK(seconds, 2); /* planted: sender, receiver, probe, chain */
}

__attribute__((noinline)) static void alone(double seconds)
{
	WORK(seconds, 3); /* planted: serial */
}

/* It comes after the fault, so it is what the late rank does while the others wait. */
__attribute__((noinline)) static void even(double seconds)
{
	WORK(seconds, 4);
}

static void pass_along(const char *fault, int step)
{
	int from = (rank + size - 1) % size, to = (rank + 1) % size, last = LATE + 1;
	if (strcmp(fault, "chain") == 0)
		last = (LATE + size - 1) % size;
	arrivals[step] = now(CLOCK_MONOTONIC);
	if (strcmp(fault, "receiver") == 0) {
		if (rank == LATE)
			MPI_Recv(buffer, LARGE, MPI_CHAR, to, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		else if (from == LATE)
			MPI_Ssend(buffer, LARGE, MPI_CHAR, from, 0, MPI_COMM_WORLD);
		return;
	}
	if (from == LATE && strcmp(fault, "probe") == 0)
		MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank != LATE && (from == LATE || strcmp(fault, "chain") == 0))
		MPI_Recv(buffer, 8, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	if (rank == LATE || (rank != last && strcmp(fault, "chain") == 0))
		MPI_Send(buffer, 8, MPI_CHAR, to, 0, MPI_COMM_WORLD);
}

static void run_step(const char *fault, int step, double unit)
{
	double extra = rank == LATE ? 2 * unit : 0;
	if (strcmp(fault, "imbalance") == 0) {
		uneven(unit + extra);
		even(unit);
		arrivals[step] = now(CLOCK_MONOTONIC);
		MPI_Allreduce(MPI_IN_PLACE, buffer, 8, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
	} else if (strcmp(fault, "serial") == 0) {
		even(unit * 4 / size);
		if (rank == LATE)
			alone(extra);
		arrivals[step] = now(CLOCK_MONOTONIC);
		MPI_Bcast(buffer, 8, MPI_CHAR, LATE, MPI_COMM_WORLD);
	} else {
		if (strcmp(fault, "sleep") == 0)
			usleep((useconds_t)(extra * 1e6)); /* planted: sleep */
		else
			prepare(extra);
		even(unit);
		pass_along(fault, step);
		MPI_Barrier(MPI_COMM_WORLD);
	}
}

static void write_file(void)
{
	FILE *file = fopen("output", "we");
	for (int i = 0; file && i < 8; i++)
		fwrite(buffer, 1, LARGE, file);
	if (file)
		fclose(file);
}

static void print_truth(const char *fault, int steps)
{
	static double late[MAX_STEPS];
	bool is_pair = !strstr("imbalance serial chain", fault);
	memcpy(late, arrivals, sizeof(late));
	if (strcmp(fault, "imbalance") == 0)
		MPI_Allreduce(MPI_IN_PLACE, late, steps, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	else
		MPI_Bcast(late, steps, MPI_DOUBLE, LATE, MPI_COMM_WORLD);
	double waited[3] = { 0, 0, worked }, longest = 0;
	for (int step = 0; step < steps; step++)
		waited[1] += late[step] > arrivals[step] ? late[step] - arrivals[step] : 0;
	waited[0] = is_pair && rank != (LATE + 1) % size ? 0 : waited[1];
	MPI_Allreduce(MPI_IN_PLACE, waited, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	MPI_Reduce(&worked, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%.0f %.0f %.0f %.0f\n", waited[0] * 1e9, waited[1] * 1e9,
		       waited[2] / size * 1e9, longest * 1e9);
}

int main(int argc, char **argv)
{
	const char *fault = argv[1];
	int steps = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 4;
	double unit = (argc > 3 ? strtod(argv[3], NULL) : 40) / 1e3;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == LATE && strstr("crash abort", fault))
		usleep(100000); /* until the others wait for it */
	if (rank == LATE && strcmp(fault, "crash") == 0)
		raise(SIGSEGV);
	if (rank == LATE && strcmp(fault, "abort") == 0)
		MPI_Abort(MPI_COMM_WORLD, 7);
	if (rank == LATE && strcmp(fault, "output") == 0)
		write_file();
	for (int step = 0; step < steps && step < MAX_STEPS; step++) {
		double start = now(CLOCK_MONOTONIC);
		run_step(fault, step, unit);
		worked += arrivals[step] - start;
	}
	print_truth(fault, steps < MAX_STEPS ? steps : MAX_STEPS);
	return MPI_Finalize();
}
