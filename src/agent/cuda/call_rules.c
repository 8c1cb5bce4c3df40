#include "agent/cuda/call_rules.h"

#include <string.h>

#include <cupti.h>

#include "format/cuda_messages.h"
#include "format/schema.h"

#define AT(function, field) (1 + offsetof(function##_params, field))
/* For functions newer than CUDA 12.0, whose parameters each take 8 bytes; from 0. */
#define WORD(position) (1 + 8 * (position))

#define RULE(text, span, ...)                                                                      \
	{                                                                                          \
		.name = (text), .kind = SPAN_##span, __VA_ARGS__                                   \
	}
#define DOES(function, span, what, ...)                                                            \
	RULE(#function, span, .action = CUDA_ACTION_##what, __VA_ARGS__)
#define QUEUES(function, span, what, ...)                                                          \
	RULE(#function, span, .action = CUDA_ACTION_##what, .stream = AT(function, hStream),       \
	     __VA_ARGS__)
#define COPY(function)                                                                             \
	RULE(#function, TRANSFER, .action = CUDA_ACTION_TRANSFER, .flags = RULE_BLOCKING,          \
	     .bytes = AT(function, ByteCount))
#define COPY_ASYNC(function) QUEUES(function, TRANSFER, TRANSFER, .bytes = AT(function, ByteCount))
#define TRANSFER(text, ...) RULE(text, TRANSFER, .action = CUDA_ACTION_TRANSFER, __VA_ARGS__)
#define ALLOCATE(function, where, size, ...)                                                       \
	DOES(function, ALLOCATION, ALLOCATE, .memory = CUDA_MEMORY_##where, .object = WORD(0),     \
	     .bytes = AT(function, size), __VA_ARGS__)
#define FREE(function) DOES(function, ALLOCATION, FREE, .object = WORD(0))

/* The first that matches counts. */
static const struct call_rule rules[] = {
	QUEUES(cuLaunchKernel, LAUNCH, KERNEL, ),
	QUEUES(cuLaunchCooperativeKernel, LAUNCH, KERNEL, ),
	DOES(cuLaunchKernelEx, LAUNCH, KERNEL, .flags = RULE_STREAM_IN_CONFIG),
	QUEUES(cuGraphLaunch, LAUNCH, GRAPH, .object = AT(cuGraphLaunch, hGraph)),
	RULE("cuLaunchHostFunc*", CALL, ),
	RULE("cuLaunch*", LAUNCH, .action = CUDA_ACTION_GRAPH),
	RULE("cuGraphLaunch*", LAUNCH, .action = CUDA_ACTION_GRAPH),

	COPY(cuMemcpy),
	COPY(cuMemcpyPeer),
	COPY(cuMemcpyHtoD_v2),
	COPY(cuMemcpyDtoH_v2),
	COPY(cuMemcpyDtoD_v2),
	COPY_ASYNC(cuMemcpyAsync),
	COPY_ASYNC(cuMemcpyPeerAsync),
	COPY_ASYNC(cuMemcpyHtoDAsync_v2),
	COPY_ASYNC(cuMemcpyDtoHAsync_v2),
	COPY_ASYNC(cuMemcpyDtoDAsync_v2),
	COPY_ASYNC(cuMemcpyHtoAAsync_v2),
	COPY_ASYNC(cuMemcpyAtoHAsync_v2),
	QUEUES(cuMemcpy2DAsync_v2, TRANSFER, TRANSFER, ),
	QUEUES(cuMemcpy3DAsync_v2, TRANSFER, TRANSFER, ),
	QUEUES(cuMemcpy3DPeerAsync, TRANSFER, TRANSFER, ),
	TRANSFER("cuMemcpyBatchAsync", .stream = WORD(8)),
	TRANSFER("cuMemcpyBatchAsync_v2", .stream = WORD(7)),
	TRANSFER("cuMemcpy3DBatchAsync", .stream = WORD(4)),
	TRANSFER("cuMemcpy3DBatchAsync_v2", .stream = WORD(3)),
	TRANSFER("cuMemcpyWithAttributesAsync", .stream = WORD(4), .bytes = WORD(2)),
	TRANSFER("cuMemcpy3DWithAttributesAsync", .stream = WORD(2)),
	TRANSFER("cuMemcpy*", .flags = RULE_BLOCKING),
	QUEUES(cuMemsetD8Async, TRANSFER, TRANSFER, .bytes = AT(cuMemsetD8Async, N)),
	QUEUES(cuMemsetD16Async, TRANSFER, TRANSFER, ),
	QUEUES(cuMemsetD32Async, TRANSFER, TRANSFER, ),
	QUEUES(cuMemsetD2D8Async, TRANSFER, TRANSFER, ),
	QUEUES(cuMemsetD2D16Async, TRANSFER, TRANSFER, ),
	QUEUES(cuMemsetD2D32Async, TRANSFER, TRANSFER, ),
	TRANSFER("cuMemsetD8_v2", .flags = RULE_BLOCKING, .bytes = AT(cuMemsetD8_v2, N)),
	TRANSFER("cuMemset*", .flags = RULE_BLOCKING),
	RULE("cuMemPrefetch*", TRANSFER, ),

	ALLOCATE(cuMemAlloc_v2, DEVICE, bytesize, ),
	ALLOCATE(cuMemAllocAsync, DEVICE, bytesize, ),
	ALLOCATE(cuMemAllocFromPoolAsync, DEVICE, bytesize, ),
	ALLOCATE(cuMemAllocPitch_v2, DEVICE, WidthInBytes, .rows = AT(cuMemAllocPitch_v2, Height)),
	ALLOCATE(cuMemCreate, DEVICE, size, ),
	ALLOCATE(cuMemAllocManaged, MANAGED, bytesize, ),
	ALLOCATE(cuMemAllocHost_v2, PINNED, bytesize, ),
	ALLOCATE(cuMemHostAlloc, PINNED, bytesize, ),
	FREE(cuMemFree_v2),
	FREE(cuMemFreeAsync),
	FREE(cuMemFreeHost),
	FREE(cuMemRelease),
	RULE("cuMemHostRegister*", ALLOCATION, ),
	RULE("cuMemHostUnregister", ALLOCATION, ),
	RULE("cuArrayCreate*", ALLOCATION, ),
	RULE("cuArray3DCreate*", ALLOCATION, ),
	RULE("cuArrayDestroy", ALLOCATION, ),

	QUEUES(cuEventRecord, CALL, RECORD_EVENT, .object = AT(cuEventRecord, hEvent)),
	QUEUES(cuEventRecordWithFlags, CALL, RECORD_EVENT,
	       .object = AT(cuEventRecordWithFlags, hEvent)),
	QUEUES(cuStreamWaitEvent, CALL, AWAIT_EVENT, .object = AT(cuStreamWaitEvent, hEvent)),
	DOES(cuEventSynchronize, SYNC, SYNC_EVENT, .object = AT(cuEventSynchronize, hEvent)),
	QUEUES(cuStreamSynchronize, SYNC, SYNC_STREAM, ),
	DOES(cuCtxSynchronize, SYNC, SYNC_CONTEXT, ),
	DOES(cuCtxSynchronize_v2, SYNC, SYNC_CONTEXT, .object = WORD(0)),
	RULE("cuStreamBeginCapture*", CALL, .action = CUDA_ACTION_BEGIN_CAPTURE, .stream = WORD(0)),
	RULE("cuStreamEndCapture*", CALL, .action = CUDA_ACTION_END_CAPTURE, .stream = WORD(0)),
	QUEUES(cuStreamDestroy_v2, CALL, END_STREAM, ),

	/* These can take long. */
	RULE("cuCtxCreate*", CALL, ),
	RULE("cuCtxDestroy*", CALL, ),
	RULE("cuDevicePrimaryCtxRetain", CALL, ),
	RULE("cuModuleLoad*", CALL, ),
	RULE("cuLibraryLoad*", CALL, ),
	RULE("cuGraphInstantiate*", CALL, ),

	/* The runtime's calls give the name, times and stack; the driver's inside them the rest. */
	RULE("cudaLaunchHostFunc*", CALL, ),
	RULE("cudaLaunch*", LAUNCH, ),
	RULE("__cudaLaunchKernel*", LAUNCH, ),
	RULE("cudaGraphLaunch*", LAUNCH, ),
	RULE("cudaMemcpy*", TRANSFER, ),
	RULE("cudaMemset*", TRANSFER, ),
	RULE("cudaMemPrefetch*", TRANSFER, ),
	RULE("cudaMalloc*", ALLOCATION, ),
	RULE("cudaFree*", ALLOCATION, ),
	RULE("cudaHostAlloc*", ALLOCATION, ),
	RULE("cudaHostRegister*", ALLOCATION, ),
	RULE("cudaHostUnregister*", ALLOCATION, ),
	/* CUDA 13 makes a call inside this one that a CUPTI 12 cannot name. */
	RULE("cudaDeviceSynchronize*", SYNC, .action = CUDA_ACTION_SYNC_CONTEXT),
	RULE("cudaStreamSynchronize*", SYNC, ),
	RULE("cudaEventSynchronize*", SYNC, ),
	RULE("cudaEventRecord*", CALL, ),
	RULE("cudaStreamWaitEvent*", CALL, ),
	RULE("cudaStreamBeginCapture*", CALL, ),
	RULE("cudaStreamEndCapture*", CALL, ),
	RULE("cudaStreamDestroy*", CALL, ),
	RULE("cudaGraphInstantiate*", CALL, ),
	RULE("cudaDeviceReset*", CALL, ),
};

const struct call_rule *call_rule_find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(rules); i++) {
		size_t length = strlen(rules[i].name);
		bool is_prefix = rules[i].name[length - 1] == '*';
		if (!strncmp(name, rules[i].name, is_prefix ? length - 1 : length + 1))
			return &rules[i];
	}
	return NULL;
}
