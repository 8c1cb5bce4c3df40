/*
 * OpenCL calls reach the agent by two ways: as a layer of the loader, which also sees programs that
 * look its functions up themselves, and as preloaded functions, for loaders that have no layers.
 */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "agent/core/api.h"
#include "agent/core/binding.h"
#include "agent/core/system.h"

/* clang-format off */
#define OPENCL_FOLLOWED(X) \
	X(clCreateCommandQueue) X(clCreateCommandQueueWithProperties) X(clGetCommandQueueInfo) \
	X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent) \
	X(clGetEventProfilingInfo) X(clFinish) X(clWaitForEvents) X(clCreateContext) \
	X(clCreateContextFromType) X(clBuildProgram) X(clCompileProgram) X(clLinkProgram) \
	X(clCreateBuffer) X(clEnqueueNDRangeKernel) X(clEnqueueTask) X(clEnqueueReadBuffer) \
	X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer) \
	X(clEnqueueReadBufferRect) X(clEnqueueWriteBufferRect) X(clEnqueueCopyBufferRect) \
	X(clEnqueueReadImage) X(clEnqueueWriteImage) X(clEnqueueCopyImage) \
	X(clEnqueueFillImage) X(clEnqueueCopyImageToBuffer) X(clEnqueueCopyBufferToImage) \
	X(clEnqueueMapBuffer) X(clEnqueueMapImage) X(clEnqueueUnmapMemObject) \
	X(clEnqueueMigrateMemObjects) X(clEnqueueSVMMemcpy) X(clEnqueueSVMMemFill) \
	X(clEnqueueSVMMap) X(clEnqueueSVMUnmap)
#define OPENCL_FUNCTIONS(X) \
	OPENCL_FOLLOWED(X) X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) \
	X(clGetKernelInfo) X(clGetImageInfo) X(clGetEventInfo) X(clRetainEvent)
/* clang-format on */

#define OPENCL_INDEX(name) INDEX_##name,
enum { OPENCL_FUNCTIONS(OPENCL_INDEX) OPENCL_FUNCTION_COUNT };

#define OPENCL_LAYER_FUNCTION(name) __typeof__(name) layer_##name;
OPENCL_FOLLOWED(OPENCL_LAYER_FUNCTION)

extern const struct binding_family opencl_family;

/* What lies under the layer. */
extern struct binding opencl_target;

/* Set while the agent's own call is on its way through the loader, so that the layer lets it by. */
extern _Thread_local bool opencl_is_passing;

/* NULL unless OpenCL is traced. */
const struct agent_api *opencl_agent(void);

#define OPENCL_NEXT(cl, name) ((__typeof__(&(name)))(cl)->functions[INDEX_##name])

/* Calls the real function. */
#define CL(cl, name, ...)                                                                          \
	({                                                                                         \
		opencl_is_passing = (cl) != &opencl_target;                                        \
		__auto_type result_ = OPENCL_NEXT(cl, name)(__VA_ARGS__);                          \
		opencl_is_passing = false;                                                         \
		result_;                                                                           \
	})

#define LIST(...) __VA_ARGS__

/*
 * Defines both ways in, and begins the function that they share, which also has `cl` to call. A
 * program that only asked whether the function exists may call it with no loader there.
 */
#define ENTRY(type, name, parameters, arguments)                                                   \
	static type follow_##name(const struct binding *cl, LIST parameters);                      \
	EXPORT type name parameters                                                                \
	{                                                                                          \
		const struct binding *cl = binding_find(&opencl_family, CALLER());                 \
		if (!OPENCL_NEXT(cl, name))                                                        \
			return _Generic((type)0, cl_int : CL_INVALID_OPERATION, default : NULL);   \
		return follow_##name(cl, LIST arguments);                                          \
	}                                                                                          \
	type layer_##name parameters                                                               \
	{                                                                                          \
		if (!opencl_is_passing)                                                            \
			return follow_##name(&opencl_target, LIST arguments);                      \
		opencl_is_passing = false;                                                         \
		return OPENCL_NEXT(&opencl_target, name)(LIST arguments);                          \
	}                                                                                          \
	static type follow_##name(const struct binding *cl, LIST parameters)
