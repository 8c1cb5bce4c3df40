/* Each rank has a value of its own, and all meet in a sum. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	int rank = 0, sum = 0;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	int own = 10 * (rank + 1);
	MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* meets */
	if (rank == 1)
		printf("sum %d\n", sum); /* prints */
	MPI_Finalize();
	return 0;
}
