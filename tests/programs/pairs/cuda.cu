/*
 * CUDA, before and after a fix; see work.h. Each scene is in the NVTX range "scene", and prints its
 * seconds: creating the context takes longer than most of them, and varies more.
 */
#include <chrono>
#include <vector>

#include <nvtx3/nvToolsExt.h>

#include "work.h"

constexpr size_t BYTES = 64 << 20, FLOATS = BYTES / sizeof(float);
constexpr int FULL = 1024, THREADS = 256;

static float *device, *other, *pinned, *pageable;
static cudaStream_t streams[2];

/* Takes about `amount` milliseconds on an H100, in a grid of up to FULL blocks. */
__global__ void iterate(float *values, float amount)
{
	float value = threadIdx.x;
	for (int left = amount * (gridDim.x == FULL ? 100000 : 400000); left; left--)
		value = value * value - 1;
	values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void by_columns(const float *in, float *out)
{
	int index = blockIdx.x * blockDim.x + threadIdx.x;
	out[index] = 2 * in[index % 4096 * 4096 + index / 4096];
}

__global__ void by_rows(const float *in, float *out)
{
	int index = blockIdx.x * blockDim.x + threadIdx.x;
	out[index] = 2 * in[index];
}

static void idle()
{
	for (int i = 0; i < 20; i++) {
		checksum(20);
		iterate<<<FULL, THREADS>>>(device, 4);
		cudaMemcpy(pinned, device, 1 << 20, cudaMemcpyDeviceToHost);
	}
}

static void waiting()
{
	for (int i = 0; i < 50; i++) {
		render(4);
		iterate<<<FULL, THREADS>>>(device, 6);
		if (!is_fixed)
			cudaDeviceSynchronize();
	}
}

static void stride()
{
	for (int i = 0; i < 900; i++)
		(is_fixed ? by_rows : by_columns)<<<FLOATS / THREADS, THREADS>>>(device, other);
	render(75);
}

static void unpinned()
{
	for (int i = 0; i < 60; i++) {
		cudaMemcpy(device, is_fixed ? pinned : pageable, BYTES, cudaMemcpyHostToDevice);
		iterate<<<FULL, THREADS>>>(device, 0.5f);
	}
}

static void allocations()
{
	for (int i = 0; i < 300; i++) {
		float *scratch = other;
		if (!is_fixed)
			cudaMalloc(&scratch, 4 * BYTES);
		iterate<<<FULL, THREADS>>>(scratch, 0.5f);
		if (!is_fixed)
			cudaFree(scratch);
	}
}

static void launch_steps()
{
	for (int i = 0; i < 200; i++)
		iterate<<<1, 32, 0, streams[0]>>>(device, 0);
}

static void launches()
{
	cudaGraph_t graph;
	cudaGraphExec_t steps;
	if (is_fixed) {
		cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
		launch_steps();
		cudaStreamEndCapture(streams[0], &graph);
		cudaGraphInstantiate(&steps, graph);
	}
	for (int i = 0; i < 100; i++)
		is_fixed ? (void)cudaGraphLaunch(steps, streams[0]) : launch_steps();
}

static void rows()
{
	for (int i = 0; i < 10; i++) {
		for (int row = 0; row < (is_fixed ? 1 : 1000); row++)
			cudaMemcpy(device + 2048 * row, pinned + 2048 * row,
				   is_fixed ? 8192000 : 8192, cudaMemcpyHostToDevice);
		iterate<<<FULL, THREADS>>>(device, 2);
	}
}

static void turns()
{
	for (int i = 0; i < 100; i++) {
		float *piece = i % 2 ? other : device;
		cudaStream_t stream = streams[is_fixed ? i % 2 : 0];
		cudaMemcpyAsync(piece, pinned, BYTES, cudaMemcpyHostToDevice, stream);
		iterate<<<FULL, THREADS, 0, stream>>>(piece, 1.5f);
	}
}

static void shared_stream()
{
	for (int i = 0; i < 50; i++) {
		iterate<<<8, THREADS, 0, streams[0]>>>(device, 2);
		iterate<<<8, THREADS, 0, is_fixed ? streams[1] : 0>>>(other, 2);
	}
}

static void healthy()
{
	for (int i = 0; i < 50; i++)
		iterate<<<FULL, THREADS>>>(device, 4);
}

int main(int argc, char **argv)
{
	const std::pair<const char *, void (*)()> scenes[] = {
		{ "idle", idle },
		{ "waiting", waiting },
		{ "stride", stride },
		{ "unpinned", unpinned },
		{ "allocations", allocations },
		{ "launches", launches },
		{ "rows", rows },
		{ "turns", turns },
		{ "shared_stream", shared_stream },
		{ "healthy", healthy },
	};
	const char *name = start(argc, argv);
	std::vector<float> buffer(FLOATS, 1);
	pageable = buffer.data();
	cudaMalloc(&device, BYTES);
	cudaMalloc(&other, BYTES);
	cudaMallocHost(&pinned, BYTES);
	for (cudaStream_t &stream : streams)
		cudaStreamCreate(&stream);
	cudaMemcpy(device, pinned, BYTES, cudaMemcpyHostToDevice);
	(is_fixed ? by_rows : by_columns)<<<1, 1>>>(device, other);
	iterate<<<FULL, THREADS>>>(device, 30);
	cudaDeviceSynchronize();

	auto began = std::chrono::steady_clock::now();
	nvtxRangePush("scene");
	for (auto scene : scenes)
		if (strcmp(name, scene.first) == 0)
			scene.second();
	cudaError_t status = cudaDeviceSynchronize();
	nvtxRangePop();
	printf("%.6f\n",
	       std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
	return status || cudaGetLastError();
}
