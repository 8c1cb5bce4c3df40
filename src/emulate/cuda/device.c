/* The properties and settings of the one GPU, which has the limits of an H100. */
#include <stdio.h>
#include <string.h>

#include "emulate/cuda/work.h"

enum { ATTRIBUTE_COUNT = 160, VERSION = 13000 };

/* By the numbers of enum cudaDeviceAttr. What the emulator lacks, and so does not offer, is 0. */
/* clang-format off */
static const int attributes[ATTRIBUTE_COUNT] = {
	[cudaDevAttrMaxThreadsPerBlock] = MAX_BLOCK_THREADS,
	[cudaDevAttrMaxBlockDimX] = 1024, 1024, 64,
	[cudaDevAttrMaxGridDimX] = INT32_MAX, 65535, 65535,
	[cudaDevAttrMaxSharedMemoryPerBlock] = DEFAULT_SHARED_BYTES,
	[cudaDevAttrTotalConstantMemory] = 65536,
	[cudaDevAttrWarpSize] = LANES,
	[cudaDevAttrMaxPitch] = INT32_MAX,
	[cudaDevAttrMaxRegistersPerBlock] = EMULATED_REGISTERS,
	[cudaDevAttrClockRate] = 1000000, /* clock() counts nanoseconds */
	[cudaDevAttrTextureAlignment] = 512,
	[cudaDevAttrGpuOverlap] = 1,
	[cudaDevAttrMultiProcessorCount] = EMULATED_MULTIPROCESSORS,
	[cudaDevAttrCanMapHostMemory] = 1,
	[cudaDevAttrMaxTexture1DWidth] = 131072, 131072, 65536, 16384, 16384, 16384, 32768, 32768, 2048,
	[cudaDevAttrSurfaceAlignment] = 512,
	[cudaDevAttrConcurrentKernels] = 1,
	[cudaDevAttrMemoryClockRate] = 2619000,
	[cudaDevAttrGlobalMemoryBusWidth] = 5120,
	[cudaDevAttrL2CacheSize] = 50 << 20,
	[cudaDevAttrMaxThreadsPerMultiProcessor] = EMULATED_WARPS * LANES,
	[cudaDevAttrAsyncEngineCount] = 1,
	[cudaDevAttrUnifiedAddressing] = 1,
	[cudaDevAttrMaxTexture1DLayeredWidth] = 32768, 2048, 1, 32768, 32768, 8192, 8192, 32768,
	[cudaDevAttrTexturePitchAlignment] = 32,
	[cudaDevAttrMaxTextureCubemapWidth] = 32768, 32768, 2046,
	[cudaDevAttrMaxSurface1DWidth] = 32768, 131072, 65536, 16384, 16384, 16384,
		32768, 2048, 32768, 32768, 2048, 32768, 32768, 2046,
	[cudaDevAttrMaxTexture1DLinearWidth] = 1 << 28, 131072, 65000, 2097120,
	[cudaDevAttrComputeCapabilityMajor] = EMULATED_ARCHITECTURE / 10, EMULATED_ARCHITECTURE % 10,
	[cudaDevAttrStreamPrioritiesSupported] = 1,
	[cudaDevAttrGlobalL1CacheSupported] = 1,
	[cudaDevAttrLocalL1CacheSupported] = 1,
	[cudaDevAttrMaxSharedMemoryPerMultiprocessor] = EMULATED_SHARED_BYTES,
	[cudaDevAttrMaxRegistersPerMultiprocessor] = EMULATED_REGISTERS,
	[cudaDevAttrManagedMemory] = 1,
	[cudaDevAttrSingleToDoublePrecisionPerfRatio] = 2,
	[cudaDevAttrConcurrentManagedAccess] = 1,
	[cudaDevAttrCanUseHostPointerForRegisteredMem] = 1,
	[cudaDevAttrCooperativeLaunch] = 1,
	[cudaDevAttrMaxSharedMemoryPerBlockOptin] = MAX_SHARED_BYTES,
	[cudaDevAttrHostRegisterSupported] = 1,
	[cudaDevAttrMaxBlocksPerMultiprocessor] = EMULATED_BLOCKS,
	[cudaDevAttrMaxPersistingL2CacheSize] = 30 << 20,
	[cudaDevAttrMaxAccessPolicyWindowSize] = 128 << 20,
	[cudaDevAttrReservedSharedMemoryPerBlock] = RESERVED_SHARED_BYTES,
	[cudaDevAttrMemoryPoolsSupported] = 1,
};

/* The fields of cudaDeviceProp after totalGlobalMem, as attributes. */
enum { WIDE = 0x100, OLD = 0x200 }; /* a size_t; only before CUDA 13 */
static const uint16_t fields[] = {
	WIDE | 8, 12, 10, WIDE | 11, 1, 2, 3, 4, 5, 6, 7, OLD | 13, WIDE | 9, 75, 76, WIDE | 14, WIDE | 51, OLD | 15,
	16, OLD | 17, 18, 19, OLD | 20, 21, 77, OLD | 69, 22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49,
	52, 42, 43, 27, 28, 29, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, WIDE | 30, 31, 32,
	33, 34, 50, 35, 40, 41, OLD | 36, 37, 38, 108, 39, 78, 79, 80, WIDE | 81, 82, 83, 84, 85, 86, OLD | 87, 88,
	89, 90, 91, 95, OLD | 96, WIDE | 97, 100, 101, 106, 109, WIDE | 111, 99, 112, 113, 114, 115,
};

/* clang-format on */

unsigned device_resident_blocks(unsigned threads, unsigned registers, size_t shared_bytes)
{
	enum { PARTS = 4, REGISTER_UNIT = 256, SHARED_UNIT = 128 };
	unsigned warps = (threads + LANES - 1) / LANES;
	unsigned by_registers =
		EMULATED_REGISTERS / PARTS / align_up(registers * LANES, REGISTER_UNIT) * PARTS;
	unsigned by_shared =
		EMULATED_SHARED_BYTES / align_up(shared_bytes + RESERVED_SHARED_BYTES, SHARED_UNIT);
	return MIN(MIN(by_registers, EMULATED_WARPS) / warps, MIN(by_shared, EMULATED_BLOCKS));
}

static cudaError_t write_properties(char *out, int device, bool is_old)
{
	enum { OLD_BYTES = 1032, NEW_BYTES = 1008 };
	NEED_VALID(out);
	NEED(!device, cudaErrorInvalidDevice);
	memset(out, 0, is_old ? OLD_BYTES : NEW_BYTES);
	memcpy(out, EMULATED_GPU_NAME, sizeof(EMULATED_GPU_NAME));
	size_t at = offsetof(struct cudaDeviceProp, totalGlobalMem);
	memcpy(out + at, &(size_t){ EMULATED_MEMORY_BYTES }, sizeof(size_t));
	at += sizeof(size_t);
	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		size_t bytes = fields[i] & WIDE		    ? sizeof(size_t)
			       : fields[i] & OLD && !is_old ? 0
							    : sizeof(int);
		at = align_up(at, MAX(bytes, 1));
		memcpy(out + at, &(size_t){ attributes[fields[i] & 0xff] }, bytes);
		at += bytes;
	}
	return cudaSuccess;
}

API_IN(13, 99, cudaGetDeviceProperties, cudaGetDeviceProperties, char *out, int device)
{
	return write_properties(out, device, false);
}

API(cudaGetDeviceProperties_v2, char *out, int device)
{
	return write_properties(out, device, true);
}

static cudaError_t give(int *out, int value)
{
	NEED_VALID(out);
	*out = value;
	return cudaSuccess;
}

API(cudaDeviceGetAttribute, int *value_out, int attribute, int device)
{
	NEED(!device, cudaErrorInvalidDevice);
	NEED_VALID(attribute > 0 && attribute < ATTRIBUTE_COUNT);
	return give(value_out, attributes[attribute]);
}

API(cudaGetDeviceCount, int *count_out)
{
	LOCK();
	return give(count_out, 1);
}

API(cudaGetDevice, int *device_out)
{
	return give(device_out, 0);
}
API_ALSO(cudaChooseDevice, cudaGetDevice);
API_ALSO(cudaDeviceCanAccessPeer, cudaGetDevice);
API_ALSO(cudaDeviceGetCacheConfig, cudaGetDevice);

API(cudaDriverGetVersion, int *version_out)
{
	return give(version_out, VERSION);
}
ENTRY(runtime_entries, entry_version, "cudaRuntimeGetVersion", emulated_cudaDriverGetVersion, 13,
      99);

API_IN(12, 12, old_version, cudaRuntimeGetVersion, int *version_out)
{
	return give(version_out, 12000);
}

API(cudaSetDevice, int device)
{
	return fail(device ? cudaErrorInvalidDevice : cudaSuccess);
}
API_ALSO(cudaInitDevice, cudaSetDevice);

API(cudaDeviceEnablePeerAccess, void)
{
	return fail(cudaErrorInvalidDevice);
}

API(cudaSetDeviceFlags, unsigned flags)
{
	emulator.device_flags = flags;
	return cudaSuccess;
}

API(cudaGetDeviceFlags, int *flags_out)
{
	return give(flags_out, (int)emulator.device_flags | cudaDeviceMapHost);
}

API(cudaDeviceGetPCIBusId, char *out, int size, int device)
{
	NEED_VALID(out && size > 0);
	snprintf(out, size, "0000:00:00.0");
	return emulated_cudaSetDevice(device);
}

static uint64_t *limit_of(enum cudaLimit limit)
{
	static uint64_t others[] = { [cudaLimitPrintfFifoSize] = 1 << 20,
				     [cudaLimitDevRuntimePendingLaunchCount] = 2048,
				     [cudaLimitMaxL2FetchGranularity] = 64,
				     [cudaLimitPersistingL2CacheSize] = 0 };
	if (limit == cudaLimitStackSize || limit == cudaLimitMallocHeapSize)
		return limit == cudaLimitStackSize ? &emulator.machine.stack_bytes
						   : &emulator.machine.heap_bytes;
	return (size_t)limit < COUNT_OF(others) ? &others[limit] : NULL;
}

API(cudaDeviceSetLimit, enum cudaLimit limit, size_t value)
{
	enum { MAX_STACK_BYTES = 512 << 10 };
	ENTER();
	NEED(limit_of(limit), cudaErrorUnsupportedLimit);
	NEED_VALID(limit != cudaLimitStackSize || value <= MAX_STACK_BYTES);
	*limit_of(limit) = value;
	return cudaSuccess;
}

API(cudaDeviceGetLimit, size_t *value_out, enum cudaLimit limit)
{
	ENTER();
	NEED(limit_of(limit), cudaErrorUnsupportedLimit);
	NEED_VALID(value_out);
	*value_out = *limit_of(limit);
	return cudaSuccess;
}

API(cudaDeviceReset, void)
{
	LOCK();
	emulator_print();
	allocations_reset();
	images_reset();
	emulator.sticky_error = cudaSuccess;
	return cudaSuccess;
}
API_ALSO(cudaThreadExit, cudaDeviceReset);

/* Settings that only bear on speed, and registrations that need nothing. */
API(cudaProfilerStart, void)
{
	return cudaSuccess;
}
#define NO_EFFECT(name) API_ALSO(name, cudaProfilerStart)
NO_EFFECT(cudaProfilerStop);
NO_EFFECT(cudaCtxResetPersistingL2Cache);
NO_EFFECT(cudaDeviceGraphMemTrim);
NO_EFFECT(cudaDeviceSetCacheConfig);
NO_EFFECT(cudaDeviceSetMemPool);
NO_EFFECT(cudaDeviceSetSharedMemConfig);
NO_EFFECT(cudaFuncSetCacheConfig);
NO_EFFECT(cudaFuncSetSharedMemConfig);
NO_EFFECT(cudaGraphUpload);
NO_EFFECT(cudaMemPoolDestroy);
NO_EFFECT(cudaMemPoolSetAttribute);
NO_EFFECT(cudaMemPoolTrimTo);
NO_EFFECT(cudaStreamAttachMemAsync);
NO_EFFECT(cudaStreamSetAttribute);
NO_EFFECT(cudaThreadExchangeStreamCaptureMode);
NO_EFFECT(__cudaRegisterFatBinaryEnd);
NO_EFFECT(__cudaRegisterHostVar);
