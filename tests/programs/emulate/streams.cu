/*
 * Bugs between launches, copies and the host. With `fixed`, the same scene is correct. A comment
 * names the scene on each line that a report must give.
 *
 *   streams NAME [fixed]
 */
#include <cstdio>
#include <cstring>
#include <dlfcn.h>

constexpr int WORDS = 4096, BYTES = WORDS * sizeof(int), THREADS = 256, BLOCKS = WORDS / THREADS;

namespace work
{
__global__ void fill(int *data, int value, int step = 1)
{
	int at = blockIdx.x * THREADS + threadIdx.x;
	at *= step;
	data[at] = value; /* bug: no_event no_edge no_wait nonblocking early_free freed_node */
}

template <typename T> __global__ void twice(T *to, const T *from)
{
	int at = blockIdx.x * THREADS + threadIdx.x;
	to[at] = 2 * from[at]; /* bug: no_event no_edge early_copy */
}
} // namespace work

__global__ void count(int *total)
{
	atomicAdd(total, 1); /* bug: no_wait_for_sum */
}

__global__ void publish(int *data, volatile int *flag)
{
	*data = 7;
	__threadfence_system();
	*flag = 1;
}

__global__ void follow_in_copy(char **pointer, long distance)
{
	(*pointer)[distance] = 1;
}

static bool fixed;
static int *a, *b, *pinned, *managed;
static cudaStream_t first, second;
static cudaEvent_t event;

#define IN(stream) <<<BLOCKS, THREADS, 0, stream>>>

static void no_event()
{
	work::fill IN(first)(a, 1);
	cudaEventRecord(event, first);
	if (fixed)
		cudaStreamWaitEvent(second, event);
	work::twice IN(second)(b, a);
}

static void early_copy()
{
	work::twice IN(first)(b, a);
	cudaMemcpyAsync(pinned, b, BYTES, cudaMemcpyDefault, /* bug: early_copy */
			fixed ? first : second);
}

static void nonblocking()
{
	cudaStream_t stream;
	cudaStreamCreateWithFlags(&stream, fixed ? 0 : cudaStreamNonBlocking);
	cudaMemset(a, 0, BYTES); /* bug: nonblocking */
	work::fill IN(stream)(a, 1);
}

static void no_wait()
{
	work::fill IN(first)(managed, 1);
	cudaStreamSynchronize(fixed ? first : second);
	printf("%d\n", managed[WORDS - 1]); /* bug: no_wait */
}

static void no_wait_for_sum()
{
	int *total;
	cudaMallocManaged(&total, sizeof(int));
	*total = 0;
	count IN(0)(total);
	if (fixed)
		cudaDeviceSynchronize();
	printf("%d\n", *total); /* bug: no_wait_for_sum */
	cudaFree(total);
}

static void reused_buffer()
{
	cudaMemcpyAsync(a, pinned, BYTES, cudaMemcpyDefault, first); /* bug: reused_buffer */
	cudaEventRecord(event, first);
	printf("%d\n", pinned[1]);
	if (fixed)
		cudaEventSynchronize(event);
	pinned[0] = 1; /* bug: reused_buffer */
}

static void early_output()
{
	FILE *file = tmpfile();
	cudaMemcpyAsync(pinned, a, BYTES, cudaMemcpyDefault, first); /* bug: early_output */
	if (fixed)
		cudaStreamSynchronize(first);
	if (!fwrite(pinned, BYTES, 1, file)) /* bug: early_output */
		exit(3);
	fclose(file);
}

/* In the fixed one, the file ends before the half that is being copied. */
static void early_input()
{
	FILE *file = tmpfile();
	fwrite(managed, fixed ? BYTES / 2 : BYTES, 1, file);
	rewind(file);
	int *half = pinned + WORDS / 2;
	cudaMemcpyAsync(a, half, BYTES / 2, cudaMemcpyDefault, first); /* bug: early_input */
	size_t words = fread(pinned, sizeof(int), WORDS, file);	       /* bug: early_input */
	if (words != (fixed ? WORDS / 2 : WORDS))
		exit(3);
	fclose(file);
}

static void no_room()
{
	int *own;
	for (size_t bytes = 1ull << 45; cudaMalloc(&own, bytes) != cudaSuccess;)
		bytes >>= 16;
	cudaFree(own);
}

static void early_free()
{
	int *own;
	cudaMallocAsync(&own, BYTES, first);
	work::fill IN(first)(own, 1);
	cudaFreeAsync(own, fixed ? first : second); /* bug: early_free */
}

template <typename Scene> static void capture_and_run(Scene scene)
{
	cudaGraph_t graph;
	cudaGraphExec_t ready;
	cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
	scene();
	cudaStreamEndCapture(first, &graph);
	cudaGraphInstantiate(&ready, graph, 0);
	cudaGraphLaunch(ready, first);
	cudaGraphLaunch(ready, second);
}

static void no_edge()
{
	capture_and_run([] {
		cudaEventRecord(event, first);
		cudaStreamWaitEvent(second, event);
		no_event();
		cudaEventRecord(event, second);
		cudaStreamWaitEvent(first, event);
	});
}

static void freed_node()
{
	int *own;
	capture_and_run([&] {
		cudaMallocAsync(&own, BYTES, first);
		work::fill IN(first)(own, 1);
		cudaFreeAsync(own, first);
	});
	work::fill IN(0)(fixed ? a : own, 1);
}

static void leaked_node()
{
	int *own;
	capture_and_run([&] {
		cudaMallocAsync(&own, BYTES, first); /* bug: leaked_node */
		if (fixed)
			cudaFreeAsync(own, first);
	});
}

static void refused_launch()
{
	work::twice<<<1, fixed ? 1 : 2048>>>(b, a); /* bug: refused_launch */
}

/* All of this is in order, though streams and the host work at once. */
static void harmless()
{
	work::fill<<<BLOCKS / 2, THREADS, 0, first>>>(a, 1, 2);
	work::fill<<<BLOCKS / 2, THREADS, 0, second>>>(a + 1, 2, 2);
	work::twice IN(0)(b, a);
	work::twice IN(first)(managed, b);
	work::twice IN(second)(managed, b);
	count IN(first)(a);
	count IN(second)(a);
	cudaMemcpyAsync(pinned, b, BYTES / 2 + 4, cudaMemcpyDefault, first);
	pinned[WORDS / 2 + 1] = 1;
	static volatile bool is_done;
	cudaLaunchHostFunc(
		first, [](void *) { is_done = true; }, nullptr);
	while (!is_done || cudaStreamQuery(second))
		continue;
	printf("%d %d\n", pinned[0], managed[1]);
	int *flag, *data;
	cudaMallocHost(&flag, sizeof(int));
	cudaMallocHost(&data, sizeof(int));
	*flag = 0;
	publish<<<1, 1, 0, first>>>(data, flag);
	while (!*(volatile int *)flag)
		continue;
	printf("%d\n", *data);
	cudaFreeHost(flag);
	cudaFreeHost(data);
	*(int **)managed = pinned;
	follow_in_copy<<<1, 1>>>((char **)managed, (char *)a - (char *)pinned);
	/* The first use of a call that the emulator wraps. */
	if (dlopen("/dev/null/none.so", RTLD_NOW) || fread(pinned, 1, 0, stdin) || !dlerror())
		exit(3);
}

int main(int argc, char **argv)
{
	fixed = argc > 2;
	cudaMalloc(&a, BYTES);
	cudaMalloc(&b, BYTES);
	cudaMallocHost(&pinned, BYTES);
	cudaMallocManaged(&managed, BYTES);
	cudaMemset(a, 0, BYTES);
	cudaMemset(b, 0, BYTES);
	cudaDeviceSynchronize();
	cudaStreamCreate(&first);
	cudaStreamCreate(&second);
	cudaEventCreate(&event);
#define SCENE(name)                                                                                \
	if (strcmp(argv[1], #name) == 0)                                                           \
	name()
	SCENE(no_event);
	SCENE(early_copy);
	SCENE(nonblocking);
	SCENE(no_wait);
	SCENE(no_wait_for_sum);
	SCENE(reused_buffer);
	SCENE(early_output);
	SCENE(early_input);
	SCENE(no_room);
	SCENE(early_free);
	SCENE(no_edge);
	SCENE(freed_node);
	SCENE(leaked_node);
	SCENE(refused_launch);
	SCENE(harmless);
	cudaFree(a);
	cudaFree(b);
	cudaFree(managed);
	return cudaFreeHost(pinned);
}
