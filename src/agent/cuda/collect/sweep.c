#include "agent/cuda/collect/sweep.h"

enum { THREADS = 256, SECTOR_BYTES = 32, LINE_BYTES = 128, TIMES_THE_CACHE = 5 };

/* A kernel whose threads each do `action` to one of the places that are `step` bytes apart. */
#define PROGRAM(header, step, action)                                                              \
	header ".address_size 64\n"                                                                \
	       ".visible .entry warpline_sweep(.param .u64 memory) {\n"                            \
	       "  .reg .b32 %index, %thread;\n"                                                    \
	       "  .reg .b64 %address;\n"                                                           \
	       "  ld.param.u64 %address, [memory];\n"                                              \
	       "  mov.u32 %index, %ctaid.x;\n"                                                     \
	       "  mov.u32 %thread, %tid.x;\n"                                                      \
	       "  mad.lo.u32 %index, %index, 256, %thread;\n"                                      \
	       "  mad.wide.u32 %address, %index, " step ", %address;\n"                            \
	       "  " action "\n"                                                                    \
	       "  ret;\n"                                                                          \
	       "}\n"

static const char reader[] = PROGRAM(".version 7.0\n.target sm_70\n", "32",
				     "ld.volatile.global.u32 %index, [%address];");
/* Evicting the reader's lines would add a tenth to the next kernel's traffic in L2. */
static const char discarder[] =
	PROGRAM(".version 7.4\n.target sm_80\n", "128", "discard.global.L2 [%address], 128;");

static void load(const char *program, CUfunction *function_out)
{
	CUmodule module = NULL;
	if (CALL_DRIVER(ModuleLoadData, &module, program) == CUDA_SUCCESS)
		CALL_DRIVER(ModuleGetFunction, function_out, module, "warpline_sweep");
}

bool sweep_begin(struct sweep *sweep, CUdevice device)
{
	if (!sweep->reader) {
		load(reader, &sweep->reader);
		load(discarder, &sweep->discarder);
	}
	int cache_bytes = 0;
	CALL_DRIVER(DeviceGetAttribute, &cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device);
	sweep->size_bytes = (size_t)cache_bytes * TIMES_THE_CACHE;
	return sweep->reader &&
	       CALL_DRIVER(MemAlloc, &sweep->memory, sweep->size_bytes) == CUDA_SUCCESS;
}

static void launch(struct sweep *sweep, CUfunction function, size_t step_bytes)
{
	void *arguments[] = { &sweep->memory };
	CALL_DRIVER(LaunchKernel, function, sweep->size_bytes / step_bytes / THREADS, 1, 1, THREADS,
		    1, 1, 0, NULL, arguments, NULL);
}

void sweep_run(struct sweep *sweep)
{
	if (!sweep->memory)
		return;
	launch(sweep, sweep->reader, SECTOR_BYTES);
	if (sweep->discarder)
		launch(sweep, sweep->discarder, LINE_BYTES);
	CALL_DRIVER(CtxSynchronize, );
}

void sweep_end(struct sweep *sweep)
{
	if (sweep->memory)
		CALL_DRIVER(MemFree, sweep->memory);
	sweep->memory = 0;
}
