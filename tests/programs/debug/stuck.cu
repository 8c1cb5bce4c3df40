// A kernel that never ends or that faults, with others queued behind it. With -DRANKS, in rank 1.
#include <cstdio>
#include <cstring>
#ifdef RANKS
#include <mpi.h>
#endif

__global__ void fill(float *cells, float value)
{
	cells[threadIdx.x] = value + threadIdx.x; // fills
}

__global__ void spin(volatile float *cells)
{
	while (cells[threadIdx.x] >= 0) // spins
		;
}

template <int FACTOR> __global__ void scale(float *cells)
{
	cells[threadIdx.x] *= FACTOR; // scales
}

static void advance(float *cells, const char *fault)
{
	if (strcmp(fault, "hang") == 0)
		spin<<<1, 32>>>(cells); // launches
	for (int i = 0; i < 3; i++)
		scale<2><<<2, 32>>>(strcmp(fault, "fault") == 0 ? nullptr : cells); // queues
}

int main(int argc, char **argv)
{
	int rank = 1;
#ifdef RANKS
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
	float *cells;
	cudaMalloc(&cells, 32 * sizeof(*cells));
	scale<2><<<1, 32>>>(cells); // Loading a kernel later would wait for those that run.
	fill<<<1, 32>>>(cells, 100 * rank);
	advance(cells, rank == 1 && argc > 1 ? argv[1] : "");
	printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize())); // waits
#ifdef RANKS
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Finalize();
#endif
	return 0;
}
