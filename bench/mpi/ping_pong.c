/* Two ranks pass 8 bytes to and fro. Prints the nanoseconds for each call, start-up aside. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static __attribute__((noinline)) void play(int rank, long rounds)
{
	double ball = 0;
	for (long i = 0; i < rounds; i++) {
		if (rank == 0)
			MPI_Send(&ball, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
		MPI_Recv(&ball, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Send(&ball, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	int rank;
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	long rounds = strtol(argv[1], NULL, 10);
	play(rank, rounds / 10);
	double start_s = MPI_Wtime();
	play(rank, rounds);
	if (rank == 0)
		printf("%.1f ns\n", (MPI_Wtime() - start_s) * 1e9 / (2.0 * (double)rounds));
	return MPI_Finalize();
}
