/* Rank 1 receives six messages. The first, third and fifth are too long, each in another call. */
#include <mpi.h>
#include <stdio.h>

int main(int count, char **arguments)
{
	MPI_Init(&count, &arguments);
	MPI_Comm world = MPI_COMM_WORLD;
	MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
	int rank = 0, failures = 0;
	char buffer[64] = "", other[64];
	MPI_Comm_rank(world, &rank);
	for (int i = 0; rank == 0 && i < 6; i++)
		MPI_Send(buffer, i % 2 ? i : 32, MPI_CHAR, 1, 0, world);
	if (rank == 1) {
		MPI_Request requests[2];
		MPI_Status statuses[2];
		failures += !!MPI_Recv(buffer, 8, MPI_CHAR, 0, 0, world, MPI_STATUS_IGNORE);
		failures += !!MPI_Recv(buffer, 8, MPI_CHAR, 0, 0, world, MPI_STATUS_IGNORE);
		MPI_Irecv(buffer, 8, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, world, requests);
		failures += !!MPI_Wait(requests, MPI_STATUS_IGNORE);
		MPI_Irecv(other, 8, MPI_CHAR, 0, 0, world, requests);
		MPI_Irecv(buffer, 8, MPI_CHAR, MPI_ANY_SOURCE, 0, world, requests + 1);
		MPI_Probe(0, 0, world, MPI_STATUS_IGNORE);
		failures += !!MPI_Waitall(2, requests, statuses);
		failures += !!MPI_Recv(buffer, 8, MPI_CHAR, 0, 0, world, MPI_STATUS_IGNORE);
		printf("%d failed\n", failures);
	}
	return MPI_Finalize();
}
