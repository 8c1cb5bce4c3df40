/* Small CUDA programs whose work is known exactly. The first argument chooses one. */
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call)                                                                                \
	do {                                                                                       \
		cudaError_t status = (call);                                                       \
		if (status != cudaSuccess) {                                                       \
			fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));            \
			exit(99);                                                                  \
		}                                                                                  \
	} while (0)
#define SCENE extern "C" __attribute__((noinline)) void

constexpr size_t MIB = 1 << 20;

__device__ void wait_ns(long long duration_ns)
{
	long long start_ns, now_ns;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start_ns));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now_ns));
	while (now_ns - start_ns < duration_ns);
}

__global__ void spin(long long duration_ns)
{
	wait_ns(duration_ns);
}

__global__ void produce(int *data)
{
	__shared__ int fixed[256];
	extern __shared__ int sized[];
	fixed[threadIdx.x] = sized[threadIdx.x] = threadIdx.x;
	__syncthreads();
	wait_ns(1000000);
	data[threadIdx.x] = fixed[63 - threadIdx.x] + sized[threadIdx.x];
}

namespace stage
{
template <typename T> __global__ void consume(T *data)
{
	data[threadIdx.x] += 1;
}
} // namespace stage

__global__ void tick()
{
}

__global__ void count_down(cudaGraphConditionalHandle handle, int *left)
{
	cudaGraphSetConditional(handle, --*left > 0);
}

static void ticks(int count)
{
	for (int i = 0; i < count; i++)
		tick<<<1, 1>>>();
	CHECK(cudaDeviceSynchronize());
}

/* Two streams joined by an event, with every kind of memory. */
SCENE streams()
{
	nvtxRangePushA("before CUDA");
	int *device, *pinned, *pooled;
	std::vector<char> pageable(MIB);
	cudaStream_t first, second;
	cudaEvent_t produced;
	CHECK(cudaMalloc(&device, 4 * MIB));
	CHECK(cudaMallocHost(&pinned, 2 * MIB));
	CHECK(cudaStreamCreate(&first));
	CHECK(cudaStreamCreate(&second));
	CHECK(cudaEventCreate(&produced));
	CHECK(cudaMemcpy(device, pageable.data(), MIB, cudaMemcpyHostToDevice));
	CHECK(cudaMemcpy(device, pageable.data(), 0, cudaMemcpyHostToDevice));
	CHECK(cudaMemcpy(pinned, pageable.data(), 64, cudaMemcpyDefault));
	CHECK(cudaMemsetAsync(device, 0, 3 * MIB, first));
	produce<<<dim3(2, 3, 4), 64, 512, first>>>(device);
	CHECK(cudaEventRecord(produced, first));
	CHECK(cudaStreamWaitEvent(second, produced));
	stage::consume<<<1, 64, 0, second>>>(device);
	CHECK(cudaMemcpyAsync(pinned, device, 2 * MIB, cudaMemcpyDeviceToHost, second));
	CHECK(cudaEventSynchronize(produced));
	CHECK(cudaStreamSynchronize(second));
	CHECK(cudaMallocAsync(&pooled, MIB / 2, first));
	CHECK(cudaMemcpyAsync(pooled, device, MIB / 2, cudaMemcpyDeviceToDevice, first));
	CHECK(cudaFreeAsync(pooled, first));
	CHECK(cudaDeviceSynchronize());
	printf("%d\n", pinned[5]);
	CHECK(cudaFree(device));
	CHECK(cudaFreeHost(pinned));
	nvtxRangePop();
}

/* A captured graph of a fill, three kernels on two branches and a copy, launched ten times. */
SCENE graph()
{
	int *device, *pinned;
	cudaStream_t trunk, branch;
	cudaEvent_t forked, joined;
	cudaGraph_t captured;
	cudaGraphExec_t runnable;
	CHECK(cudaMalloc(&device, MIB));
	CHECK(cudaMallocHost(&pinned, MIB));
	CHECK(cudaStreamCreate(&trunk));
	CHECK(cudaStreamCreate(&branch));
	CHECK(cudaEventCreate(&forked));
	CHECK(cudaEventCreate(&joined));
	CHECK(cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal));
	CHECK(cudaMemsetAsync(device, 0, MIB, trunk));
	CHECK(cudaEventRecord(forked, trunk));
	CHECK(cudaStreamWaitEvent(branch, forked));
	spin<<<1, 1, 0, branch>>>(500000);
	CHECK(cudaEventRecord(joined, branch));
	produce<<<1, 64, 512, trunk>>>(device);
	CHECK(cudaStreamWaitEvent(trunk, joined));
	stage::consume<<<1, 64, 0, trunk>>>(device);
	CHECK(cudaMemcpyAsync(pinned, device, MIB, cudaMemcpyDeviceToHost, trunk));
	CHECK(cudaStreamEndCapture(trunk, &captured));
	CHECK(cudaGraphInstantiate(&runnable, captured));
	for (int i = 0; i < 10; i++)
		CHECK(cudaGraphLaunch(runnable, trunk));
	CHECK(cudaStreamSynchronize(trunk));
	tick<<<1, 1, 0, branch>>>();
	CHECK(cudaStreamSynchronize(branch));
	printf("%d\n", pinned[5]);
}

/* A graph of one tick, then a loop that runs count_down five times. */
SCENE conditional()
{
	int *left, rounds = 5;
	cudaGraph_t outer;
	cudaGraphExec_t runnable;
	cudaGraphConditionalHandle handle;
	cudaGraphNode_t before, loop, body;
	CHECK(cudaMalloc(&left, sizeof(int)));
	CHECK(cudaMemcpy(left, &rounds, sizeof(int), cudaMemcpyHostToDevice));
	CHECK(cudaGraphCreate(&outer, 0));
	CHECK(cudaGraphConditionalHandleCreate(&handle, outer, 1, cudaGraphCondAssignDefault));
	cudaKernelNodeParams kernel = { (void *)tick, dim3(1), dim3(1), 0, nullptr, nullptr };
	CHECK(cudaGraphAddKernelNode(&before, outer, nullptr, 0, &kernel));
	cudaGraphNodeParams node = { cudaGraphNodeTypeConditional };
	node.conditional.handle = handle;
	node.conditional.type = cudaGraphCondTypeWhile;
	node.conditional.size = 1;
#if CUDART_VERSION >= 13000
	CHECK(cudaGraphAddNode(&loop, outer, &before, nullptr, 1, &node));
#else
	CHECK(cudaGraphAddNode(&loop, outer, &before, 1, &node));
#endif
	void *arguments[] = { &handle, &left };
	kernel.func = (void *)count_down;
	kernel.kernelParams = arguments;
	CHECK(cudaGraphAddKernelNode(&body, node.conditional.phGraph_out[0], nullptr, 0, &kernel));
	CHECK(cudaGraphInstantiate(&runnable, outer));
	CHECK(cudaGraphLaunch(runnable, 0));
	CHECK(cudaMemcpy(&rounds, left, sizeof(int), cudaMemcpyDeviceToHost));
	printf("%d\n", rounds);
}

/* Two MiB go to the GPU on demand, and come back when they are asked for. */
SCENE managed()
{
	int *data;
	CHECK(cudaMallocManaged(&data, 2 * MIB));
	memset(data, 0, 2 * MIB);
	for (size_t offset = 0; offset < 2 * MIB; offset += 64 * 1024)
		stage::consume<<<1, 64>>>(data + offset / sizeof(int));
	CHECK(cudaDeviceSynchronize());
	int sum = 0;
	for (size_t i = 0; i < 2 * MIB / sizeof(int); i++)
		sum += data[i];
	printf("%d\n", sum);
	CHECK(cudaFree(data));
}

/* Prints what CUDA's events say that twenty kernels took together, in nanoseconds. */
SCENE timed()
{
	cudaEvent_t start, end;
	CHECK(cudaEventCreate(&start));
	CHECK(cudaEventCreate(&end));
	ticks(1);
	spin<<<1, 1>>>(2000000);
	CHECK(cudaEventRecord(start));
	for (int i = 0; i < 20; i++)
		spin<<<2, 1>>>(1000000 + 100000 * i);
	CHECK(cudaEventRecord(end));
	CHECK(cudaEventSynchronize(end));
	float total_ms;
	CHECK(cudaEventElapsedTime(&total_ms, start, end));
	printf("%.0f\n", total_ms * 1e6);
}

SCENE threads()
{
	std::vector<std::thread> all;
	for (int i = 0; i < 4; i++) {
		all.emplace_back([] {
			for (int j = 0; j < 5000; j++)
				tick<<<1, 1, 0, cudaStreamPerThread>>>();
			CHECK(cudaStreamSynchronize(cudaStreamPerThread));
		});
	}
	for (std::thread &thread : all)
		thread.join();
}

static void reap()
{
	for (int status; wait(&status) > 0;) {
		if (status)
			exit(98);
	}
}

/* Four forked workers launch 100, 200, 300 and 400 kernels, and end as Python's workers do. */
SCENE workers()
{
	for (int worker = 1; worker <= 4; worker++) {
		if (fork())
			continue;
		for (int i = 0; i < 100 * worker; i++)
			spin<<<1, 1>>>(100000);
		CHECK(cudaDeviceSynchronize());
		_exit(0);
	}
	reap();
}

/* Forks while kernels are queued; the children use no CUDA. */
SCENE forks()
{
	for (int i = 0; i < 10; i++) {
		ticks(10);
		spin<<<1, 1>>>(1000000);
		if (!fork())
			i % 2 ? _exit(0) : exit(0);
		reap();
	}
	ticks(10);
}

SCENE idle()
{
	for (int i = 0; i < 3; i++) {
		ticks(100);
		sleep(i < 2 ? 3 : 0);
	}
}

SCENE reset()
{
	ticks(100);
	CHECK(cudaDeviceReset());
	ticks(100);
}

/* Runs 100 kernels, and then ends in the way that is named. */
SCENE end_by(const char *way)
{
	ticks(100);
	if (!strcmp(way, "_exit"))
		_exit(7);
	if (!strcmp(way, "kill"))
		raise(SIGKILL);
	if (!strcmp(way, "crash"))
		raise(SIGSEGV);
	if (!strcmp(way, "exec"))
		execl("/proc/self/exe", "scenes", "end_by", "_exit", nullptr);
	spin<<<1, 1>>>(1000000000);
	if (!strcmp(way, "kill_busy"))
		raise(SIGKILL);
	_exit(0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)();
	} scenes[] = {
		{ "streams", streams }, { "graph", graph }, { "conditional", conditional },
		{ "managed", managed }, { "timed", timed }, { "threads", threads },
		{ "workers", workers }, { "forks", forks }, { "idle", idle },
		{ "reset", reset },
	};
	if (argc == 3 && !strcmp(argv[1], "end_by"))
		end_by(argv[2]);
	for (const auto &scene : scenes) {
		if (argc == 2 && !strcmp(argv[1], scene.name)) {
			scene.run();
			return 0;
		}
	}
	fprintf(stderr, "usage: scenes NAME | scenes end_by WAY\n");
	return 2;
}
