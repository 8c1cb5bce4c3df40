#include "agent/cuda/collectors.h"

#include <cupti_pcsampling.h>
#include <dlfcn.h>

#include "format/cuda_kernel_messages.h"

enum { PIECE_BYTES = 30000 };

struct collector collector;

static __typeof__(&cuptiGetCubinCrc) get_checksum; /* NULL unless code is kept */

#ifdef WARPLINE_COLLECTORS
#include "agent/cuda/collect/profiler.h"

static void start_collector(enum gpu_mode mode)
{
	collector = mode == GPU_SAMPLE	  ? stall_collector
		    : mode == GPU_METRICS ? throughput_collector
					  : replay_collector;
}
#else
static void start_collector(enum gpu_mode mode)
{
	session.agent->note(NOTE_NOT_MEASURED,
			    mode == GPU_SAMPLE	  ? GPU_SUBJECT_STALLS
			    : mode == GPU_METRICS ? GPU_SUBJECT_THROUGHPUT
						  : GPU_SUBJECT_COUNTERS,
			    "Warpline was built with CUPTI headers older than 12.6",
			    "build it with newer ones");
}
#endif

void collectors_start(void)
{
	enum gpu_mode mode = session.agent->gpu_request()->mode;
	if (mode <= GPU_TRACE)
		return;
	if (gpu_mode_keeps_code(mode))
		get_checksum = dlsym(session.library, "cuptiGetCubinCrc");
	start_collector(mode);
	session.cupti.EnableCallback(1, session.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
				     CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
}

static void send_code(const char *cubin, size_t size_bytes)
{
	CUpti_GetCubinCrcParams checksum = { CUpti_GetCubinCrcParamsSize, size_bytes, cubin, 0 };
	if (!get_checksum || size_bytes > CUDA_MAX_CUBIN_BYTES || get_checksum(&checksum))
		return;
	for (size_t at = 0; at < size_bytes; at += PIECE_BYTES) {
		struct cuda_code piece = { checksum.cubinCrc, size_bytes, at };
		session_send(CUDA_MESSAGE_CODE, &piece, sizeof(piece), cubin + at,
			     MIN(size_bytes - at, PIECE_BYTES));
	}
}

void collectors_on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
	const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
	if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED && module->pCubin) {
		send_code(module->pCubin, module->cubinSize);
		if (collector.module_loaded)
			collector.module_loaded(module->pCubin, module->cubinSize);
	} else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED && collector.context_created) {
		collector.context_created(resource->context);
	} else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING && collector.context_ends) {
		collector.context_ends(resource->context);
	}
}
