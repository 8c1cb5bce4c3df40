/* Captures graphs, and makes calls that CUDA refuses. It is built with a stream for each thread. */
#include <cstdio>
#include <cstring>
#include <initializer_list>

#define SHOW(call) printf("%s\n", cudaGetErrorName(call))

__global__ void count(int *total)
{
	++*total;
}

__global__ void keep_most(int *most, bool resets)
{
	int seen = *most, guess;
	do {
		guess = seen;
		seen = atomicCAS(most, guess, max(guess, (int)threadIdx.x));
	} while (seen != guess);
	if (resets && !threadIdx.x)
		*most = -1;
}

/* Each is 0 unless a product is fused. All of `x` are equal, and `square` is rounded. */
__global__ void fuse(float *out, float4 x, float4 y, float square)
{
	out[0] = x.x * x.x - square;
	out[1] = square - x.y * x.y;
	out[2] = x.z * x.z - x.w * x.w;
	out[3] = (out[6] = y.x * y.x) - square;
	out[4] = (out[7] = y.y * y.y) - y.z * y.z;
	out[5] = __fmul_rn(y.w, y.w) - square;
	/* In halves, the square of 1 + 2^-6 loses 2^-12. */
	unsigned short rest, half = 0x3c10 + threadIdx.x, rounded = 0x3c20 + threadIdx.x;
	asm("{ .reg .b16 t; mul.f16 t, %1, %1; sub.f16 %0, t, %2; }"
	    : "=h"(rest)
	    : "h"(half), "h"(rounded));
	asm("cvt.f32.f16 %0, %1;" : "=f"(out[8]) : "h"(rest));
}

static int show_fusions()
{
	float *out, x = 1 + 0x1p-12f;
	cudaMallocManaged(&out, 9 * sizeof(float));
	fuse<<<1, 1>>>(out, { x, x, x, x }, { x, x, x, x }, 1 + 0x1p-11f);
	cudaDeviceSynchronize();
	for (int i : { 0, 1, 2, 3, 4, 5, 8 })
		printf("%a\n", out[i]);
	return cudaFree(out);
}

/* Three nodes, of which the last follows the one at `position`. */
static cudaGraph_t fork_at(int position)
{
	cudaGraph_t graph;
	cudaGraphNode_t nodes[3];
	cudaGraphCreate(&graph, 0);
	for (int i = 0; i < 3; i++)
		cudaGraphAddEmptyNode(&nodes[i], graph, i == 2 ? &nodes[position] : nullptr,
				      i == 2);
	return graph;
}

static int update()
{
	cudaGraphExec_t ready;
	cudaGraphExecUpdateResultInfo info;
	cudaGraphInstantiate(&ready, fork_at(0), 0);
	for (int position = 0; position < 2; position++)
		SHOW(cudaGraphExecUpdate(ready, fork_at(position), &info));
	return 0;
}

int main(int argc, char **argv)
{
	int *total, result = 0;
	cudaStream_t stream = nullptr;
	cudaGraph_t graph;
	cudaGraphExec_t ready;
	auto is = [&](const char *name) { return argc > 1 && strcmp(argv[1], name) == 0; };
	if (is("update"))
		return update();
	if (is("fuse"))
		return show_fusions();
	cudaMalloc(&total, sizeof(int));
	cudaMemset(total, 0, sizeof(int));
	if (is("launch"))
		count<<<1, 2048>>>(total); /* fails: launch */
	if (is("copy"))
		cudaMemcpy(&result, total, sizeof(int), cudaMemcpyHostToDevice); /* fails: copy */
	if (is("swap") || is("swap_and_store"))
		keep_most<<<2, 64>>>(total, is("swap_and_store"));
	if (is("per_thread"))
		stream = cudaStreamPerThread;
	if (is("legacy") || is("wait") || is("apart"))
		cudaStreamCreateWithFlags(&stream, is("apart") ? cudaStreamNonBlocking : 0);

	cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
	count<<<1, 1, 0, is("per_thread") ? nullptr : stream>>>(total);
	if (is("legacy") || is("apart")) {
		count<<<1, 1, 0, cudaStreamLegacy>>>(total);
		SHOW(cudaGetLastError());
	}
	if (is("wait"))
		SHOW(cudaDeviceSynchronize());
	SHOW(cudaStreamEndCapture(stream, &graph));
	if (graph && !cudaGraphInstantiate(&ready, graph, 0))
		for (int round = 0; round < 5; round++)
			cudaGraphLaunch(ready, stream);
	cudaDeviceSynchronize();
	cudaMemcpy(&result, total, sizeof(int), cudaMemcpyDeviceToHost);
	printf("%d\n", result);
	return cudaFree(total);
}
