/* Each rank sleeps in a parallel region, the second for longer, and prints how long that took. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int rank, level;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	double start = MPI_Wtime();
#pragma omp parallel num_threads(2)
	usleep(rank ? 400000 : 50000);
	printf("%d %.0f\n", rank, (MPI_Wtime() - start) * 1e9);
	return MPI_Finalize();
}
