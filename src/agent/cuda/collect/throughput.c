/* --gpu=metrics: the GPU reads a few of its counters at a fixed period. */
#include <pthread.h>
#include <stdlib.h>

#include "agent/cuda/collect/profiler.h"
#include "agent/cuda/flusher.h"

/* A sample takes 20 KB and 45 µs of CPU time to evaluate, on an H100. */
enum { PERIOD_NS = 500000, SAMPLES_AT_ONCE = 128, BUFFER_BYTES = 64 << 20 };
enum { MAX_DEVICES = 64, MAX_ROUNDS = 64 };

#define METRIC(track, metric) metric,
static const char *const metrics[CUDA_THROUGHPUT_COUNT] = { CUDA_THROUGHPUTS(METRIC) };

struct sampler {
	bool was_tried, has_overflowed;
	CUpti_PmSampling_Object *object; /* NULL unless it runs */
	struct plan plan;
	uint8_t *data;
	size_t data_bytes;
	int64_t start_ns;
	uint16_t sent[CUDA_THROUGHPUT_COUNT]; /* 1 + the last percentage */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sampler samplers[MAX_DEVICES];

static CUptiResult configure(struct sampler *sampler)
{
	PARAMETERS(CUpti_PmSampling_SetConfig_Params, config, .pPmSamplingObject = sampler->object,
		   .configSize = sampler->plan.image_bytes, .pConfig = sampler->plan.image,
		   .hardwareBufferSize = BUFFER_BYTES, .samplingInterval = PERIOD_NS,
		   .triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
	if (CUPTI(PmSamplingSetConfig, &config) != CUPTI_SUCCESS) {
		/* Turing and the A100 can only count cycles, which take about a nanosecond. */
		config.triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL;
		CHECK(CUPTI(PmSamplingSetConfig, &config));
	}
	PARAMETERS(CUpti_PmSampling_GetCounterDataSize_Params, size,
		   .pPmSamplingObject = sampler->object, .pMetricNames = sampler->plan.names,
		   .numMetrics = sampler->plan.count, .maxSamples = SAMPLES_AT_ONCE);
	CHECK(CUPTI(PmSamplingGetCounterDataSize, &size));
	sampler->data_bytes = size.counterDataSize;
	if (!(sampler->data = calloc(1, sampler->data_bytes)))
		return CUPTI_ERROR_OUT_OF_MEMORY;
	sampler->start_ns = session.agent->now_ns();
	PARAMETERS(CUpti_PmSampling_Start_Params, start, .pPmSamplingObject = sampler->object);
	return CUPTI(PmSamplingStart, &start);
}

static CUptiResult enable(struct sampler *sampler, CUcontext context)
{
	CUdevice device;
	const char *chip;
	CHECK(profiler_open(context, &device, &chip));
	memcpy(sampler->plan.names, metrics, sizeof(metrics));
	sampler->plan.count = COUNT_OF(metrics);
	CHECK(plan_make(&sampler->plan, CUPTI_PROFILER_TYPE_PM_SAMPLING, chip));
	if (sampler->plan.count < COUNT_OF(metrics))
		session.agent->note(NOTE_NOT_MEASURED, "some kinds of GPU throughput",
				    "this GPU cannot sample them", NULL);
	PARAMETERS(CUpti_PmSampling_Enable_Params, enable, .deviceIndex = device);
	CHECK(CUPTI(PmSamplingEnable, &enable));
	sampler->object = enable.pPmSamplingObject;
	return configure(sampler);
}

static void disable(struct sampler *sampler)
{
	PARAMETERS(CUpti_PmSampling_Disable_Params, disable, .pPmSamplingObject = sampler->object);
	if (TAKE(sampler->object))
		CUPTI(PmSamplingDisable, &disable);
	plan_deinit(&sampler->plan);
	free(TAKE(sampler->data));
}

static CUptiResult send_sample(struct sampler *sampler, size_t index, int64_t offset_ns)
{
	PARAMETERS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, times,
		   .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->data,
		   .counterDataImageSize = sampler->data_bytes, .sampleIndex = index);
	CHECK(CUPTI(PmSamplingCounterDataGetSampleInfo, &times));
	double values[CUDA_THROUGHPUT_COUNT];
	CHECK(plan_evaluate(&sampler->plan, sampler->data, sampler->data_bytes, index, values));
	/* The first sample says that it began long before sampling did. */
	struct cuda_throughput change = {
		.time_ns = MAX((int64_t)times.startTimestamp + offset_ns, sampler->start_ns),
		.device = sampler - samplers,
	};
	for (size_t i = 0; i < sampler->plan.count; i++) {
		while (metrics[change.metric] != sampler->plan.names[i])
			change.metric++;
		if (!(values[i] >= 0 && values[i] < UINT16_MAX - 1))
			continue;
		change.percent = (uint16_t)(values[i] + 0.5);
		if (sampler->sent[change.metric] != 1 + change.percent)
			session_send(CUDA_MESSAGE_THROUGHPUT, &change, sizeof(change), "", 0);
		sampler->sent[change.metric] = 1 + change.percent;
	}
	return CUPTI_SUCCESS;
}

static CUptiResult decode(struct sampler *sampler, bool *has_more_out)
{
	PARAMETERS(CUpti_PmSampling_CounterDataImage_Initialize_Params, clear,
		   .pPmSamplingObject = sampler->object, .counterDataSize = sampler->data_bytes,
		   .pCounterData = sampler->data);
	CHECK(CUPTI(PmSamplingCounterDataImageInitialize, &clear));
	PARAMETERS(CUpti_PmSampling_DecodeData_Params, decode, .pPmSamplingObject = sampler->object,
		   .pCounterDataImage = sampler->data, .counterDataImageSize = sampler->data_bytes);
	CUptiResult result = CUPTI(PmSamplingDecodeData, &decode);
	if (decode.overflow && !sampler->has_overflowed)
		session.agent->note(NOTE_NOT_MEASURED, "GPU throughput for a part of the run",
				    "the GPU's buffer filled before it could be read",
				    "leave a CPU core free for each GPU");
	sampler->has_overflowed |= decode.overflow;
	CHECK(decode.overflow ? CUPTI_SUCCESS : result);
	*has_more_out =
		decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;

	PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, info,
		   .pCounterDataImage = sampler->data, .counterDataImageSize = sampler->data_bytes);
	CHECK(CUPTI(PmSamplingGetCounterDataInfo, &info));
	uint64_t gpu_ns = 0;
	CHECK(session.cupti.GetTimestamp(&gpu_ns));
	int64_t offset_ns = session.agent->now_ns() - (int64_t)gpu_ns;
	for (size_t i = 0; i < info.numCompletedSamples; i++)
		CHECK(send_sample(sampler, i, offset_ns));
	return CUPTI_SUCCESS;
}

static void await_sample(void)
{
	nanosleep(&(struct timespec){ 0, 2L * PERIOD_NS }, NULL);
}

/* The first sample is read at once, so that CUPTI has made all that its exit handlers destroy. */
static CUptiResult start(struct sampler *sampler, CUcontext context)
{
	CHECK(enable(sampler, context));
	await_sample();
	CUptiResult result = decode(sampler, &(bool){ false });
	flusher_exit_first();
	return result;
}

static void context_created(CUcontext context)
{
	uint32_t device = 0;
	if (!profiler_check(CUPTI(GetDeviceId, context, &device), GPU_SUBJECT_THROUGHPUT) ||
	    device >= MAX_DEVICES)
		return;
	struct sampler *sampler = &samplers[device];
	pthread_mutex_lock(&lock);
	if (!sampler->was_tried && !profiler_check(start(sampler, context), GPU_SUBJECT_THROUGHPUT))
		disable(sampler);
	sampler->was_tried = true;
	pthread_mutex_unlock(&lock);
}

static void flush(bool is_last)
{
	pthread_mutex_lock(&lock);
	for (struct sampler *sampler = samplers; sampler < samplers + MAX_DEVICES; sampler++) {
		if (!sampler->object)
			continue;
		if (is_last) {
			await_sample();
			PARAMETERS(CUpti_PmSampling_Stop_Params, stop,
				   .pPmSamplingObject = sampler->object);
			CUPTI(PmSamplingStop, &stop);
		}
		bool is_well = true, has_more = true;
		for (int round = 0; round < MAX_ROUNDS && is_well && has_more; round++)
			is_well =
				profiler_check(decode(sampler, &has_more), GPU_SUBJECT_THROUGHPUT);
		if (is_last || !is_well)
			disable(sampler);
	}
	pthread_mutex_unlock(&lock);
}

const struct collector throughput_collector = {
	.context_created = context_created,
	.flush = flush,
};
