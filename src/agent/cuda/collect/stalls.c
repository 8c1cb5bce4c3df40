/* --gpu=sample: each multiprocessor notes, at a fixed period, where one warp is and why it waits.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/cuda/collect/profiler.h"

#define REASON_PREFIX "smsp__pcsamp_warps_issue_stalled_"

/*
 * A busy H100 then gives 8 million samples a second, of 12 bytes each, and CUPTI decodes about 30
 * million on one core. The buffer is GPU-visible memory that takes 1 ms a megabyte to set up.
 */
enum { PERIOD_LOG2 = 15, BUFFER_BYTES = 64 << 20, DECODE_PERIOD_MS = 20 };
enum { MAX_CONTEXTS = 64, MAX_REASONS = 128, PCS_AT_ONCE = 2048 };

struct pcs {
	CUpti_PCSamplingData data;
	CUpti_PCSamplingPCData items[PCS_AT_ONCE];
	CUpti_PCSamplingStallReason reasons[PCS_AT_ONCE][MAX_REASONS];
};

struct sampler {
	CUcontext context;
	uint32_t keys[MAX_REASONS]; /* by CUPTI's index of the reason; 0 for those left out */
	bool has_overflowed;
	struct pcs fetched, last; /* CUPTI fills `last` as it ends */
};

static struct {
	pthread_mutex_t lock;
	struct sampler *samplers[MAX_CONTEXTS];
	uint32_t next_key;
	bool has_failed;
} stalls = { .lock = PTHREAD_MUTEX_INITIALIZER, .next_key = CUDA_KEY_STALLS };

static void prepare(struct pcs *pcs)
{
	pcs->data = (CUpti_PCSamplingData){ .size = sizeof(pcs->data),
					    .collectNumPcs = PCS_AT_ONCE,
					    .pPcData = pcs->items };
	for (size_t i = 0; i < PCS_AT_ONCE; i++)
		pcs->items[i] = (CUpti_PCSamplingPCData){ .size = sizeof(*pcs->items),
							  .stallReason = pcs->reasons[i] };
}

static CUptiResult name_reasons(struct sampler *sampler)
{
	size_t count = 0;
	CUpti_PCSamplingGetNumStallReasonsParams number = {
		CUpti_PCSamplingGetNumStallReasonsParamsSize, NULL, sampler->context, &count
	};
	CHECK(CUPTI(PCSamplingGetNumStallReasons, &number));
	if (!count || count > MAX_REASONS)
		return CUPTI_ERROR_NOT_SUPPORTED;
	static char texts[MAX_REASONS][CUPTI_STALL_REASON_STRING_SIZE];
	char *names[MAX_REASONS];
	uint32_t indexes[MAX_REASONS];
	for (size_t i = 0; i < count; i++)
		names[i] = texts[i];
	CUpti_PCSamplingGetStallReasonsParams reasons = { CUpti_PCSamplingGetStallReasonsParamsSize,
							  NULL,
							  sampler->context,
							  count,
							  indexes,
							  names };
	CHECK(CUPTI(PCSamplingGetStallReasons, &reasons));
	for (size_t i = 0; i < count; i++) {
		/* The others count some of the same samples again. */
		if (strncmp(names[i], REASON_PREFIX, strlen(REASON_PREFIX)) != 0 ||
		    strstr(names[i], "_not_issued") || indexes[i] >= MAX_REASONS)
			continue;
		char name[CUPTI_STALL_REASON_STRING_SIZE];
		snprintf(name, sizeof(name), GPU_COST_STALL "%s", names[i] + strlen(REASON_PREFIX));
		sampler->keys[indexes[i]] = stalls.next_key++;
		session_name(sampler->keys[indexes[i]], name);
	}
	return CUPTI_SUCCESS;
}

#define SETTING(type, member, ...)                                                                 \
	{                                                                                          \
		.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##type,                 \
		.attributeData.member = { __VA_ARGS__ },                                           \
	}

static CUptiResult configure(struct sampler *sampler)
{
	CHECK(name_reasons(sampler));
	prepare(&sampler->fetched);
	prepare(&sampler->last);
	CUpti_PCSamplingConfigurationInfo settings[] = {
		SETTING(SAMPLING_DATA_BUFFER, samplingDataBufferData, &sampler->last.data),
		SETTING(SAMPLING_PERIOD, samplingPeriodData, PERIOD_LOG2),
		SETTING(HARDWARE_BUFFER_SIZE, hardwareBufferSizeData, BUFFER_BYTES),
		SETTING(COLLECTION_MODE, collectionModeData,
			CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS),
		SETTING(WORKER_THREAD_PERIODIC_SLEEP_SPAN, workerThreadPeriodicSleepSpanData,
			DECODE_PERIOD_MS),
		/* Only stopping makes CUPTI give up the last samples, however many they are. */
		SETTING(ENABLE_START_STOP_CONTROL, enableStartStopControlData, 1),
	};
	CUpti_PCSamplingConfigurationInfoParams all = { CUpti_PCSamplingConfigurationInfoParamsSize,
							NULL, sampler->context, COUNT_OF(settings),
							settings };
	CHECK(CUPTI(PCSamplingSetConfigurationAttribute, &all));
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		CHECK(settings[i].attributeStatus);
	CUpti_PCSamplingStartParams start = { CUpti_PCSamplingStartParamsSize, NULL,
					      sampler->context };
	return CUPTI(PCSamplingStart, &start);
}

static void disable(CUcontext context)
{
	CUpti_PCSamplingDisableParams disable = { CUpti_PCSamplingDisableParamsSize, NULL,
						  context };
	CUPTI(PCSamplingDisable, &disable);
}

static CUptiResult enable(CUcontext context, struct sampler **sampler_out)
{
	CUpti_PCSamplingEnableParams enable = { CUpti_PCSamplingEnableParamsSize, NULL, context };
	CHECK(CUPTI(PCSamplingEnable, &enable));
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	if (sampler)
		sampler->context = context;
	CUptiResult result = sampler ? configure(sampler) : CUPTI_ERROR_OUT_OF_MEMORY;
	if (result == CUPTI_SUCCESS) {
		*sampler_out = sampler;
	} else {
		disable(context);
		free(sampler);
	}
	return result;
}

static void send_sampling(uint64_t dropped)
{
	struct cuda_sampling sampling = { UINT64_C(1) << PERIOD_LOG2, dropped };
	session_send(CUDA_MESSAGE_SAMPLING, &sampling, sizeof(sampling), "", 0);
}

static void send_pcs(struct sampler *sampler, struct pcs *pcs)
{
	struct costs costs = { 0 };
	for (size_t i = 0; i < MIN(pcs->data.totalNumPcs, PCS_AT_ONCE); i++) {
		const CUpti_PCSamplingPCData *pc = &pcs->items[i];
		for (size_t j = 0; j < pc->stallReasonCount; j++) {
			uint32_t index = pc->stallReason[j].pcSamplingStallReasonIndex;
			if (index < MAX_REASONS && sampler->keys[index])
				costs_add(&costs, pc->cubinCrc, pc->functionName,
					  (struct cuda_cost){ pc->pcOffset, sampler->keys[index],
							      pc->stallReason[j].samples });
		}
	}
	costs_send(&costs);
	if (pcs->data.droppedSamples)
		send_sampling(pcs->data.droppedSamples);
	if (pcs->data.hardwareBufferFull && !sampler->has_overflowed)
		session.agent->note(NOTE_NOT_MEASURED, "some samples in GPU kernels",
				    "the GPU's buffer filled before CUPTI could read it",
				    "leave a CPU core free for each GPU");
	sampler->has_overflowed |= pcs->data.hardwareBufferFull;
}

static void fetch(struct sampler *sampler)
{
	CUpti_PCSamplingData *data = &sampler->fetched.data;
	CUpti_PCSamplingGetDataParams get = { CUpti_PCSamplingGetDataParamsSize, NULL,
					      sampler->context, data };
	do {
		data->totalNumPcs = data->remainingNumPcs = data->droppedSamples = 0;
		CUPTI(PCSamplingGetData, &get);
		send_pcs(sampler, &sampler->fetched);
	} while (data->totalNumPcs && data->remainingNumPcs);
}

static void finish(struct sampler *sampler)
{
	CUpti_PCSamplingStopParams stop = { CUpti_PCSamplingStopParamsSize, NULL,
					    sampler->context };
	CUPTI(PCSamplingStop, &stop);
	fetch(sampler);
	disable(sampler->context);
	send_pcs(sampler, &sampler->last);
	free(sampler);
}

static void context_created(CUcontext context)
{
	pthread_mutex_lock(&stalls.lock);
	size_t slot = 0;
	while (slot < MAX_CONTEXTS && stalls.samplers[slot])
		slot++;
	CUptiResult result = slot < MAX_CONTEXTS ? enable(context, &stalls.samplers[slot])
						 : CUPTI_ERROR_MAX_LIMIT_REACHED;
	if (result == CUPTI_SUCCESS)
		send_sampling(0);
	else if (!stalls.has_failed)
		stalls.has_failed = !profiler_check(result, GPU_SUBJECT_STALLS);
	pthread_mutex_unlock(&stalls.lock);
}

static void context_ends(CUcontext context)
{
	pthread_mutex_lock(&stalls.lock);
	for (size_t i = 0; i < MAX_CONTEXTS; i++) {
		if (stalls.samplers[i] && stalls.samplers[i]->context == context)
			finish(TAKE(stalls.samplers[i]));
	}
	pthread_mutex_unlock(&stalls.lock);
}

static void flush(bool is_last)
{
	pthread_mutex_lock(&stalls.lock);
	for (size_t i = 0; i < MAX_CONTEXTS; i++) {
		if (!stalls.samplers[i])
			continue;
		if (!is_last) {
			fetch(stalls.samplers[i]);
		} else if (CALL_DRIVER(CtxPushCurrent, stalls.samplers[i]->context) ==
			   CUDA_SUCCESS) {
			finish(TAKE(stalls.samplers[i]));
			CALL_DRIVER(CtxPopCurrent, &(CUcontext){ NULL });
		} else {
			finish(TAKE(stalls.samplers[i]));
		}
	}
	pthread_mutex_unlock(&stalls.lock);
}

const struct collector stall_collector = {
	.context_created = context_created,
	.context_ends = context_ends,
	.flush = flush,
};
