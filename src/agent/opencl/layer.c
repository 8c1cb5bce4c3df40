/* The agent as a layer of the OpenCL loader, which OPENCL_LAYERS makes it. */
#include "agent/opencl/opencl.h"

#include <CL/cl_icd.h>
#include <string.h>

enum { LAYER_API_VERSION_QUERY = 0x4240, LAYER_API_VERSION = 100 };

#define OPENCL_NAME(name) #name,
static const char *const names[] = { OPENCL_FUNCTIONS(OPENCL_NAME) };
static struct binding_cache cache;

_Static_assert((int)OPENCL_FUNCTION_COUNT <= (int)BINDING_MAX_NAMES, "room for all");

const struct binding_family opencl_family = {
	names, COUNT_OF(names), { "clGet", "clCreate", "clSet" }, &cache
};

struct binding opencl_target;
_Thread_local bool opencl_is_passing;

const struct agent_api *opencl_agent(void)
{
	const struct agent_api *agent = warpline_agent();
	return agent && agent->gpu_request()->mode != GPU_OFF ? agent : NULL;
}

EXPORT cl_int clGetLayerInfo(cl_uint query, size_t size_bytes, void *value_out, size_t *size_out)
{
	if (query != LAYER_API_VERSION_QUERY || (value_out && size_bytes < sizeof(cl_uint)))
		return CL_INVALID_VALUE;
	if (value_out)
		*(cl_uint *)value_out = LAYER_API_VERSION;
	if (size_out)
		*size_out = sizeof(cl_uint);
	return CL_SUCCESS;
}

/* Work is collected up to the end of the process, even if the program has closed the loader. */
static void keep_loaded(const void *address)
{
	Dl_info library;
	if (dladdr(address, &library) && !dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
		dlerror();
}

/* Serves one loader. The calls of a second one's users still come through the preload. */
EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out,
			  const cl_icd_dispatch **layer_out)
{
	static atomic_bool is_taken;
	static cl_icd_dispatch layer;
	if (!target || !count_out || !layer_out || !opencl_agent() ||
	    atomic_exchange(&is_taken, true))
		return CL_INVALID_VALUE;
	*count_out = MIN(count, sizeof(layer) / sizeof(void *));
	memcpy(&layer, target, *count_out * sizeof(void *));
#define TAKE_FUNCTION(name) opencl_target.functions[INDEX_##name] = (void *)layer.name;
	OPENCL_FUNCTIONS(TAKE_FUNCTION)
#define FOLLOW_FUNCTION(name) layer.name = layer.name ? layer_##name : NULL;
	OPENCL_FOLLOWED(FOLLOW_FUNCTION)
	keep_loaded(CALLER());
	*layer_out = &layer;
	return CL_SUCCESS;
}
