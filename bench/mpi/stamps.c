/* A preloaded PMPI tool that prints how long rank 0 spent between MPI_Init and MPI_Finalize. */
#include <mpi.h>
#include <stdio.h>

static double start_s;

int MPI_Init(int *argc, char ***argv)
{
	int result = PMPI_Init(argc, argv);
	start_s = PMPI_Wtime();
	return result;
}

int MPI_Finalize(void)
{
	int rank;
	PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0)
		printf("%.4f s in MPI's lifetime\n", PMPI_Wtime() - start_s);
	return PMPI_Finalize();
}
