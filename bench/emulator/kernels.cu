/* The workloads in CUDA. */
#include "workload.h"

__global__ void matmul(const float *a, const float *b, float *out, int side)
{
	__shared__ float left[TILE][TILE], right[TILE][TILE];
	int x = threadIdx.x, y = threadIdx.y;
	int column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
	float sum = 0;
	for (int start = 0; start < side; start += TILE) {
		left[y][x] = a[row * side + start + x];
		right[y][x] = b[(start + y) * side + column];
		__syncthreads();
		for (int k = 0; k < TILE; k++)
			sum += left[y][k] * right[k][x];
		__syncthreads();
	}
	out[row * side + column] = sum;
}

__global__ void convolution(const float *a, const float *b, float *out, int side)
{
	int column = blockIdx.x * TILE + threadIdx.x, row = blockIdx.y * TILE + threadIdx.y;
	float sum = 0;
	for (int y = 0; y < TAPS; y++)
		for (int x = 0; x < TAPS; x++)
			sum += a[min(max(row + y - RADIUS, 0), side - 1) * side +
				 min(max(column + x - RADIUS, 0), side - 1)] *
			       b[y * TAPS + x];
	out[row * side + column] = sum;
}

__global__ void reduction(const float *a, float *out)
{
	__shared__ float sums[GROUP];
	sums[threadIdx.x] = a[blockIdx.x * GROUP + threadIdx.x];
	__syncthreads();
	for (int half = GROUP / 2; half; half /= 2) {
		if (threadIdx.x < half)
			sums[threadIdx.x] += sums[threadIdx.x + half];
		__syncthreads();
	}
	if (threadIdx.x == 0)
		out[blockIdx.x] = sums[0];
}

int main(int argc, char **argv)
{
	struct job job = job_of(argc, argv);
	float *all;
	size_t count = job.bytes / sizeof(float);
	cudaMalloc(&all, 3 * job.bytes);
	cudaMemcpy(all, job.a, 3 * job.bytes, cudaMemcpyHostToDevice);
	dim3 grid(job.side / TILE, job.side / TILE), block(TILE, TILE);
	double start = seconds();
	if (job.workload == MATMUL)
		matmul<<<grid, block>>>(all, all + count, all + 2 * count, job.side);
	else if (job.workload == CONVOLUTION)
		convolution<<<grid, block>>>(all, all + count, all + 2 * count, job.side);
	else
		reduction<<<count / GROUP, GROUP>>>(all, all + 2 * count);
	if (cudaDeviceSynchronize() != cudaSuccess)
		return 1;
	double took_s = seconds() - start;
	cudaMemcpy(job.out, all + 2 * count, job.bytes, cudaMemcpyDeviceToHost);
	cudaFree(all);
	return job_finish(&job, took_s);
}
