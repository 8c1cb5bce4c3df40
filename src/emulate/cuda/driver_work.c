/* The driver's functions for memory, streams, events and graphs. */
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

static cudaError_t copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
			cudaStream_t stream)
{
	if (!stream)
		PASS(stream_wait(NULL));
	ENTER();
	struct work work;
	PASS(work_of_copy(to, from, bytes, kind, &work));
	return work_submit(&work, stream);
}

#define COPY(name, suffix, kind)                                                                   \
	DRIVER(name##suffix, copy(to, from, bytes, kind, NULL), void *to, const void *from,        \
	       size_t bytes)                                                                       \
	DRIVER(name##Async##suffix, copy(to, from, bytes, kind, stream), void *to,                 \
	       const void *from, size_t bytes, cudaStream_t stream)
COPY(cuMemcpy, , cudaMemcpyDefault)
COPY(cuMemcpyHtoD, _v2, cudaMemcpyHostToDevice)
COPY(cuMemcpyDtoH, _v2, cudaMemcpyDeviceToHost)
COPY(cuMemcpyDtoD, _v2, cudaMemcpyDeviceToDevice)

/* CUDA_MEMCPY2D. */
struct plane_copy {
	struct {
		size_t x_bytes, y;
		unsigned type;
		void *host, *device, *array;
		size_t pitch_bytes;
	} from, to;
	size_t width_bytes, height;
};

static cudaError_t copy_plane(const struct plane_copy *plane, cudaStream_t stream)
{
	enum { TYPE_HOST = 1, TYPE_ARRAY = 3 };
	ENTER();
	NEED_VALID(plane);
	if (plane->from.type == TYPE_ARRAY || plane->to.type == TYPE_ARRAY)
		takeover_refuse("arrays in cuMemcpy2D");
	struct cudaMemcpy3DParms with = {
		.srcPos = { plane->from.x_bytes, plane->from.y, 0 },
		.srcPtr = { plane->from.type == TYPE_HOST ? plane->from.host : plane->from.device,
			    plane->from.pitch_bytes, 0, 0 },
		.dstPos = { plane->to.x_bytes, plane->to.y, 0 },
		.dstPtr = { plane->to.type == TYPE_HOST ? plane->to.host : plane->to.device,
			    plane->to.pitch_bytes, 0, 0 },
		.extent = { plane->width_bytes, plane->height, 1 },
		.kind = cudaMemcpyDefault,
	};
	struct work work;
	NEED_VALID(!work_of_copy_3d(&with, &work));
	return work_submit(&work, stream);
}

DRIVER(cuMemcpy2D_v2, copy_plane(plane, NULL), const struct plane_copy *plane)
DRIVER_ALSO(cuMemcpy2DUnaligned_v2, cuMemcpy2D_v2)
DRIVER(cuMemcpy2DAsync_v2, copy_plane(plane, stream), const struct plane_copy *plane,
       cudaStream_t stream)

static cudaError_t fill(void *to, unsigned value, unsigned value_bytes, size_t count,
			cudaStream_t stream)
{
	ENTER();
	struct work work;
	PASS(work_of_fill(&(struct cudaMemsetParams){ to, 0, value, value_bytes, count, 1 },
			  &work));
	return work_submit(&work, stream);
}

#define FILL(bits)                                                                                 \
	DRIVER(cuMemsetD##bits##_v2, fill(to, value, bits / 8, count, NULL), void *to,             \
	       uint##bits##_t value, size_t count)                                                 \
	DRIVER(cuMemsetD##bits##Async, fill(to, value, bits / 8, count, stream), void *to,         \
	       uint##bits##_t value, size_t count, cudaStream_t stream)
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
DRIVER_AS(cuStreamEndCapture, cudaStreamEndCapture)
DRIVER_AS(cuStreamIsCapturing, cudaStreamIsCapturing)
DRIVER_AS(cuEventCreate, cudaEventCreateWithFlags)
DRIVER_AS(cuEventDestroy_v2, cudaEventDestroy)
DRIVER_AS(cuEventRecord, cudaEventRecord)
DRIVER_AS(cuEventSynchronize, cudaEventSynchronize)
DRIVER_ALSO(cuEventQuery, cuEventSynchronize)
DRIVER_AS(cuEventElapsedTime, cudaEventElapsedTime)
DRIVER_ALSO(cuEventElapsedTime_v2, cuEventElapsedTime)
DRIVER_AS(cuGraphCreate, cudaGraphCreate)
DRIVER_AS(cuGraphInstantiateWithFlags, cudaGraphInstantiate)
DRIVER_AS(cuGraphLaunch, cudaGraphLaunch)
DRIVER_AS(cuGraphGetNodes, cudaGraphGetNodes)
DRIVER_AS(cuGraphDestroy, cudaGraphDestroy)
DRIVER_AS(cuGraphExecDestroy, cudaGraphExecDestroy)
