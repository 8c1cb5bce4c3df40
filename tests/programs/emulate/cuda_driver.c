/*
 * Links two modules, and runs a kernel that reads a texture as a node of a graph, all through the
 * driver API. With an argument, it calls a function that the emulator lacks.
 */
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define DO(call)                                                                                   \
	do {                                                                                       \
		CUresult result = call;                                                            \
		if (result)                                                                        \
			exit(printf("%s: %d\n", #call, result) > 0);                               \
	} while (0)

#define HEAD ".version 8.0\n.target sm_75\n.address_size 64\n"

static char kernel_text[] =
	HEAD ".extern .global .f32 scale;\n"
	     ".visible .entry read_row(.param .u64 texture, .param .u64 out) {\n"
	     ".reg .b64 t, p, o; .reg .b32 x; .reg .f32 a, b, c, d, s;\n"
	     "ld.param.u64 t, [texture]; ld.param.u64 p, [out]; mov.u32 x, %tid.x;\n"
	     "tex.2d.v4.f32.s32 {a, b, c, d}, [t, {x, 1}]; ld.global.f32 s, [scale];\n"
	     "mul.f32 a, a, s; mul.wide.u32 o, x, 4; add.s64 p, p, o; st.global.f32 [p], a; ret; }";
static char scale_text[] = HEAD ".visible .global .f32 scale = 0f437f0000;";

static CUfunction link_kernel(void)
{
	CUlinkState link;
	CUmodule module;
	CUfunction kernel;
	void *image;
	size_t size;
	DO(cuLinkCreate(0, NULL, NULL, &link));
	DO(cuLinkAddData(link, CU_JIT_INPUT_PTX, kernel_text, sizeof(kernel_text), "", 0, 0, 0));
	DO(cuLinkAddData(link, CU_JIT_INPUT_PTX, scale_text, sizeof(scale_text), "", 0, 0, 0));
	DO(cuLinkComplete(link, &image, &size));
	DO(cuModuleLoadData(&module, image));
	DO(cuLinkDestroy(link));
	DO(cuModuleGetFunction(&kernel, module, "read_row"));
	return kernel;
}

static CUtexObject make_texture(CUarray *array)
{
	static const unsigned char texels[2][4] = { { 1, 2, 3, 4 }, { 5, 6, 7, 8 } };
	CUtexObject texture;
	DO(cuArrayCreate(array, &(CUDA_ARRAY_DESCRIPTOR){ 4, 2, CU_AD_FORMAT_UNSIGNED_INT8, 1 }));
	DO(cuMemcpy2D(&(CUDA_MEMCPY2D){ .srcMemoryType = CU_MEMORYTYPE_HOST,
					.srcHost = texels,
					.srcPitch = 4,
					.dstMemoryType = CU_MEMORYTYPE_ARRAY,
					.dstArray = *array,
					.WidthInBytes = 4,
					.Height = 2 }));
	DO(cuTexObjectCreate(&texture, &(CUDA_RESOURCE_DESC){ .res.array.hArray = *array },
			     &(CUDA_TEXTURE_DESC){ 0 }, NULL));
	return texture;
}

int main(int argc, char **argv)
{
	CUcontext context;
	CUarray array;
	CUdeviceptr out;
	CUgraph graph;
	CUgraphNode nodes[3];
	CUgraphExec ready;
	float values[4];
	DO(cuInit(0));
	DO(cuDevicePrimaryCtxRetain(&context, 0));
	DO(cuCtxSetCurrent(context));
	if (argc > 1 && *argv[1])
		DO(cuMemAddressReserve(&out, 1 << 21, 0, 0, 0)); /* is refused */
	CUtexObject texture = make_texture(&array);
	DO(cuMemAlloc(&out, sizeof(values)));

	DO(cuGraphCreate(&graph, 0));
	DO(cuGraphAddMemsetNode(&nodes[0], graph, NULL, 0,
				&(CUDA_MEMSET_NODE_PARAMS){ out, 0, 0x42280000, 4, 4, 1 },
				context));
	DO(cuGraphAddKernelNode(
		&nodes[1], graph, &nodes[0], 1,
		&(CUDA_KERNEL_NODE_PARAMS){ link_kernel(), 1, 1, 1, 3, 1, 1,
					    .kernelParams = (void *[]){ &texture, &out } }));
	DO(cuGraphAddMemcpyNode(&nodes[2], graph, &nodes[1], 1,
				&(CUDA_MEMCPY3D){ .srcMemoryType = CU_MEMORYTYPE_DEVICE,
						  .srcDevice = out,
						  .dstMemoryType = CU_MEMORYTYPE_HOST,
						  .dstHost = values,
						  .WidthInBytes = sizeof(values),
						  .Height = 1,
						  .Depth = 1 },
				context));
	DO(cuGraphInstantiate(&ready, graph, 0));
	DO(cuGraphLaunch(ready, NULL));
	DO(cuStreamSynchronize(NULL));
	printf("%.0f %.0f %.0f %.0f\n", values[0], values[1], values[2], values[3]);
	DO(cuTexObjectDestroy(texture));
	DO(cuArrayDestroy(array));
	DO(cuMemFree(out));
	return 0;
}
