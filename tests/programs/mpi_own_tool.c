/* Brings a PMPI tool of its own, and makes calls that fail. */
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
	sends++;
	return PMPI_Send(buffer, count, type, peer, tag, comm);
}

int main(int argc, char **argv)
{
	int rank, cells[2] = { 0 };
	MPI_Init(&argc, &argv);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0) {
		int failed = MPI_Send(cells, 2, MPI_DATATYPE_NULL, 1, 0, MPI_COMM_WORLD) != 0;
		failed += MPI_Send(cells, 2, MPI_INT, 99, 0, MPI_COMM_WORLD) != 0;
		failed += MPI_Send(cells, 2, MPI_INT, 1, 0, MPI_COMM_WORLD) != 0;
		printf("the tool saw %d sends, %d failed\n", sends, failed);
	} else {
		if (!MPI_Wait(NULL, MPI_STATUS_IGNORE) || !MPI_Comm_free(NULL))
			return 1;
		MPI_Recv(cells, 2, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	}
	return MPI_Finalize();
}
