/* Keeps the GPU busy with three kinds of kernel, and prints the microseconds that each took. */
#include <cstdio>

constexpr int WORDS = 1 << 26, THREADS = 256, LAUNCHES = 200;

__global__ void copy(const float4 *in, float4 *out)
{
	for (int i = blockIdx.x * THREADS + threadIdx.x; i < WORDS / 4; i += gridDim.x * THREADS)
		out[i] = in[i];
}

__global__ void compute(float *values)
{
	float value = values[blockIdx.x * THREADS + threadIdx.x];
	for (int round = 0; round < 4096; round++)
		value = value * 0.999f + 0.5f;
	values[blockIdx.x * THREADS + threadIdx.x] = value;
}

/* Tracing adds a few instructions to each block, so this is its worst case. */
__global__ void short_blocks(float *values)
{
	values[blockIdx.x * THREADS + threadIdx.x] += 1;
}

template <class Launch> static float time_us(Launch launch)
{
	cudaEvent_t start, end;
	cudaEventCreate(&start);
	cudaEventCreate(&end);
	for (int i = -LAUNCHES / 10; i < LAUNCHES; i++) {
		if (i == 0)
			cudaEventRecord(start);
		launch();
	}
	cudaEventRecord(end);
	cudaEventSynchronize(end);
	float ms = 0;
	cudaEventElapsedTime(&ms, start, end);
	return ms * 1000 / LAUNCHES;
}

int main()
{
	float *in, *out;
	cudaMalloc(&in, WORDS * sizeof(float));
	cudaMalloc(&out, WORDS * sizeof(float));
	cudaMemset(in, 0, WORDS * sizeof(float));
	float copy_us = time_us([=] { copy<<<4096, THREADS>>>((float4 *)in, (float4 *)out); });
	float compute_us = time_us([=] { compute<<<8192, THREADS>>>(out); });
	float short_us = time_us([=] { short_blocks<<<WORDS / THREADS, THREADS>>>(out); });
	if (cudaError_t status = cudaGetLastError()) {
		fprintf(stderr, "busy: %s\n", cudaGetErrorString(status));
		return 1;
	}
	printf("%.2f %.2f %.2f\n", copy_us, compute_us, short_us);
}
