/* Two MPI ranks, before and after a fix; see work.h. Prints the seconds between start-up and end.
 */
#include <mpi.h>

#include "work.h"

enum { STEPS = 20 };

static void uneven(int rank)
{
	render(is_fixed ? 25 : rank ? 40 : 10);
	MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void late_sender(int rank)
{
	if (rank) {
		render(24);
	} else {
		checksum(22);
		encode(16);
	}
	MPI_Sendrecv_replace(&rank, 1, MPI_INT, !rank, 0, !rank, 0, MPI_COMM_WORLD,
			     MPI_STATUS_IGNORE);
}

static void root_only(int rank)
{
	if (!rank)
		checksum(20);
	MPI_Bcast(&rank, 1, MPI_INT, 0, MPI_COMM_WORLD);
	render(18);
}

int main(int argc, char **argv)
{
	const char *name = start(argc, argv);
	int rank = 0;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Barrier(MPI_COMM_WORLD);
	double start_s = MPI_Wtime();
	for (int step = 0; step < STEPS; step++)
		(*name == 'u' ? uneven : *name == 'l' ? late_sender : root_only)(rank);
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("%.6f\n", MPI_Wtime() - start_s);
	return MPI_Finalize();
}
