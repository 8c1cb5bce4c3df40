#include "agent/cuda/collect/profiler.h"

#include <dlfcn.h>
#include <stdlib.h>

void *profiler_driver(void)
{
	return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
}

void *profiler_find(void *library, const char *name)
{
	return library ? dlsym(library, name) : NULL;
}

bool profiler_check(CUptiResult result, const char *subject)
{
	const char *reason, *remedy;
	switch (result) {
	case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
		reason = GPU_DENIED_REASON;
		remedy = GPU_DENIED_REMEDY;
		break;
	case CUPTI_ERROR_HARDWARE_BUSY:
	case CUPTI_ERROR_NOT_COMPATIBLE:
		reason = "another process or context is using this GPU's counters";
		remedy = "measure one at a time, and pause DCGM with `dcgmi profile --pause`";
		break;
	case CUPTI_ERROR_API_NOT_IMPLEMENTED:
		reason = "this libcupti is too old for that";
		remedy = "name one of CUDA 12.6 or later in WARPLINE_CUPTI";
		break;
	default:
		return session_check(result, subject);
	}
	session.agent->note(NOTE_NOT_MEASURED, subject, reason, remedy);
	return false;
}

CUptiResult profiler_open(CUcontext context, CUdevice *device_out, const char **chip_out)
{
	PARAMETERS(CUpti_Profiler_Initialize_Params, initialize, );
	CHECK(CUPTI(ProfilerInitialize, &initialize));
	uint32_t device = 0;
	CHECK(CUPTI(GetDeviceId, context, &device));
	PARAMETERS(CUpti_Device_GetChipName_Params, chip, .deviceIndex = device);
	CHECK(CUPTI(DeviceGetChipName, &chip));
	*device_out = (CUdevice)device;
	*chip_out = chip.pChipName;
	return CUPTI_SUCCESS;
}

static CUptiResult add_metrics(struct plan *plan, CUpti_ProfilerType type, const char *chip)
{
	PARAMETERS(CUpti_Profiler_Host_Initialize_Params, host, .profilerType = type,
		   .pChipName = chip);
	CHECK(CUPTI(ProfilerHostInitialize, &host));
	plan->host = host.pHostObject;
	PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add, .pHostObject = plan->host,
		   .ppMetricNames = plan->names, .numMetrics = plan->count);
	CUptiResult result = CUPTI(ProfilerHostConfigAddMetrics, &add);
	if (result != CUPTI_SUCCESS)
		plan_deinit(plan);
	return result;
}

static void keep_known_metrics(struct plan *plan, CUpti_ProfilerType type, const char *chip)
{
	size_t kept = 0;
	for (size_t i = 0; i < plan->count; i++) {
		struct plan trial = { .names = { plan->names[i] }, .count = 1 };
		if (add_metrics(&trial, type, chip) == CUPTI_SUCCESS)
			plan->names[kept++] = plan->names[i];
		plan_deinit(&trial);
	}
	plan->count = kept;
}

CUptiResult plan_make(struct plan *plan, CUpti_ProfilerType type, const char *chip)
{
	CUptiResult result = add_metrics(plan, type, chip);
	if (result != CUPTI_SUCCESS) {
		keep_known_metrics(plan, type, chip);
		CHECK(plan->count ? add_metrics(plan, type, chip) : result);
	}
	PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, size, .pHostObject = plan->host);
	CHECK(CUPTI(ProfilerHostGetConfigImageSize, &size));
	plan->image_bytes = size.configImageSize;
	if (!(plan->image = calloc(1, plan->image_bytes)))
		return CUPTI_ERROR_OUT_OF_MEMORY;
	PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, image, .pHostObject = plan->host,
		   .configImageSize = plan->image_bytes, .pConfigImage = plan->image);
	return CUPTI(ProfilerHostGetConfigImage, &image);
}

void plan_deinit(struct plan *plan)
{
	PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, host, .pHostObject = plan->host);
	if (TAKE(plan->host))
		CUPTI(ProfilerHostDeinitialize, &host);
	free(TAKE(plan->image));
}

CUptiResult plan_evaluate(struct plan *plan, const uint8_t *data, size_t data_bytes, size_t index,
			  double *values_out)
{
	PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate,
		   .pHostObject = plan->host, .pCounterDataImage = data,
		   .counterDataImageSize = data_bytes, .rangeIndex = index,
		   .ppMetricNames = plan->names, .numMetrics = plan->count);
	evaluate.pMetricValues = values_out;
	return CUPTI(ProfilerHostEvaluateToGpuValues, &evaluate);
}

void costs_add(struct costs *costs, uint64_t cubin, const char *symbol, struct cuda_cost cost)
{
	if (!symbol || !cost.value)
		return;
	if (costs->head.count == COUNT_OF(costs->items) || cubin != costs->head.cubin ||
	    (costs->head.count && symbol != costs->symbol && strcmp(symbol, costs->symbol) != 0))
		costs_send(costs);
	costs->symbol = symbol;
	costs->head.cubin = cubin;
	costs->items[costs->head.count++] = cost;
}

void costs_send(struct costs *costs)
{
	if (!costs->head.count)
		return;
	size_t items_bytes = costs->head.count * sizeof(*costs->items);
	size_t length = strnlen(costs->symbol, CUDA_MAX_SYMBOL_BYTES);
	char *message = session.agent->reserve_waiting(
		CUDA_MESSAGE_COSTS, sizeof(costs->head) + items_bytes + length + 1);
	if (message) {
		message = mempcpy(message, &costs->head, sizeof(costs->head));
		message = mempcpy(message, costs->items, items_bytes);
		*(char *)mempcpy(message, costs->symbol, length) = '\0';
		session.agent->commit();
	}
	costs->head.count = 0;
}
