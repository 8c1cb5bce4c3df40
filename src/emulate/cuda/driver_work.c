/* The driver's functions for linear memory, streams and events. */
#include "emulate/cuda/driver.h"

DRIVER_AS(cuMemAlloc_v2, cudaMalloc)
DRIVER_AS(cuMemAllocPitch_v2, cudaMallocPitch)
DRIVER_AS(cuMemAllocManaged, cudaMallocManaged)
DRIVER_AS(cuMemAllocHost_v2, cudaMallocHost)
DRIVER_AS(cuMemHostAlloc, cudaHostAlloc)
DRIVER_AS(cuMemAllocAsync, cudaMallocAsync)
DRIVER_AS(cuMemFree_v2, cudaFree)
DRIVER_AS(cuMemFreeHost, cudaFreeHost)
DRIVER_AS(cuMemFreeAsync, cudaFreeAsync)
DRIVER_AS(cuMemGetInfo_v2, cudaMemGetInfo)
DRIVER_AS(cuMemHostRegister_v2, cudaHostRegister)
DRIVER_AS(cuMemHostUnregister, cudaHostUnregister)
DRIVER_AS(cuMemHostGetDevicePointer_v2, cudaHostGetDevicePointer)
DRIVER_AS(cuMemPrefetchAsync, cudaMemPrefetchAsync)
DRIVER_ALSO(cuMemPrefetchAsync_v2, cuMemPrefetchAsync)
DRIVER_ALSO(cuMemAdvise, cuMemPrefetchAsync)
DRIVER_ALSO(cuMemAdvise_v2, cuMemPrefetchAsync)

#define COPY(name, suffix, kind)                                                                   \
	DRIVER_TRANSFER(name##suffix, name##Async##suffix,                                         \
			work_of_copy(to, from, bytes, kind, &work), void *to, const void *from,    \
			size_t bytes)
COPY(cuMemcpy, , cudaMemcpyDefault)
COPY(cuMemcpyHtoD, _v2, cudaMemcpyHostToDevice)
COPY(cuMemcpyDtoH, _v2, cudaMemcpyDeviceToHost)
COPY(cuMemcpyDtoD, _v2, cudaMemcpyDeviceToDevice)

static cudaError_t of_fill(void *to, size_t pitch_bytes, unsigned value, unsigned value_bytes,
			   size_t width, size_t height, struct work *work)
{
	return work_of_fill(
		&(struct cudaMemsetParams){ to, pitch_bytes, value, value_bytes, width, height },
		work);
}

#define FILL(bits)                                                                                 \
	DRIVER_TRANSFER(cuMemsetD##bits##_v2, cuMemsetD##bits##Async,                              \
			of_fill(to, 0, value, bits / 8, count, 1, &work), void *to,                \
			uint##bits##_t value, size_t count)                                        \
	DRIVER_TRANSFER(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async,                          \
			of_fill(to, pitch, value, bits / 8, width, height, &work), void *to,       \
			size_t pitch, uint##bits##_t value, size_t width, size_t height)
FILL(8)
FILL(16)
FILL(32)

static cudaError_t get_range(uint64_t *start_out, size_t *size_out, uint64_t address)
{
	ENTER();
	const struct allocation *allocation = memory_find(&emulator.machine.memory, address);
	NEED(allocation, cudaErrorSymbolNotFound);
	if (start_out)
		*start_out = allocation->address;
	if (size_out)
		*size_out = allocation->size_bytes;
	return cudaSuccess;
}

DRIVER(cuMemGetAddressRange_v2, get_range(start, size, address), uint64_t *start, size_t *size,
       uint64_t address)

static cudaError_t get_attribute(void *out, CUpointer_attribute which, uint64_t address)
{
	ENTER();
	const struct allocation *allocation = memory_find(&emulator.machine.memory, address);
	NEED_VALID(out && allocation);
	bool is_managed = allocation->kind == ALLOCATION_MANAGED,
	     is_on_host = allocation_is_on_host(allocation);
	switch (which) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		*(void **)out = &emulator;
		return cudaSuccess;
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*(unsigned *)out =
			is_on_host && !is_managed ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
		return cudaSuccess;
	case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
	case CU_POINTER_ATTRIBUTE_HOST_POINTER:
		NEED_VALID(is_on_host || which == CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
		*(uint64_t *)out = address;
		return cudaSuccess;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(unsigned *)out = is_managed && which == CU_POINTER_ATTRIBUTE_IS_MANAGED;
		return cudaSuccess;
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		return get_range(out, NULL, address);
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		return get_range(NULL, out, address);
	default:
		emulator_stop(
			"the emulator does not support attribute %d of cuPointerGetAttribute()",
			which);
	}
}

DRIVER(cuPointerGetAttribute, get_attribute(out, which, address), void *out,
       CUpointer_attribute which, uint64_t address)

DRIVER_AS(cuStreamCreate, cudaStreamCreateWithFlags)
DRIVER_AS(cuStreamCreateWithPriority, cudaStreamCreateWithPriority)
DRIVER_AS(cuStreamDestroy_v2, cudaStreamDestroy)
DRIVER_AS(cuStreamSynchronize, cudaStreamSynchronize)
DRIVER_ALSO(cuStreamQuery, cuStreamSynchronize)
DRIVER_AS(cuStreamWaitEvent, cudaStreamWaitEvent)
DRIVER_AS(cuStreamGetFlags, cudaStreamGetFlags)
DRIVER_AS(cuStreamGetPriority, cudaStreamGetPriority)
DRIVER_AS(cuStreamAddCallback, cudaStreamAddCallback)
DRIVER_AS(cuLaunchHostFunc, cudaLaunchHostFunc)
DRIVER_AS(cuStreamBeginCapture_v2, cudaStreamBeginCapture)
DRIVER_AS(cuStreamBeginCapture_v2_ptsz, cudaStreamBeginCapture_ptsz)
DRIVER_AS(cuStreamEndCapture, cudaStreamEndCapture)
DRIVER_AS(cuStreamIsCapturing, cudaStreamIsCapturing)
DRIVER_AS(cuEventCreate, cudaEventCreateWithFlags)
DRIVER_AS(cuEventDestroy_v2, cudaEventDestroy)
DRIVER_AS(cuEventRecord, cudaEventRecord)
DRIVER_AS(cuEventRecordWithFlags, cudaEventRecordWithFlags)
DRIVER_AS(cuEventSynchronize, cudaEventSynchronize)
DRIVER_ALSO(cuEventQuery, cuEventSynchronize)
DRIVER_AS(cuEventElapsedTime, cudaEventElapsedTime)
DRIVER_ALSO(cuEventElapsedTime_v2, cuEventElapsedTime)
