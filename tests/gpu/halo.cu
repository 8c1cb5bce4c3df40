// Two or more ranks each run a kernel and pass its edge on, through pinned memory. Rank 1's kernel
// takes three times as long, so the others wait for it.
#include <cstdio>
#include <mpi.h>

constexpr int STEPS = 20, EDGE = 1024;

__global__ void relax(float *cells, long long cycles)
{
	for (long long start = clock64(); clock64() - start < cycles;)
		continue;
	cells[threadIdx.x] += 1;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	int rank, size;
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	float *cells, *edge;
	cudaMalloc(&cells, EDGE * sizeof(float));
	cudaMallocHost(&edge, EDGE * sizeof(float));
	cudaMemset(cells, 0, EDGE * sizeof(float));
	for (int step = 0; step < STEPS; step++) {
		relax<<<1, EDGE>>>(cells, rank == 1 ? 6000000 : 2000000);
		cudaMemcpy(edge, cells, EDGE * sizeof(float), cudaMemcpyDeviceToHost);
		MPI_Sendrecv_replace(edge, EDGE, MPI_FLOAT, (rank + 1) % size, 0,
				     (rank + size - 1) % size, 0, MPI_COMM_WORLD,
				     MPI_STATUS_IGNORE);
		cudaMemcpy(cells, edge, EDGE * sizeof(float), cudaMemcpyHostToDevice);
	}
	if (rank == 0)
		std::printf("%.0f\n", edge[0]);
	return MPI_Finalize();
}
