/*
 * Prints what the CUDA runtime and some kernels do. tests/fixtures/emulate/h100-scenes.txt is its
 * output on an H100, which the emulator must repeat.
 *
 *   scenes SCENE
 */
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cstring>
#include <vector>

namespace cg = cooperative_groups;

#define SHOW(...) printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

template <class T> static T *managed(size_t count = 1)
{
	T *items = nullptr;
	cudaMallocManaged(&items, count * sizeof(T));
	memset(items, 0, count * sizeof(T));
	return items;
}

static long long sum_of(const int *items, int count)
{
	std::vector<int> copy(count);
	cudaMemcpy(copy.data(), items, count * sizeof(int), cudaMemcpyDefault);
	long long sum = 0;
	for (int i = 0; i < count; i++)
		sum += (long long)copy[i] * (i + 1);
	return sum;
}

__global__ void add(int *items, int amount)
{
	items[blockIdx.x * blockDim.x + threadIdx.x] += amount + threadIdx.x;
}

__global__ void __launch_bounds__(64) bounded(int *items)
{
	extern __shared__ int room[];
	room[threadIdx.x] = 1;
	items[0] = room[0];
}

__device__ int table[4] = { 1, 2, 3, 4 };
__device__ int *second = &table[1];
__constant__ float factors[2] = { 1.5f, 2 };
__managed__ int shared_with_host = 5;

__global__ void use_variables(int index)
{
	shared_with_host += *second * factors[index];
	table[3] = 40;
}

static void memory()
{
	int *device, *pinned, *none, host[256] = { 1, 2, 3 };
	size_t pitch, size;
	SHOW(cudaMalloc(&device, sizeof(host)));
	VALUE((size_t)device % 256);
	SHOW(cudaMalloc(&none, 0));
	VALUE(none);
	SHOW(cudaMalloc(&none, (size_t)1 << 46));
	SHOW(cudaPeekAtLastError());
	SHOW(cudaGetLastError());
	SHOW(cudaGetLastError());
	SHOW(cudaMemcpy(device, host, sizeof(host), cudaMemcpyHostToDevice));
	SHOW(cudaMemcpy(device + 1, host, sizeof(host), cudaMemcpyHostToDevice));
	SHOW(cudaMemcpy(host, device, sizeof(host), cudaMemcpyHostToDevice));
	SHOW(cudaMemcpy(device, host, sizeof(host), cudaMemcpyDeviceToHost));
	SHOW(cudaMemcpy(device, host, 4, (cudaMemcpyKind)9));
	SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
	SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
	SHOW(cudaMemset(device + 8, 1, 8));
	SHOW(cudaMemset(device, 0, sizeof(host) + 1));
	SHOW(cudaMemset(host, 0, 4));
	VALUE(sum_of(device, 256));
	SHOW(cudaHostAlloc(&pinned, 128, cudaHostAllocMapped));
	memset(pinned, 0, 128);
	add<<<1, 32>>>(pinned, 7);
	SHOW(cudaDeviceSynchronize());
	VALUE(pinned[31]);
	cudaPointerAttributes attributes;
	for (void *pointer :
	     { (void *)(device + 3), (void *)pinned, (void *)host, (void *)managed<int>() }) {
		SHOW(cudaPointerGetAttributes(&attributes, pointer));
		VALUE(attributes.type);
		VALUE(attributes.hostPointer == pointer);
		VALUE(attributes.devicePointer == pointer);
	}
	SHOW(cudaHostGetDevicePointer(&none, host, 0));
	SHOW(cudaHostRegister(host, sizeof(host), cudaHostRegisterMapped));
	SHOW(cudaHostRegister(host, sizeof(host), 0));
	SHOW(cudaHostGetDevicePointer(&none, host, 0));
	add<<<1, 32>>>(none, 1);
	SHOW(cudaHostUnregister(host));
	SHOW(cudaHostUnregister(host));
	SHOW(cudaFree(pinned));
	SHOW(cudaFreeHost(device));
	SHOW(cudaFreeHost(pinned));
	SHOW(cudaFree(device + 1));
	SHOW(cudaFree(device));
	SHOW(cudaFree(device));
	SHOW(cudaFree(nullptr));
	SHOW(cudaMallocPitch(&device, &pitch, 40, 6));
	VALUE(pitch);
	SHOW(cudaMemset2D(device, pitch, 0, pitch, 6));
	SHOW(cudaMemcpy2D(device, pitch, host, 40, 40, 6, cudaMemcpyHostToDevice));
	SHOW(cudaMemcpy2D(device, pitch, host, 20, 40, 6, cudaMemcpyHostToDevice));
	VALUE(sum_of(device, pitch * 6 / sizeof(int)));
	float factor = 10;
	SHOW(cudaMemcpyToSymbol(factors, &factor, 4, 4));
	SHOW(cudaMemcpyToSymbol(factors, &factor, 4, 8));
	SHOW(cudaMemcpyToSymbol(host, &factor, 4));
	SHOW(cudaGetSymbolSize(&size, table));
	VALUE(size);
	use_variables<<<1, 1>>>(1);
	SHOW(cudaMemcpyFromSymbol(host, table, sizeof(table)));
	VALUE(host[3]);
	VALUE(shared_with_host);
}

static void launches()
{
	int *items = managed<int>(2048), count;
	auto last = cudaGetLastError;
	SHOW((add<<<0, 32>>>(items, 1), last()));
	SHOW((add<<<1, 2048>>>(items, 1), last()));
	SHOW((add<<<1, dim3(1, 1, 65)>>>(items, 1), last()));
	SHOW((add<<<dim3(1, 65536), 1>>>(items, 1), last()));
	SHOW((bounded<<<1, 128, 512>>>(items), last()));
	SHOW((bounded<<<1, 32, 50000>>>(items), last()));
	SHOW(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 300000));
	SHOW(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
	SHOW((bounded<<<1, 32, 50000>>>(items), last()));
	SHOW(cudaLaunchKernel((void *)launches, 1, 1, nullptr));
	SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, add, 96, 0));
	VALUE(count);
	SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, bounded, 64, 50000));
	VALUE(count);
	SHOW(cudaSetDevice(7));
	cudaDeviceProp device;
	SHOW(cudaGetDeviceProperties(&device, 0));
	VALUE(device.major * 10 + device.minor);
	VALUE(device.multiProcessorCount * device.maxThreadsPerMultiProcessor);
	VALUE(device.sharedMemPerBlock + device.sharedMemPerBlockOptin + device.regsPerBlock);
	VALUE(device.maxGridSize[1] + device.maxThreadsDim[2] + device.cooperativeLaunch);
	puts(cudaGetErrorString(cudaErrorInvalidConfiguration));
}

static void note(void *text)
{
	puts((const char *)text);
}

static void streams()
{
	int *items, host[64] = { 0 };
	float milliseconds = -1;
	cudaStream_t first, other;
	cudaEvent_t start, end, untimed;
	cudaStreamCreate(&first);
	cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
	cudaEventCreate(&start);
	cudaEventCreate(&end);
	cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
	SHOW(cudaEventElapsedTime(&milliseconds, start, end));
	SHOW(cudaMallocAsync(&items, sizeof(host), first));
	cudaEventRecord(start, first);
	cudaMemsetAsync(items, 0, sizeof(host), first);
	cudaEventRecord(untimed, first);
	cudaStreamWaitEvent(other, untimed);
	add<<<2, 32, 0, other>>>(items, 3);
	cudaLaunchHostFunc(other, note, (void *)"on the host");
	cudaEventRecord(end, other);
	SHOW(cudaEventSynchronize(end));
	SHOW(cudaStreamQuery(other));
	SHOW(cudaEventElapsedTime(&milliseconds, start, end));
	VALUE(milliseconds > 0);
	SHOW(cudaEventElapsedTime(&milliseconds, untimed, end));

	cudaGraph_t graph;
	cudaGraphExec_t ready;
	size_t nodes;
	SHOW(cudaStreamEndCapture(first, &graph));
	SHOW(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
	SHOW(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
	add<<<2, 32, 0, first>>>(items, 10);
	cudaEventRecord(untimed, first);
	cudaStreamWaitEvent(other, untimed);
	add<<<1, 32, 0, other>>>(items, 100);
	cudaEventRecord(untimed, other);
	cudaStreamWaitEvent(first, untimed);
	cudaMemsetAsync(items, 0, 8, first);
	SHOW(cudaStreamEndCapture(first, &graph));
	SHOW(cudaGraphGetNodes(graph, nullptr, &nodes));
	VALUE(nodes);
	VALUE(sum_of(items, 64));
	SHOW(cudaGraphInstantiate(&ready, graph, 0));
	SHOW(cudaGraphDestroy(graph));
	for (int round = 0; round < 3; round++)
		cudaGraphLaunch(ready, first);
	SHOW(cudaStreamSynchronize(first));
	VALUE(sum_of(items, 64));
	SHOW(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
	SHOW(cudaStreamSynchronize(first));
	SHOW(cudaStreamEndCapture(first, &graph));
	SHOW(cudaFreeAsync(items, first));
}

__global__ void lock_in_warp(int *lock, int *total)
{
	while (atomicCAS(lock, 0, 1))
		continue;
	__threadfence();
	*(volatile int *)total += threadIdx.x;
	__threadfence();
	atomicExch(lock, 0);
}

__device__ __noinline__ int fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

struct shape {
	__device__ virtual int area(int side)
	{
		return side;
	}
};

struct square : shape {
	__device__ int area(int side) override
	{
		return side * side;
	}
};

__global__ void calls(int *out)
{
	shape *chosen = threadIdx.x % 3 ? new shape : new square;
	out[threadIdx.x] = chosen->area(fibonacci(threadIdx.x % 11));
	free(chosen);
}

__global__ void rejoin(int *out)
{
	int value = threadIdx.x;
	for (int round = 0; round < threadIdx.x % 5; round++)
		value = value % 2 ? 3 * value + 1 : value / 2;
	if (threadIdx.x % 2)
		value += __shfl_xor_sync(~0u, value, 1);
	else
		value -= __shfl_xor_sync(~0u, 2 * value, 1);
	auto tile = cg::tiled_partition<8>(cg::this_thread_block());
	out[threadIdx.x] = value + tile.shfl(value, 3) + __syncthreads_count(value > 9);
}

__global__ void across_grid(int *out, int *steps)
{
	cg::grid_group grid = cg::this_grid();
	int rank = grid.thread_rank(), size = grid.size();
	for (int round = 0; round < 3; round++) {
		steps[rank] = out[rank] + rank;
		grid.sync();
		out[rank] = steps[(rank + 70) % size];
		grid.sync();
	}
}

__global__ void prints(const char *text)
{
	printf("%5d|%-4u|%llx|%c|%s|%8.3f|%e|%%|%hd\n", -3, threadIdx.x, 1ull << 40, 'x',
	       text ? text : "none", 2.5f, 1e-9, (short)-2);
}

static void kernels()
{
	int *out = managed<int>(1024), *words = managed<int>(1024);
	lock_in_warp<<<3, 64>>>(words, out);
	VALUE(sum_of(out, 1));
	calls<<<1, 40>>>(out);
	VALUE(sum_of(out, 40));
	rejoin<<<1, 64>>>(out);
	VALUE(sum_of(out, 64));
	void *arguments[] = { &out, &words };
	SHOW(cudaLaunchCooperativeKernel((void *)across_grid, 1 << 20, 64, arguments));
	SHOW(cudaLaunchCooperativeKernel((void *)across_grid, 16, 64, arguments));
	VALUE(sum_of(out, 1024));
	prints<<<1, 2>>>(nullptr);
	puts("launched");
	SHOW(cudaDeviceSynchronize());
}

__global__ void fetch(cudaTextureObject_t texture, float scale, float *out)
{
	out[threadIdx.x] = tex2D<float>(texture, (threadIdx.x * 0.375f - 2) * scale,
					(threadIdx.x % 7 * 0.75f - 1) * scale);
}

__global__ void paint(cudaSurfaceObject_t surface)
{
	surf2Dwrite(threadIdx.x * 16.0f + threadIdx.y * threadIdx.y * 64, surface, threadIdx.x * 4,
		    threadIdx.y);
}

static void textures()
{
	cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
	cudaResourceDesc resource = {};
	resource.resType = cudaResourceTypeArray;
	SHOW(cudaMallocArray(&resource.res.array.array, &format, 4, 4, cudaArraySurfaceLoadStore));
	cudaSurfaceObject_t surface;
	SHOW(cudaCreateSurfaceObject(&surface, &resource));
	paint<<<1, dim3(4, 4)>>>(surface);
	float *out = managed<float>(32);
	for (int mode = 0; mode < 16; mode++) {
		cudaTextureDesc description = {};
		description.addressMode[0] = description.addressMode[1] =
			(cudaTextureAddressMode)(mode % 4);
		description.filterMode = (cudaTextureFilterMode)(mode / 4 % 2);
		description.normalizedCoords = mode / 8;
		cudaTextureObject_t texture;
		cudaCreateTextureObject(&texture, &resource, &description, nullptr);
		fetch<<<1, 24>>>(texture, mode / 8 ? 0.25f : 1, out);
		cudaDeviceSynchronize();
		for (int i = 0; i < 24; i++)
			printf("%g%c", out[i], i < 23 ? ' ' : '\n');
		cudaDestroyTextureObject(texture);
	}
}

__global__ void fail(int how, int *pointer)
{
	if (how == 2)
		__trap();
	assert(how != 3);
	*(int *)((char *)pointer + (how == 1)) = 1; /* fault: wild */
}

template <int HOW> static void fault()
{
	int *items;
	cudaMalloc(&items, 64);
	fail<<<1, 1>>>(HOW, HOW ? items : (int *)0x87654320);
	SHOW(cudaDeviceSynchronize());
	SHOW(cudaGetLastError());
	SHOW(cudaMalloc(&items, 64));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)();
	} scenes[] = { { "memory", memory },	   { "launches", launches },
		       { "streams", streams },	   { "kernels", kernels },
		       { "textures", textures },   { "wild", fault<0> },
		       { "misaligned", fault<1> }, { "trap", fault<2> },
		       { "assertion", fault<3> } };
	for (auto &scene : scenes) {
		if (argc == 2 && strcmp(argv[1], scene.name) == 0) {
			scene.run();
			return 0;
		}
	}
	return 2;
}
