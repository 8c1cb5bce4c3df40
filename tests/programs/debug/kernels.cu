/*
 * Kernels to debug. launch_ptx.c runs them where there is no nvcc, from tests/fixtures/debug/
 * kernels.ptx.gz; after a change here, make that again with tests/e2e/emulated_debugging.py.
 */
#include <cassert>
#include <cuda_fp16.h>

enum Colour { RED, GREEN = 5, BLUE };
enum Flags { READS = 1, WRITES = 2 };

namespace shapes
{
struct Base {
	int id;
};

template <class T> struct Point : Base {
	T x, y;
	unsigned small : 3;
	int negative : 5;

	__device__ T sum() const
	{
		return x + y; // in a method
	}
};
} // namespace shapes

union Word {
	int whole;
	float real;
};

__constant__ float weights[3] = { 0.25f, 0.5f, 0.1f };
__device__ int counter = 7;

__device__ __forceinline__ float twice(float value)
{
	float doubled = value * 2; // inlined
	return doubled;
}

__device__ __noinline__ int factorial(int n)
{
	if (n <= 1)
		return 1; // deepest
	return n * factorial(n - 1);
}

extern "C" __global__ void smooth(const float *in, float *out)
{
	__shared__ float tile[66];
	int i = blockIdx.x * blockDim.x + threadIdx.x; // begins
	tile[threadIdx.x + 1] = in[i];		       // fills
	if (threadIdx.x < 2)
		tile[threadIdx.x * 65] = 0;
	__syncthreads(); // waits

	float sum = 0; // after the barrier
	for (int k = 0; k < 3; k++)
		sum += tile[threadIdx.x + k] * weights[k]; // adds
	float scaled = twice(sum);			   // calls inline
	int product = factorial(3);			   // calls
	out[i] = scaled + product;			   // stores
}

extern "C" __global__ void kinds(const float *in, float *out)
{
	extern __shared__ int spare[];
	int i = threadIdx.x, grid[2][2] = { { 1, 2 }, { 3, i } }, zeroes[16] = {};
	char letter = 'a', word[20] = "hi";
	const char *text = "a\tb";
	double tenth = 0.1;
	bool odd[2] = { false, true };
	shapes::Point<float> point;
	point.id = 4, point.x = 1, point.y = 0.1f, point.small = 5, point.negative = -3;
	float4 vector = make_float4(1, 2, 3, i);
	__half half = __float2half(1.5f);
	Colour colour = BLUE;
	Flags flags = Flags(READS | WRITES);
	Word both;
	both.real = 1;
	int &alias = grid[1][0], *place = &spare[1];
	auto shifted = [&](int by) { return i + by; };
	spare[i] = 10 * i; // all are set
	out[i] = point.sum() + vector.w + __half2float(half) + colour + flags + both.whole % 2 +
		 alias + zeroes[i] + letter + word[1] + *text + tenth + odd[1] + shifted(1) +
		 counter + (place - spare) + in[i]; // sums up
}

extern "C" __global__ void overruns(const float *in, float *out)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	out[i + 1] = in[i]; // overruns
}

extern "C" __global__ void races(const float *in, float *out)
{
	__shared__ float cell;
	if (threadIdx.x % 40 == 3)
		cell = threadIdx.x; // races
}

extern "C" __global__ void strays(const float *in, float *out)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	*(i == 101 ? (float *)16 : out + i) = i; // strays
}

extern "C" __global__ void asserts(const float *in, float *out)
{
	assert(threadIdx.x != 37); // asserts
}

extern "C" __global__ void counts(const float *in, float *out)
{
	for (unsigned long long round = 0; in[0] >= 0; round++) // never ends
		out[blockIdx.x * blockDim.x + threadIdx.x] = round;
}

__device__ __forceinline__ int lane()
{
	return threadIdx.x % 32; // innermost
}

__device__ __forceinline__ int next_lane()
{
	return lane() + 1; // inner
}

extern "C" __global__ void nests(const float *in, float *out)
{
	int first = next_lane();  // first call
	int second = next_lane(); // second call
	out[first] = second;	  // after the calls
}

extern "C" __global__ void hands_over(const float *in, float *out)
{
	if (blockIdx.x == 0) {
		while (atomicAdd(&counter, 0) == 7) // polls
			continue;
		out[threadIdx.x] = 1; // is handed
	} else {
		atomicExch(&counter, 8); // hands
	}
}
