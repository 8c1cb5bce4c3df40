/* The driver's graphs. Where its structs are laid out as the runtime's, so are its functions. */
#include "emulate/cuda/driver.h"

DRIVER_AS(cuGraphCreate, cudaGraphCreate)
DRIVER_AS(cuGraphClone, cudaGraphClone)
DRIVER_AS(cuGraphInstantiateWithFlags, cudaGraphInstantiate)
DRIVER_ALSO(cuGraphInstantiate_v2, cuGraphInstantiateWithFlags)
DRIVER_AS(cuGraphUpload, cudaProfilerStart)
DRIVER_AS(cuGraphLaunch, cudaGraphLaunch)
DRIVER_AS(cuGraphExecUpdate_v2, cudaGraphExecUpdate)
DRIVER_AS(cuGraphDestroy, cudaGraphDestroy)
DRIVER_AS(cuGraphExecDestroy, cudaGraphExecDestroy)

DRIVER_AS(cuGraphGetNodes, cudaGraphGetNodes)
DRIVER_AS(cuGraphGetRootNodes, cudaGraphGetRootNodes)
DRIVER_AS(cuGraphNodeGetType, cudaGraphNodeGetType)
DRIVER_AS(cuGraphNodeFindInClone, cudaGraphNodeFindInClone)
DRIVER_AS(cuGraphNodeSetEnabled, cudaGraphNodeSetEnabled)
DRIVER_AS(cuGraphAddDependencies, add_edges)
DRIVER_AS(cuGraphAddDependencies_v2, add_edges_with_data)

DRIVER_AS(cuGraphAddEmptyNode, cudaGraphAddEmptyNode)
DRIVER_AS(cuGraphAddChildGraphNode, cudaGraphAddChildGraphNode)
DRIVER_AS(cuGraphAddEventRecordNode, cudaGraphAddEventRecordNode)
DRIVER_AS(cuGraphAddEventWaitNode, cudaGraphAddEventWaitNode)
DRIVER_AS(cuGraphAddMemAllocNode, cudaGraphAddMemAllocNode)
DRIVER_AS(cuGraphAddMemFreeNode, cudaGraphAddMemFreeNode)

_Static_assert(offsetof(CUDA_MEM_ALLOC_NODE_PARAMS, dptr) ==
		       offsetof(struct cudaMemAllocNodeParams, dptr),
	       "the two describe an allocation alike");

#define NODE_KIND(kind, suffix, function)                                                          \
	DRIVER_AS(cuGraphAdd##kind##Node##suffix, cudaGraphAdd##function##Node)                    \
	DRIVER_AS(cuGraph##kind##NodeSetParams##suffix, cudaGraph##function##NodeSetParams)        \
	DRIVER_AS(cuGraphExec##kind##NodeSetParams##suffix, cudaGraphExec##function##NodeSetParams)

NODE_KIND(Host, , Host)
NODE_KIND(Memset, , Memset)
NODE_KIND(Memcpy, , DriverCopy)
NODE_KIND(Kernel, _v2, DriverKernel)

cudaError_t work_of_driver_kernel(const CUDA_KERNEL_NODE_PARAMS *with, struct work *work)
{
	NEED_VALID(with && !(with->kernelParams && with->extra));
	struct bytes packed = packed_parameters(with->extra);
	return work_of_kernel(with->func ? (void *)with->func : (void *)with->kern,
			      (dim3){ with->gridDimX, with->gridDimY, with->gridDimZ },
			      (dim3){ with->blockDimX, with->blockDimY, with->blockDimZ },
			      with->sharedMemBytes, with->kernelParams,
			      packed.items ? &packed : NULL, work);
}
