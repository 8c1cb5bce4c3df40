/*
 * pipeline MILLISECONDS. Rank 0 sends to rank 1, which lags by many messages, so that any cut
 * through the run parts some sends from their receives. No two in a row have the same size.
 */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

enum { LAG = 7, SIZES = 101, STEPS_A_ROUND = 20 };

int main(int count, char **arguments)
{
	MPI_Init(&count, &arguments);
	int rank = 0, sent = 0, goes_on = 1;
	char buffer[SIZES] = "";
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	double end = MPI_Wtime() + strtod(arguments[1], NULL) / 1000;
	for (; rank == 0 && sent < LAG; sent++)
		MPI_Send(buffer, sent % SIZES, MPI_CHAR, 1, 5, MPI_COMM_WORLD);
	while (goes_on) {
		for (int step = 0; step < STEPS_A_ROUND; step++) {
			if (rank == 0)
				MPI_Send(buffer, sent++ % SIZES, MPI_CHAR, 1, 5, MPI_COMM_WORLD);
			else
				MPI_Recv(buffer, SIZES, MPI_CHAR, 0, 5, MPI_COMM_WORLD,
					 MPI_STATUS_IGNORE);
		}
		usleep(3000);
		int wants = MPI_Wtime() < end;
		MPI_Allreduce(&wants, &goes_on, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	}
	for (int left = LAG; rank == 1 && left; left--)
		MPI_Recv(buffer, SIZES, MPI_CHAR, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	return MPI_Finalize();
}
