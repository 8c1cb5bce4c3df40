#include "agent/cuda/collect/sweep.h"

enum { THREADS = 256, SECTOR_BYTES = 32, TIMES_THE_CACHE = 5 };

static const char program[] = ".version 7.0\n"
			      ".target sm_70\n"
			      ".address_size 64\n"
			      ".visible .entry warpline_sweep(.param .u64 memory) {\n"
			      "  .reg .b32 %index, %thread;\n"
			      "  .reg .b64 %address;\n"
			      "  ld.param.u64 %address, [memory];\n"
			      "  mov.u32 %index, %ctaid.x;\n"
			      "  mov.u32 %thread, %tid.x;\n"
			      "  mad.lo.u32 %index, %index, 256, %thread;\n"
			      "  mad.wide.u32 %address, %index, 32, %address;\n"
			      "  ld.volatile.global.u32 %index, [%address];\n"
			      "  ret;\n"
			      "}\n";

bool sweep_begin(struct sweep *sweep, CUdevice device)
{
	CUmodule module = NULL;
	if (!sweep->function && DRIVER(ModuleLoadData, &module, program) == CUDA_SUCCESS)
		DRIVER(ModuleGetFunction, &sweep->function, module, "warpline_sweep");
	int cache_bytes = 0;
	DRIVER(DeviceGetAttribute, &cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device);
	sweep->size_bytes = (size_t)cache_bytes * TIMES_THE_CACHE;
	return sweep->function &&
	       DRIVER(MemAlloc, &sweep->memory, sweep->size_bytes) == CUDA_SUCCESS;
}

void sweep_run(struct sweep *sweep)
{
	void *arguments[] = { &sweep->memory };
	if (sweep->memory &&
	    DRIVER(LaunchKernel, sweep->function, sweep->size_bytes / SECTOR_BYTES / THREADS, 1, 1,
		   THREADS, 1, 1, 0, NULL, arguments, NULL) == CUDA_SUCCESS)
		DRIVER(CtxSynchronize, );
}

void sweep_end(struct sweep *sweep)
{
	if (sweep->memory)
		DRIVER(MemFree, sweep->memory);
	sweep->memory = 0;
}
