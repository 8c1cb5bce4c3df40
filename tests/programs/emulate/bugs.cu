/*
 * Kernels with one planted bug each. With `fixed`, the same kernel is correct. A comment names the
 * bug on each line that a report must give.
 *
 *   bugs NAME [fixed]
 */
#include <cstdio>
#include <cstring>

#define KERNEL(name) __global__ void name(int *data, int *other, bool fixed)

constexpr int WORDS = 256;

KERNEL(past_the_end)
{
	data[threadIdx.x + WORDS - 64 + !fixed] = 1; /* bug: past_the_end */
}

KERNEL(into_neighbour)
{
	data[fixed ? 0 : other[0]] = 1; /* bug: into_neighbour */
}

/* `other` holds a pointer to `data`, and the distance from there to `other`. */
KERNEL(loaded_pointer)
{
	int *loaded = *(int **)other;
#pragma unroll 1
	for (int round = 0; round < 2; round++) {
		loaded += round && !fixed ? other[2] : 0;
		loaded[8 + threadIdx.x] = round; /* bug: loaded_pointer */
	}
}

KERNEL(past_shared)
{
	__shared__ int first[64], second[64];
	second[threadIdx.x] = 2;
	first[threadIdx.x + !fixed] = 1; /* bug: past_shared */
	__syncthreads();
	data[threadIdx.x] = first[1 + threadIdx.x % 63] + second[63 - threadIdx.x];
}

KERNEL(past_local)
{
	int own[8];
	for (int i = 0; i < 8; i++)
		own[i] = data[i];
	other[threadIdx.x] = own[threadIdx.x % 8 + !fixed]; /* bug: past_local */
}

__constant__ int constants[64];

KERNEL(past_constant)
{
	data[threadIdx.x] = constants[threadIdx.x + !fixed]; /* bug: past_constant */
}

KERNEL(misaligned)
{
	other[threadIdx.x] = *(int *)((char *)data + (fixed ? 4 : 2)); /* bug: misaligned */
}

KERNEL(after_free)
{
	data[threadIdx.x] = other[threadIdx.x]; /* bug: after_free */
}

KERNEL(unset_global)
{
	data[threadIdx.x] = other[threadIdx.x]; /* bug: unset_global */
}

KERNEL(unset_byte)
{
	data[threadIdx.x] = other[threadIdx.x]; /* bug: unset_byte */
}

KERNEL(unset_shared)
{
	__shared__ int tile[64];
	if (threadIdx.x < 60 || fixed)
		tile[threadIdx.x] = 1;
	__syncthreads();
	data[threadIdx.x] = tile[63 - threadIdx.x]; /* bug: unset_shared */
}

KERNEL(across_warps)
{
	__shared__ int tile[64];
	tile[threadIdx.x] = 0;
	__syncthreads();
	tile[threadIdx.x] = data[threadIdx.x] + 1; /* bug: across_warps */
	if (fixed)
		__syncthreads();
	other[threadIdx.x] = tile[63 - threadIdx.x]; /* bug: across_warps */
}

KERNEL(within_warp)
{
	__shared__ int tile[64];
	tile[threadIdx.x] = data[threadIdx.x]; /* bug: within_warp */
	if (fixed)
		__syncwarp();
	other[threadIdx.x] = tile[threadIdx.x ^ 1]; /* bug: within_warp */
}

KERNEL(overwritten_tile)
{
	__shared__ int tile[64];
	int sum = 0;
#pragma unroll 1
	for (int round = 0; round < 4; round++) {
		int value = data[round * 64 + threadIdx.x] + round;
		tile[threadIdx.x] = value; /* bug: overwritten_tile */
		__syncthreads();
		sum += tile[63 - threadIdx.x]; /* bug: overwritten_tile */
		if (fixed)
			__syncthreads();
	}
	other[threadIdx.x] = sum;
}

KERNEL(across_blocks)
{
	if (threadIdx.x)
		return;
	if (fixed)
		atomicAdd(data, 1);
	else
		*data += 1; /* bug: across_blocks */
}

KERNEL(bytes)
{
	char *text = (char *)data;
	int index = fixed ? blockIdx.x * 64 + threadIdx.x : threadIdx.x / 2;
	text[index] = threadIdx.x + 1; /* bug: bytes */
}

KERNEL(unfenced_flag)
{
	if (threadIdx.x)
		return;
	if (blockIdx.x == 1) {
		data[1] = 7; /* bug: unfenced_flag */
		if (fixed)
			__threadfence();
		atomicExch(data, 1);
	} else if (blockIdx.x == 0) {
		while (!atomicAdd(data, 0))
			continue;
		__threadfence();
		other[0] = data[1]; /* bug: unfenced_flag */
	}
}

KERNEL(narrow_fence)
{
	__shared__ bool is_last;
	if (threadIdx.x == 0) {
		other[blockIdx.x] = 7; /* bug: narrow_fence */
		if (fixed)
			__threadfence();
		else
			__threadfence_block();
		is_last = atomicAdd(data, 1) == gridDim.x - 1;
	}
	__syncthreads();
	if (is_last && threadIdx.x < gridDim.x)
		data[1 + threadIdx.x] = other[threadIdx.x]; /* bug: narrow_fence */
}

KERNEL(narrow_atomic)
{
	if (fixed)
		atomicAdd(data, 1);
	else
		atomicAdd_block(data, 1); /* bug: narrow_atomic */
}

KERNEL(wrong_lock)
{
	int *lock = &other[fixed ? 0 : blockIdx.x];
	while (atomicCAS(lock, 0, 1))
		continue;
	__threadfence();
	*data += 1; /* bug: wrong_lock */
	__threadfence();
	atomicExch(lock, 0);
}

KERNEL(skipped_barrier)
{
	if (threadIdx.x < 48 || fixed) {
		data[threadIdx.x] = 1;
		__syncthreads(); /* bug: skipped_barrier */
	}
	other[threadIdx.x] = 2; /* bug: skipped_barrier */
}

KERNEL(wrong_mask)
{
	if (threadIdx.x <= 16)
		data[threadIdx.x] =
			__shfl_sync(fixed ? 0x1ffff : 0xffff, threadIdx.x, 0); /* bug: wrong_mask */
}

KERNEL(wide_mask)
{
	if (threadIdx.x < 16)
		data[threadIdx.x] =
			__ballot_sync(fixed ? 0xffff : ~0u, threadIdx.x % 2); /* bug: wide_mask */
	__syncthreads();
}

/* Both read lanes outside the mask, but in the fixed one no such value reaches lane 0. */
KERNEL(absent_lane)
{
	if (threadIdx.x >= 16)
		return;
	int sum = data[threadIdx.x];
#pragma unroll 1
	for (int step = fixed ? 8 : 16; step; step /= 2)
		sum += __shfl_down_sync(0xffff, sum, step); /* bug: absent_lane */
	if (threadIdx.x == 0)
		other[0] = sum; /* bug: absent_lane */
	/* Nor does one that is multiplied by 0. */
	volatile int weight = threadIdx.x < 15;
	other[1 + threadIdx.x] = 1 + __shfl_down_sync(0xffff, threadIdx.x, 1) * weight;
}

KERNEL(deadlock)
{
	if (threadIdx.x == 40 && fixed)
		atomicExch(data, 1);
	while (!atomicAdd(data, 0)) /* bug: deadlock */
		continue;
}

/* Threads that return early are not waited for. The bug is on the host. */
KERNEL(harmless)
{
	if (threadIdx.x >= 50)
		return;
	data[threadIdx.x] = 1;
	__syncthreads();
	other[threadIdx.x] = data[49 - threadIdx.x];
}

int main(int argc, char **argv)
{
#define ROW(name, blocks)                                                                          \
	{                                                                                          \
#name, name, blocks                                                                \
	}
	static const struct {
		const char *name;
		void (*kernel)(int *, int *, bool);
		int blocks;
	} bugs[] = { ROW(past_the_end, 1),
		     ROW(into_neighbour, 1),
		     ROW(loaded_pointer, 1),
		     ROW(past_shared, 1),
		     ROW(past_local, 1),
		     ROW(past_constant, 1),
		     ROW(misaligned, 1),
		     ROW(after_free, 1),
		     ROW(unset_global, 1),
		     ROW(unset_byte, 1),
		     ROW(unset_shared, 1),
		     ROW(across_warps, 1),
		     ROW(within_warp, 1),
		     ROW(overwritten_tile, 1),
		     ROW(across_blocks, 4),
		     ROW(bytes, 4),
		     ROW(unfenced_flag, 4),
		     ROW(narrow_fence, 4),
		     ROW(narrow_atomic, 4),
		     ROW(wrong_lock, 4),
		     ROW(skipped_barrier, 1),
		     ROW(wrong_mask, 1),
		     ROW(wide_mask, 1),
		     ROW(absent_lane, 1),
		     ROW(deadlock, 1),
		     { "leak", harmless, 1 },
		     { "host_access", harmless, 1 },
		     { "long_copy", harmless, 1 },
		     { "double_free", harmless, 1 } };
	bool fixed = argc > 2;
	auto has = [&](const char *name) { return !fixed && strcmp(argv[1], name) == 0; };
	for (auto &bug : bugs) {
		if (argc < 2 || strcmp(argv[1], bug.name) != 0)
			continue;
		int *data, *other, host[WORDS + 1];
		cudaMalloc(&data, WORDS * sizeof(int));	 /* allocates: data */
		cudaMalloc(&other, WORDS * sizeof(int)); /* allocates: other */
		cudaMemset(data, 0, WORDS * sizeof(int));
		int unset = has("unset_global") ? sizeof(int) : has("unset_byte");
		cudaMemset(other, 0, unset ? 64 * sizeof(int) - unset : WORDS * sizeof(int));
		int64_t table[] = { (int64_t)data, other - data };
		if (bug.kernel == loaded_pointer)
			cudaMemcpy(other, table, sizeof(table), cudaMemcpyHostToDevice);
		host[0] = (int)(other - data);
		if (has("into_neighbour"))
			cudaMemcpy(other, host, sizeof(int), cudaMemcpyHostToDevice);
		if (has("after_free"))
			cudaFree(other); /* frees: other */
		bug.kernel<<<bug.blocks, bug.kernel == into_neighbour ? 1 : 64>>>(data, other,
										  fixed);
		printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
		if (has("host_access"))
			printf("%d\n", data[1]); /* bug: host_access */
		auto kind = cudaMemcpyDeviceToHost;
		if (has("long_copy"))
			cudaMemcpy(host, data, sizeof(host), kind); /* bug: long_copy */
		if (!has("leak"))
			cudaFree(data);
		if (has("double_free"))
			cudaFree(data); /* bug: double_free */
		if (!has("after_free"))
			cudaFree(other);
		return 0;
	}
	return 2;
}
