/*
 * Kernels with one planted fault each, on the line that names it, and their fixed twins. Built
 * with -G, every kernel has that fault too.
 *
 *   faults [KERNEL...]
 *
 * Runs the kernels that are named, or all, and exits with 1 if an answer is wrong.
 */
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

constexpr int LAUNCHES = 5;
constexpr int BLOCK = 256;
constexpr int WIDTH = 8192, HEIGHT = 4096, WORDS = WIDTH * HEIGHT; /* more than L2 holds */
constexpr int ITEMS = 1 << 22; /* of the kernels that compute more than they read */
constexpr int ROUNDS = 256, LIVE = 48;

__device__ __forceinline__ int thread_index()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

__host__ __device__ inline float input(int i)
{
	return (i ^ i >> 7) & 3;
}

__global__ void fill(float *out)
{
	out[thread_index()] = input(thread_index());
}

__global__ void uncoalesced(const float *in, float *out)
{
	int i = thread_index();
	float value = in[i % HEIGHT * WIDTH + i / HEIGHT]; /* fault: uncoalesced */
	out[i] = 2 * value;
}

__global__ void uncoalesced_fixed(const float *in, float *out)
{
	int i = thread_index();
	float value = in[i];
	out[i] = 2 * value;
}

__global__ void byte_loads(const unsigned char *in, unsigned char *out)
{
	int i = thread_index();
	unsigned char value = in[i]; /* fault: narrow_loads */
	out[i] = ~value;
}

__global__ void byte_loads_fixed(const uint4 *in, uint4 *out)
{
	int i = thread_index();
	uint4 value = in[i];
	out[i] = make_uint4(~value.x, ~value.y, ~value.z, ~value.w);
}

/* Each block reads the same few kilobytes again and again, so the loads are the whole cost. */
__global__ void split_loads(const float *in, float *out)
{
	float sum = 0;
	for (int round = 0; round < ROUNDS / 4; round++) {
		const float *four = in + 4 * ((threadIdx.x + 32 * round) % 1024);
		sum += four[0] + four[1] + four[2] + four[3]; /* fault: narrow_loads */
	}
	out[thread_index()] = sum;
}

__global__ void split_loads_fixed(const float4 *in, float *out)
{
	float sum = 0;
	for (int round = 0; round < ROUNDS / 4; round++) {
		float4 four = in[(threadIdx.x + 32 * round) % 1024];
		sum += four.x + four.y + four.z + four.w;
	}
	out[thread_index()] = sum;
}

/* Each lane sums one row of a tile. */
template <int PITCH> __device__ __forceinline__ float sum_row(const float *in)
{
	__shared__ float tile[32][PITCH];
	int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
	for (int row = 0; row < 32; row += BLOCK / 32)
		tile[row + warp][lane] = in[(row + warp) * 32 + lane];
	__syncthreads();
	float sum = 0;
	for (int column = 0; column < 32; column++)
		sum += tile[lane][(column + warp) % 32]; /* fault: bank_conflicts */
	return sum;
}

__global__ void bank_conflicts(const float *in, float *out)
{
	out[thread_index()] = sum_row<32>(in);
}

__global__ void bank_conflicts_fixed(const float *in, float *out)
{
	out[thread_index()] = sum_row<33>(in);
}

__host__ __device__ inline float climb(float value, int rounds)
{
	for (int round = 0; round < rounds; round++)
		value = value * 0.999f + 0.5f;
	return value;
}

__host__ __device__ inline float settle(float value, int rounds)
{
	for (int round = 0; round < rounds; round++)
		value = value * value * 0.01f + 1;
	return value;
}

__global__ void divergence(const float *in, float *out, int rounds)
{
	int i = thread_index();
	float value = in[i];
	if (i % 2) /* fault: divergence */
		value = climb(value, 2 * rounds);
	else
		value = settle(value, rounds);
	out[i] = value;
}

__global__ void divergence_fixed(const float *in, float *out, int rounds)
{
	int i = thread_index();
	float value = in[i];
	if (i / 32 % 2)
		value = climb(value, 2 * rounds);
	else
		value = settle(value, rounds);
	out[i] = value;
}

__host__ __device__ __forceinline__ float stir(float seed, int rounds)
{
	float live[LIVE];
#pragma unroll
	for (int i = 0; i < LIVE; i++)
		live[i] = seed + i;
#pragma unroll 1
	for (int round = 0; round < rounds; round++) {
#pragma unroll
		for (int i = 0; i < LIVE; i++)
			live[i] = live[i] * 0.01f + live[(i + 1) % LIVE]; /* fault: spills */
	}
	return live[0];
}

/* Two such blocks on a multiprocessor leave each thread 32 registers. */
__global__ void __launch_bounds__(1024, 2) spills(const float *in, float *out, int rounds)
{
	out[thread_index()] = stir(in[thread_index()], rounds);
}

__global__ void spills_fixed(const float *in, float *out, int rounds)
{
	out[thread_index()] = stir(in[thread_index()], rounds);
}

__device__ __forceinline__ void climb_all(const float *in, float *out, int rounds)
{
#pragma unroll 1
	for (int i = thread_index(); i < ITEMS; i += gridDim.x * blockDim.x)
		out[i] = climb(in[i], rounds);
}

/* It is launched with a few blocks more than fit on the GPU at once. */
__global__ void partial_wave(const float *in, float *out, int rounds) /* fault: partial_wave */
{
	climb_all(in, out, rounds);
}

__global__ void partial_wave_fixed(const float *in, float *out, int rounds)
{
	climb_all(in, out, rounds);
}

__global__ void double_precision(const float *in, float *out, int rounds)
{
	float value = in[thread_index()];
	for (int round = 0; round < rounds; round++)
		value = value * 0.999 + 0.5; /* fault: double_precision */
	out[thread_index()] = value;
}

__global__ void double_precision_fixed(const float *in, float *out, int rounds)
{
	float value = in[thread_index()];
	for (int round = 0; round < rounds; round++)
		value = value * 0.999f + 0.5f;
	out[thread_index()] = value;
}

__global__ void atomic_contention(const float *in, float *total)
{
	float value = in[thread_index()];
	atomicAdd(total, value); /* fault: atomic_contention */
}

/* Each warp adds up its own share first, and the sums go to many places. */
__global__ void atomic_contention_fixed(const float *in, float *totals)
{
	float value = in[thread_index()];
	for (int distance = 16; distance; distance /= 2)
		value += __shfl_down_sync(~0u, value, distance);
	if (threadIdx.x % 32 == 0)
		atomicAdd(totals + blockIdx.x, value);
}

__global__ void copy_uint4(const uint4 *s, uint4 *d)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	d[i] = s[i];
}

__global__ void store_uint4(uint4 *d)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	d[i] = make_uint4(i, i + 1, i + 2, i + 3);
}

static void check(cudaError_t status, const char *subject)
{
	if (status != cudaSuccess) {
		fprintf(stderr, "faults: %s: %s\n", subject, cudaGetErrorString(status));
		exit(1);
	}
}

static unsigned bits_of(float value)
{
	unsigned bits;
	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

static bool is_near(float value, float expected)
{
	return fabsf(value - expected) <= 1e-4f * fabsf(expected);
}

static float sum_inputs(int first, int count)
{
	float sum = 0;
	for (int i = first; i < first + count; i++)
		sum += input(i);
	return sum;
}

static float sum_fours(int thread)
{
	float sum = 0;
	for (int round = 0; round < ROUNDS / 4; round++)
		sum += sum_inputs(4 * ((thread + 32 * round) % 1024), 4);
	return sum;
}

static float branch(bool climbs, int i)
{
	return climbs ? climb(input(i), 2 * ROUNDS) : settle(input(i), ROUNDS);
}

struct Case {
	const char *name;
	int words; /* of output */
	std::function<void()> launch;
	std::function<bool(int, float)> is_right;
};

static bool passes(const Case &test, float *out)
{
	for (int launch = 0; launch < LAUNCHES; launch++) {
		check(cudaMemset(out, 0, test.words * sizeof(float)), "cudaMemset");
		test.launch();
		check(cudaGetLastError(), test.name);
	}
	/* Both ends of the output. */
	int count = std::min(test.words, 1024);
	std::vector<float> words(count);
	for (int first : { 0, test.words - count }) {
		check(cudaMemcpy(words.data(), out + first, count * sizeof(float),
				 cudaMemcpyDeviceToHost),
		      test.name);
		for (int i = 0; i < count; i++)
			if (!test.is_right(first + i, words[i]))
				return false;
	}
	return true;
}

/* `answer` says whether `value` is right for word `i` of the output. */
#define CASE(kernel, blocks, threads, arguments, words, answer)                                    \
	Case                                                                                       \
	{                                                                                          \
#kernel, words,                                                                    \
			[=                                                                         \
		] { kernel<<<blocks, threads>>> arguments; }, [](int i,                            \
								 float value) { return answer; }   \
	}

static std::vector<Case> list_cases(const float *in, float *out, int wave)
{
	constexpr int ALL = WORDS / BLOCK, SOME = ITEMS / BLOCK;
	return {
		CASE(uncoalesced, ALL, BLOCK, (in, out), WORDS,
		     value == 2 * input(i % HEIGHT * WIDTH + i / HEIGHT)),
		CASE(uncoalesced_fixed, ALL, BLOCK, (in, out), WORDS, value == 2 * input(i)),
		CASE(byte_loads, ALL * 4, BLOCK, ((const unsigned char *)in, (unsigned char *)out),
		     WORDS, bits_of(value) == ~bits_of(input(i))),
		CASE(byte_loads_fixed, ALL / 4, BLOCK, ((const uint4 *)in, (uint4 *)out), WORDS,
		     bits_of(value) == ~bits_of(input(i))),
		CASE(split_loads, SOME, BLOCK, (in, out), ITEMS, value == sum_fours(i % BLOCK)),
		CASE(split_loads_fixed, SOME, BLOCK, ((const float4 *)in, out), ITEMS,
		     value == sum_fours(i % BLOCK)),
		CASE(bank_conflicts, SOME, BLOCK, (in, out), ITEMS,
		     value == sum_inputs(i % 32 * 32, 32)),
		CASE(bank_conflicts_fixed, SOME, BLOCK, (in, out), ITEMS,
		     value == sum_inputs(i % 32 * 32, 32)),
		CASE(divergence, SOME, BLOCK, (in, out, ROUNDS), ITEMS,
		     is_near(value, branch(i % 2, i))),
		CASE(divergence_fixed, SOME, BLOCK, (in, out, ROUNDS), ITEMS,
		     is_near(value, branch(i / 32 % 2, i))),
		CASE(spills, SOME, BLOCK, (in, out, 16), ITEMS, is_near(value, stir(input(i), 16))),
		CASE(spills_fixed, SOME, BLOCK, (in, out, 16), ITEMS,
		     is_near(value, stir(input(i), 16))),
		CASE(partial_wave, wave + 4, 1024, (in, out, 4 * ROUNDS), ITEMS,
		     is_near(value, climb(input(i), 4 * ROUNDS))),
		CASE(partial_wave_fixed, wave, 1024, (in, out, 4 * ROUNDS), ITEMS,
		     is_near(value, climb(input(i), 4 * ROUNDS))),
		CASE(double_precision, SOME, BLOCK, (in, out, ROUNDS), ITEMS,
		     is_near(value, climb(input(i), ROUNDS))),
		CASE(double_precision_fixed, SOME, BLOCK, (in, out, ROUNDS), ITEMS,
		     is_near(value, climb(input(i), ROUNDS))),
		CASE(atomic_contention, SOME, BLOCK, (in, out), 1, value == sum_inputs(0, ITEMS)),
		CASE(atomic_contention_fixed, SOME, BLOCK, (in, out), SOME,
		     value == sum_inputs(i * BLOCK, BLOCK)),
		CASE(copy_uint4, ALL / 4, BLOCK, ((const uint4 *)in, (uint4 *)out), WORDS,
		     value == input(i)),
		CASE(store_uint4, ALL / 4, BLOCK, ((uint4 *)out), WORDS,
		     bits_of(value) == i / 4u + i % 4u),
	};
}

int main(int argc, char **argv)
{
	float *in, *out;
	check(cudaMalloc(&in, WORDS * sizeof(float)), "cudaMalloc");
	check(cudaMalloc(&out, WORDS * sizeof(float)), "cudaMalloc");
	fill<<<WORDS / BLOCK, BLOCK>>>(in);

	int multiprocessors, resident;
	check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0), "GPU");
	check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, partial_wave, 1024, 0),
	      "occupancy");

	int run = 0, wrong = 0;
	for (const Case &test : list_cases(in, out, multiprocessors * resident)) {
		bool is_chosen = argc == 1;
		for (int i = 1; i < argc; i++)
			is_chosen |= strcmp(argv[i], test.name) == 0;
		run += is_chosen;
		if (is_chosen && !passes(test, out)) {
			printf("%s is wrong\n", test.name);
			wrong++;
		}
	}
	printf("%d kernels, %d wrong\n", run, wrong);
	return wrong || !run || run < argc - 1;
}
