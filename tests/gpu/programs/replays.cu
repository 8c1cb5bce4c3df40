/* Kernels that a careless replay would harm. What it prints must be the same under any mode. */
#include <cstdio>
#include <cstdlib>
#include <thread>

#define CHECK(call)                                                                                \
	do {                                                                                       \
		if (cudaError_t status = (call)) {                                                 \
			printf("line %d: %s\n", __LINE__, cudaGetErrorString(status));             \
			exit(1);                                                                   \
		}                                                                                  \
	} while (0)

__device__ int variable;

__global__ void count_everywhere(int *device, int *pinned, int *managed, int *pooled)
{
	for (int *count : { device, pinned, managed, pooled, &variable })
		atomicAdd(count, 1);
}

__global__ void speak()
{
	printf("said once\n");
}

/* Like NCCL's kernels, it ends only when someone else has done their part. */
__global__ void ncclDevKernel_wait(volatile int *flag)
{
	while (!*flag)
		continue;
}

__global__ void wait_for_host(volatile int *flag)
{
	while (*flag < 2)
		continue;
}

__global__ void count_in_graph(int *count)
{
	atomicAdd(count, 1);
}

template <int THREAD> __global__ void count_in_thread(int *count)
{
	atomicAdd(count, 1);
}

template <int THREAD> static void run_thread(int *count)
{
	for (int i = 0; i < 200; i++)
		count_in_thread<THREAD><<<1, 32, 0, cudaStreamPerThread>>>(count);
	CHECK(cudaStreamSynchronize(cudaStreamPerThread));
}

static int fetch(const int *address)
{
	int value;
	CHECK(cudaMemcpy(&value, address, sizeof(value), cudaMemcpyDefault));
	return value;
}

int main()
{
	int *device, *pinned, *managed, *pooled, *global;
	CHECK(cudaMalloc(&device, 3 * sizeof(int)));
	CHECK(cudaMemset(device, 0, 3 * sizeof(int)));
	CHECK(cudaMallocHost(&pinned, 2 * sizeof(int)));
	CHECK(cudaMallocManaged(&managed, sizeof(int)));
	CHECK(cudaMallocAsync(&pooled, sizeof(int), 0));
	CHECK(cudaMemset(pooled, 0, sizeof(int)));
	pinned[0] = pinned[1] = *managed = 0;
	for (int i = 0; i < 3; i++)
		count_everywhere<<<2, 32>>>(device, pinned, managed, pooled);
	CHECK(cudaGetSymbolAddress((void **)&global, variable));
	printf("%d %d %d %d %d\n", fetch(device), fetch(pinned), fetch(managed), fetch(pooled),
	       fetch(global));

	speak<<<1, 1>>>();
	ncclDevKernel_wait<<<1, 1>>>(pinned + 1);
	((volatile int *)pinned)[1] = 1;
	CHECK(cudaDeviceSynchronize());
	wait_for_host<<<1, 1>>>(pinned + 1);
	((volatile int *)pinned)[1] = 2;
	CHECK(cudaDeviceSynchronize());

	cudaStream_t stream;
	cudaGraph_t graph;
	cudaGraphExec_t ready;
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	count_in_graph<<<1, 32, 0, stream>>>(device + 1);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&ready, graph));
	CHECK(cudaGraphLaunch(ready, stream));
	CHECK(cudaStreamSynchronize(stream));

	std::thread first(run_thread<1>, device + 2), second(run_thread<2>, device + 2);
	first.join();
	second.join();
	printf("%d %d\n", fetch(device + 1), fetch(device + 2));

	/* A second context must work too. */
	CHECK(cudaDeviceReset());
	CHECK(cudaMalloc(&device, sizeof(int)));
	CHECK(cudaMemset(device, 0, sizeof(int)));
	count_in_thread<3><<<1, 32>>>(device);
	printf("%d\n", fetch(device));
}
