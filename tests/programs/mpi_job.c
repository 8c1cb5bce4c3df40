/*
 * mpi_job MODE [ROUNDS]: passes a token round the ranks. Then, by MODE, all finish, or rank 1 goes
 * wrong, or all wait to be killed. With "clocks" each also prints true times, sending nothing.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *mode;

static int is(const char *word)
{
	return strcmp(mode, word) == 0;
}

static long long date_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static __attribute__((noinline)) void compute(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
		for (volatile int i = 0; i < 50000; i++)
			continue;
}

static void pass_token(int rank, int size, int rounds)
{
	for (int token = 0; rounds--;) {
		if (rank == 0)
			MPI_Send(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
		MPI_Recv(&token, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
		if (rank != 0)
			MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv)
{
	mode = argv[1];
	compute();
	if (is("no-init"))
		return 0;
	int rank, size, rounds = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 5;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	pass_token(rank, size, rounds);
	for (int i = 0; is("clocks") && i < 6; i++) {
		usleep(200000);
		long long before_ns = date_ns();
		MPI_Barrier(MPI_COMM_SELF);
		printf("%d %lld %lld\n", rank, before_ns, date_ns());
		fflush(stdout);
	}
	if (is("clocks"))
		pass_token(rank, size, rounds);
	MPI_Allreduce(MPI_IN_PLACE, &rounds, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

	if (rank == 1 && (is("crash") || is("abort")))
		usleep(300000);
	if (rank == 1 && is("crash"))
		raise(SIGKILL);
	if (rank == 1 && is("abort"))
		MPI_Abort(MPI_COMM_WORLD, 7);
	if (rank == 0 && !is("clocks"))
		printf(is("hang") ? "ready\n" : "sum %d\n", rounds);
	fflush(stdout);
	if (is("hang"))
		sleep(30);
	if (is("crash") || is("abort"))
		MPI_Barrier(MPI_COMM_WORLD);
	MPI_Finalize();
	return is("fail") && rank == 1 ? 3 : 0;
}
