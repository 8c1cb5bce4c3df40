/*
 * The rest of the stand-in: CUPTI's samplers and profilers, and through links to the same file
 * libcuda, libcheckpoint and NVML. Its answers are made up, but it keeps the rules that the real
 * ones were seen to have. The GPU's memory is one number, which each launch adds 1 to.
 *
 *   STAND_IN_SAMPLES  "SYMBOL OFFSET COUNT CUBIN_BYTES ..."; also the instructions that are counted
 *   STAND_IN_DENIED   counters need a permission that is missing
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cupti_activity.h>
#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter)
 */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define SUCCEEDS(name, type, ...)                                                                  \
	CUptiResult cupti##name(type *call) /* NOLINT(bugprone-macro-parentheses) */               \
	{                                                                                          \
		__VA_ARGS__;                                                                       \
		return CUPTI_SUCCESS;                                                              \
	}
#define REQUIRE(condition, error)                                                                  \
	if (!(condition))                                                                          \
	return CUPTI_ERROR_##error
#define PERMITTED REQUIRE(!getenv("STAND_IN_DENIED"), INSUFFICIENT_PRIVILEGES)

enum { PASSES = 3, MAX_PLACES = 16 };

bool stand_in_traces_kernels(void);

static struct {
	int memory, saved, pass, last_id;
	bool is_sampling, was_stopped, has_profiler, has_counts;
	uint64_t start_ns;
	size_t decoded, samples, next_place, place_count;
	struct place {
		char symbol[64];
		unsigned long offset, count, cubin;
	} places[MAX_PLACES];
} gpu;

__attribute__((constructor)) static void read_places(void)
{
	char *at = getenv("STAND_IN_SAMPLES");
	for (; at && *at && gpu.place_count < MAX_PLACES; at += *at == ' ') {
		struct place *place = &gpu.places[gpu.place_count++];
		snprintf(place->symbol, sizeof(place->symbol), "%.*s", (int)strcspn(at, " "), at);
		place->offset = strtoul(at + strcspn(at, " "), &at, 0);
		place->count = strtoul(at, &at, 0);
		place->cubin = strtoul(at, &at, 0);
	}
}

__attribute__((destructor)) static void check_memory(void)
{
	if (gpu.memory)
		printf("a replay changed the GPU's memory\n");
}

SUCCEEDS(GetCubinCrc, CUpti_GetCubinCrcParams, call->cubinCrc = call->cubinSize)
SUCCEEDS(ProfilerInitialize, CUpti_Profiler_Initialize_Params, PERMITTED)
SUCCEEDS(DeviceGetChipName, CUpti_Device_GetChipName_Params, call->pChipName = "GH100")
SUCCEEDS(ProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params,
	 call->counterAvailabilityImageSize = 8)

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
	*device = 0;
	return CUPTI_SUCCESS;
}

static const char *const reasons[] = {
	"smsp__pcsamp_sample_count", "smsp__pcsamp_warps_issue_stalled_long_scoreboard",
	"smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued"
};

SUCCEEDS(PCSamplingEnable, CUpti_PCSamplingEnableParams, PERMITTED)
SUCCEEDS(PCSamplingDisable, CUpti_PCSamplingDisableParams, )
SUCCEEDS(PCSamplingSetConfigurationAttribute, CUpti_PCSamplingConfigurationInfoParams, )
SUCCEEDS(PCSamplingStart, CUpti_PCSamplingStartParams, gpu.is_sampling = true)
SUCCEEDS(PCSamplingStop, CUpti_PCSamplingStopParams, gpu.was_stopped = gpu.is_sampling)
SUCCEEDS(PCSamplingGetNumStallReasons, CUpti_PCSamplingGetNumStallReasonsParams,
	 *call->numStallReasons = 3)

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *call)
{
	for (uint32_t i = 0; i < 3; i++) {
		call->stallReasonIndex[i] = 10 + i;
		snprintf(call->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE, "%s", reasons[i]);
	}
	return CUPTI_SUCCESS;
}

/* One place at a time, and only once sampling has stopped. */
CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *call)
{
	CUpti_PCSamplingData *data = call->pcSamplingData;
	if (!gpu.was_stopped || gpu.next_place == gpu.place_count)
		return CUPTI_SUCCESS;
	struct place *place = &gpu.places[gpu.next_place++];
	data->totalNumPcs = 1;
	data->remainingNumPcs = gpu.place_count - gpu.next_place;
	data->droppedSamples = getenv("STAND_IN_DROPS") ? 5 : 0;
	CUpti_PCSamplingPCData *pc = data->pPcData;
	pc->cubinCrc = place->cubin;
	pc->functionName = place->symbol;
	pc->pcOffset = place->offset;
	pc->stallReasonCount = 3;
	for (uint32_t i = 0; i < 3; i++)
		pc->stallReason[i] = (CUpti_PCSamplingStallReason){ 10 + i, place->count };
	return CUPTI_SUCCESS;
}

static const char *metrics[] = { "dram__bytes_read", "lts__t_requests" };
static const char *endings[] = { ".avg", ".sum" };

SUCCEEDS(ProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
	 REQUIRE(!strcmp(call->pChipName, "GH100"), INVALID_PARAMETER);
	 call->pHostObject = (void *)&gpu)
SUCCEEDS(ProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params, )
SUCCEEDS(ProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params,
	 call->configImageSize = 8)
SUCCEEDS(ProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params, )
SUCCEEDS(ProfilerHostGetBaseMetrics, CUpti_Profiler_Host_GetBaseMetrics_Params,
	 call->ppMetricNames = metrics;
	 call->numMetrics = call->metricType == CUPTI_METRIC_TYPE_COUNTER ? 2 : 0)
SUCCEEDS(ProfilerHostGetSubMetrics, CUpti_Profiler_Host_GetSubMetrics_Params,
	 call->ppSubMetrics = endings;
	 call->numOfSubmetrics = 2)
SUCCEEDS(ProfilerHostGetMetricProperties, CUpti_Profiler_Host_GetMetricProperties_Params,
	 call->pDescription = "a description")

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *call)
{
	for (size_t i = 0; i < call->numMetrics; i++)
		REQUIRE(!strstr(call->ppMetricNames[i], "raed"), INVALID_PARAMETER);
	return CUPTI_SUCCESS;
}

/* The length of the name, a quarter, and 1 more in each tenth sample. Tensor cores are idle. */
CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *call)
{
	size_t step = (gpu.decoded - gpu.samples + call->rangeIndex) / 10;
	for (size_t i = 0; i < call->numMetrics; i++) {
		const char *name = call->ppMetricNames[i];
		call->pMetricValues[i] =
			strstr(name, "tensor") ? 0 : (double)(strlen(name) + step) + 0.25;
	}
	return CUPTI_SUCCESS;
}

SUCCEEDS(PmSamplingEnable, CUpti_PmSampling_Enable_Params, call->pPmSamplingObject = (void *)&gpu)
SUCCEEDS(PmSamplingDisable, CUpti_PmSampling_Disable_Params, )
SUCCEEDS(PmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params, )
SUCCEEDS(PmSamplingStart, CUpti_PmSampling_Start_Params, cuptiGetTimestamp(&gpu.start_ns))
SUCCEEDS(PmSamplingStop, CUpti_PmSampling_Stop_Params, gpu.was_stopped = true)
SUCCEEDS(PmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params,
	 call->counterDataSize = 8)
SUCCEEDS(PmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params,
	 gpu.samples = 0)
SUCCEEDS(PmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params,
	 call->numCompletedSamples = gpu.samples)
SUCCEEDS(PmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params,
	 call->startTimestamp = gpu.start_ns +
				(gpu.decoded - gpu.samples + call->sampleIndex) * 500000)

/* Thirty samples in all, in two parts, at the end. */
CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *call)
{
	gpu.decoded += gpu.samples = gpu.was_stopped ? 15 : 0;
	if (gpu.decoded == 15)
		call->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
	return CUPTI_SUCCESS;
}

SUCCEEDS(RangeProfilerEnable, CUpti_RangeProfiler_Enable_Params, gpu.has_profiler = true;
	 call->pRangeProfilerObject = (void *)&gpu)
SUCCEEDS(RangeProfilerDisable, CUpti_RangeProfiler_Disable_Params, gpu.has_profiler = false)
SUCCEEDS(RangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params,
	 call->counterDataSize = 8)
SUCCEEDS(RangeProfilerCounterDataImageInitialize,
	 CUpti_RangeProfiler_CounterDataImage_Initialize_Params, )
SUCCEEDS(RangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params, gpu.pass = 0)
SUCCEEDS(RangeProfilerStart, CUpti_RangeProfiler_Start_Params,
	 REQUIRE(!stand_in_traces_kernels(), NOT_COMPATIBLE))
SUCCEEDS(RangeProfilerStop, CUpti_RangeProfiler_Stop_Params,
	 call->isAllPassSubmitted = ++gpu.pass == PASSES)
SUCCEEDS(RangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params, )

SUCCEEDS(SassMetricsGetProperties, CUpti_SassMetrics_GetProperties_Params,
	 call->metric.metricId = strcmp(call->pMetricName, "smsp__sass_inst_executed")
					 ? (uintptr_t)++gpu.last_id << 3
					 : 7)
SUCCEEDS(SassMetricsSetConfig, CUpti_SassMetricsSetConfig_Params,
	 REQUIRE(!gpu.has_counts, OUT_OF_MEMORY);
	 gpu.has_counts = true)
SUCCEEDS(SassMetricsEnable, CUpti_SassMetricsEnable_Params, )
SUCCEEDS(SassMetricsDisable, CUpti_SassMetricsDisable_Params, )
SUCCEEDS(SassMetricsGetDataProperties, CUpti_SassMetricsGetDataProperties_Params,
	 call->numOfPatchedInstructionRecords = gpu.has_profiler ? gpu.place_count : 0;
	 call->numOfInstances = 1)

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params *call)
{
	for (size_t i = 0; i < gpu.place_count; i++) {
		CUpti_SassMetrics_Data *record = &call->pMetricsData[i];
		record->cubinCrc = gpu.places[i].cubin;
		record->functionName = gpu.places[i].symbol;
		record->pcOffset = gpu.places[i].offset;
		record->pInstanceValues[0] =
			(CUpti_SassMetrics_InstanceValue){ 7, gpu.places[i].count };
	}
	return CUPTI_SUCCESS;
}

SUCCEEDS(CheckpointSave, void, REQUIRE(!getenv("STAND_IN_NO_ROOM"), OUT_OF_MEMORY);
	 gpu.saved = gpu.memory)
SUCCEEDS(CheckpointRestore, void, gpu.memory = gpu.saved)
SUCCEEDS(CheckpointFree, void, )

CUresult cuInit(unsigned flags)
{
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = 13000;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	*function = (void *)&gpu;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size_bytes)
{
	*address = 4096;
	return CUDA_SUCCESS;
}

/* Fails unless each run starts from the program's memory. */
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
			  void **extra)
{
	return gpu.memory++ ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

#define NVML(name, parameters, ...)                                                                \
	int nvml##name parameters                                                                  \
	{                                                                                          \
		__VA_ARGS__;                                                                       \
		return 0;                                                                          \
	}

NVML(Init_v2, (void), )
NVML(Shutdown, (void), )
NVML(DeviceGetHandleByUUID, (const char *uuid, void **device), *device = &gpu)
NVML(DeviceGetMemoryInfo_v2, (void *device, uint64_t memory[5]), memory[4] = UINT64_C(5) << 30)
NVML(DeviceGetClockInfo, (void *device, int which, unsigned *mhz), *mhz = which == 1 ? 1980 : 2619)
NVML(DeviceGetPowerUsage, (void *device, unsigned *mw), *mw = 350000)
NVML(DeviceGetTemperature, (void *device, int which, unsigned *celsius), *celsius = 61)
/* Idle, which is no throttling, and the power cap. */
NVML(DeviceGetCurrentClocksThrottleReasons, (void *device, uint64_t *bits), *bits = 0x1 | 0x4)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-non-const-parameter) */
