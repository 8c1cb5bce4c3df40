#include "analysis/gpu/occupancy.h"
#include "support/test.h"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>

static int nvidia_blocks(const struct gpu_device *device, const struct gpu_shape *shape)
{
	size_t reserved_bytes = device->capability >= 80 ? 1024 : 0;
	cudaOccDeviceProp properties = {
		.computeMajor = (int)device->capability / 10,
		.computeMinor = (int)device->capability % 10,
		.maxThreadsPerBlock = 1024,
		.maxThreadsPerMultiprocessor = (int)device->warps * WARP_THREADS,
		.regsPerBlock = (int)device->registers,
		.regsPerMultiprocessor = (int)device->registers,
		.warpSize = WARP_THREADS,
		.sharedMemPerBlock = 48 << 10,
		.sharedMemPerMultiprocessor = device->shared_bytes,
		.numSms = (int)device->multiprocessors,
		.sharedMemPerBlockOptin = device->shared_bytes - reserved_bytes,
		.reservedSharedMemPerBlock = reserved_bytes,
	};
	cudaOccFuncAttributes attributes = {
		.maxThreadsPerBlock = 1024,
		.numRegs = (int)shape->registers,
		.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
		.maxDynamicSharedSizeBytes = properties.sharedMemPerBlockOptin,
	};
	cudaOccDeviceState settings = { .carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT };
	cudaOccResult result = { 0 };
	assert_int_equal(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &attributes,
								 &settings, (int)shape->block[0],
								 shape->shared_bytes),
			 CUDA_OCC_SUCCESS);
	return result.activeBlocksPerMultiprocessor;
}

static void agrees_with_nvidias_calculator(void **state)
{
	static const struct gpu_device devices[] = {
		{ "T4", 75, 40, 0, 0, 32, 16, 65536, 64 << 10 },
		{ "A100", 80, 108, 0, 0, 64, 32, 65536, 164 << 10 },
		{ "A10", 86, 72, 0, 0, 48, 16, 65536, 100 << 10 },
		{ "H100", 90, 132, 0, 0, 64, 32, 65536, 228 << 10 },
	};
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		const struct gpu_device *device = &devices[round % COUNT_OF(devices)];
		struct gpu_shape shape = { .grid = { 1, 1, 1 }, .block = { 1, 1, 1 } };
		shape.block[0] += (int64_t)(test_random(&seed) % 1024);
		shape.registers = 1 + (int64_t)(test_random(&seed) % 255);
		shape.shared_bytes = (int64_t)(test_random(&seed) % (1 << round % 17));
		assert_int_equal(occupancy_of(device, &shape).resident_blocks,
				 nvidia_blocks(device, &shape));
	}
}
#else
static void agrees_with_nvidias_calculator(void **state)
{
	print_message("cuda_occupancy.h is not installed\n");
	skip();
}
#endif

static void names_what_bounds_it(void **state)
{
	static const struct gpu_device h100 = { "H100", 90, 132, 0, 0, 64, 32, 65536, 228 << 10 };
	static const struct {
		int64_t threads, registers, shared_bytes;
		enum occupancy_bound bound;
		double theoretical, waves;
	} cases[] = {
		{ 256, 32, 0, BOUND_WARPS, 1, 4 },
		{ 32, 32, 0, BOUND_BLOCKS, 0.5, 1 },
		{ 256, 128, 0, BOUND_REGISTERS, 0.25, 16 },
		{ 256, 32, 48 << 10, BOUND_SHARED, 0.5, 8 },
		{ 1024, 255, 0, BOUND_UNKNOWN, 0, 0 },
		{ 0, 32, 0, BOUND_UNKNOWN, 0, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct gpu_shape shape = { .grid = { 132, 32, 1 },
					   .block = { cases[i].threads, 1, 1 },
					   .registers = cases[i].registers,
					   .shared_bytes = cases[i].shared_bytes };
		struct occupancy occupancy = occupancy_of(&h100, &shape);
		assert_int_equal(occupancy.bound, cases[i].bound);
		assert_true(occupancy.theoretical == cases[i].theoretical);
		assert_true(occupancy.waves == cases[i].waves);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_nvidias_calculator),
					    cmocka_unit_test(names_what_bounds_it) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
