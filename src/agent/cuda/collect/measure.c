#include "agent/cuda/collect/measure.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/cuda/activity.h"
#include "agent/cuda/collect/counts.h"
#include "agent/cuda/collect/sweep.h"
#include "agent/cuda/flusher.h"

enum { MAX_DEVICES = 64, MAX_PASSES = 256 };

/* CUpti_Checkpoint, whose header is C++. */
struct checkpoint {
	size_t size_bytes;
	CUcontext context;
	size_t spared_device_mb, spared_host_mb;
	uint8_t may_overwrite, optimizations;
	void *state;
};

struct gpu {
	const char *chip;
	CUdevice device;
	struct plan plan;
	struct plan
		tensor_plan; /* its passes are spent only on kernels that use the tensor cores */
	struct counts counts;
	/* The only one with counts: in any later one, CUPTI 13.0's patched code faults. */
	CUcontext counted_context;

	CUcontext context; /* that of the next two */
	struct sweep sweep;
	CUpti_RangeProfiler_Object *profiler;
};

struct replay {
	const struct launch *launch;
	struct gpu *gpu;
	struct checkpoint checkpoint;
	bool is_dirty;
	struct cuda_replay head;
	struct cuda_counter counters[PLAN_MAX_METRICS];
	size_t counter_count;
};

static struct gpu gpus[MAX_DEVICES];
static CUptiResult (*save)(struct checkpoint *), (*restore)(struct checkpoint *),
	(*discard)(struct checkpoint *);

/* It comes with libcupti, in the same folder. */
static bool load_checkpoints(void)
{
	char folder[PATH_MAX] = "", path[PATH_MAX + 32];
	dlinfo(session.library, RTLD_DI_ORIGIN, folder);
	snprintf(path, sizeof(path), "%s/libcheckpoint.so", folder);
	void *library = dlopen(path, RTLD_LAZY);
	save = profiler_find(library, "cuptiCheckpointSave");
	restore = profiler_find(library, "cuptiCheckpointRestore");
	discard = profiler_find(library, "cuptiCheckpointFree");
	if (save && restore && discard)
		return true;
	session.agent->note(
		NOTE_NOT_MEASURED, GPU_SUBJECT_COUNTERS,
		"libcheckpoint.so, which undoes a replay, is not beside libcupti",
		"name the libcupti of a whole toolkit or pip package in WARPLINE_CUPTI");
	return false;
}

static bool plan_holds(const struct plan *plan, const char *name)
{
	for (size_t i = 0; i < plan->count; i++) {
		if (!strcmp(plan->names[i], name))
			return true;
	}
	return false;
}

static CUptiResult make_plan(struct gpu *gpu, CUcontext context)
{
	const struct gpu_request *request = session.agent->gpu_request();
	struct plan *plan = &gpu->plan;
	for (enum gpu_counter i = 0; i < GPU_TENSOR_FP8; i++)
		plan->names[plan->count++] = gpu_counter_name(i);
	for (size_t i = 0; i < request->metric_count; i++) {
		if (!plan_holds(plan, request->metrics[i]))
			plan->names[plan->count++] = request->metrics[i];
	}
	struct plan *tensor = &gpu->tensor_plan;
	for (enum gpu_counter i = GPU_TENSOR_FP8; i <= GPU_TENSOR_FP64; i++) {
		if (!plan_holds(plan, gpu_counter_name(i)))
			tensor->names[tensor->count++] = gpu_counter_name(i);
	}
	if (tensor->count &&
	    plan_make(tensor, CUPTI_PROFILER_TYPE_RANGE_PROFILER, gpu->chip) != CUPTI_SUCCESS)
		tensor->count = 0;
	if (profiler_check(counts_configure(&gpu->counts, gpu->device, gpu->chip, plan),
			   GPU_SUBJECT_COUNTS))
		gpu->counted_context = context;
	struct plan wanted = *plan;
	CHECK(plan_make(plan, CUPTI_PROFILER_TYPE_RANGE_PROFILER, gpu->chip));
	for (size_t i = 0; i < request->metric_count; i++) {
		if (plan_holds(&wanted, request->metrics[i]) &&
		    !plan_holds(plan, request->metrics[i]))
			session.agent->note(NOTE_NOT_MEASURED, request->metrics[i],
					    "this GPU has no such metric",
					    "`warpline doctor --metrics` lists those that it has");
	}
	return CUPTI_SUCCESS;
}

static void disable_profiler(struct gpu *gpu)
{
	PARAMETERS(CUpti_RangeProfiler_Disable_Params, disable,
		   .pRangeProfilerObject = gpu->profiler);
	if (TAKE(gpu->profiler))
		CUPTI(RangeProfilerDisable, &disable);
}

/* A profiler that is used again adds the last launch's FLOPs to the next one's. */
static CUptiResult renew_profiler(struct gpu *gpu)
{
	disable_profiler(gpu);
	PARAMETERS(CUpti_RangeProfiler_Enable_Params, enable, .ctx = gpu->context);
	CHECK(CUPTI(RangeProfilerEnable, &enable));
	gpu->profiler = enable.pRangeProfilerObject;
	return CUPTI_SUCCESS;
}

static void leave_context(struct gpu *gpu)
{
	disable_profiler(gpu);
	gpu->context = NULL;
	gpu->sweep = (struct sweep){ 0 };
}

static CUptiResult open_gpu(CUcontext context, struct gpu **gpu_out)
{
	CUdevice device;
	const char *chip;
	CHECK(profiler_open(context, &device, &chip));
	if (device >= MAX_DEVICES)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	struct gpu *gpu = *gpu_out = &gpus[device];
	if (!gpu->chip) {
		gpu->chip = chip;
		gpu->device = device;
		CHECK(make_plan(gpu, context));
		flusher_exit_first();
	}
	if (gpu->context != context)
		leave_context(gpu);
	gpu->context = context;
	return renew_profiler(gpu);
}

static CUptiResult undo(struct replay *replay)
{
	if (replay->is_dirty)
		CHECK(restore(&replay->checkpoint));
	replay->is_dirty = false;
	return CUPTI_SUCCESS;
}

static CUptiResult run(struct replay *replay)
{
	replay->is_dirty = true;
	replay->head.runs++;
	return launch_run(replay->launch);
}

static CUptiResult run_passes(struct replay *replay)
{
	CUpti_RangeProfiler_Object *profiler = replay->gpu->profiler;
	for (int pass = 0; pass < MAX_PASSES; pass++) {
		CHECK(undo(replay));
		sweep_run(&replay->gpu->sweep);
		PARAMETERS(CUpti_RangeProfiler_Start_Params, start,
			   .pRangeProfilerObject = profiler);
		CHECK(CUPTI(RangeProfilerStart, &start));
		CUptiResult result = run(replay);
		PARAMETERS(CUpti_RangeProfiler_Stop_Params, stop, .pRangeProfilerObject = profiler);
		CUptiResult stopped = CUPTI(RangeProfilerStop, &stop);
		CHECK(result);
		CHECK(stopped);
		if (stop.isAllPassSubmitted) {
			PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode,
				   .pRangeProfilerObject = profiler);
			return CUPTI(RangeProfilerDecodeData, &decode);
		}
	}
	return CUPTI_ERROR_MAX_LIMIT_REACHED;
}

static uint64_t key_of(const char *name)
{
	/* The top bit is for kernels, and the low keys are taken. */
	return (launch_hash(name) >> 2) | CUDA_KEY_COUNTERS;
}

static void add_counter(struct replay *replay, const char *name, int64_t value)
{
	uint64_t key = key_of(name);
	session_name(key, name);
	replay->counters[replay->counter_count++] = (struct cuda_counter){ key, value };
}

static CUptiResult collect_into(struct replay *replay, struct plan *plan, uint8_t *data,
				size_t data_bytes)
{
	CUpti_RangeProfiler_Object *profiler = replay->gpu->profiler;
	PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, clear,
		   .pRangeProfilerObject = profiler, .counterDataSize = data_bytes,
		   .pCounterData = data);
	CHECK(CUPTI(RangeProfilerCounterDataImageInitialize, &clear));
	PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, config, .pRangeProfilerObject = profiler,
		   .configSize = plan->image_bytes, .pConfig = plan->image,
		   .counterDataImageSize = data_bytes, .pCounterDataImage = data,
		   .range = CUPTI_AutoRange, .replayMode = CUPTI_UserReplay, .maxRangesPerPass = 1,
		   .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
	CHECK(CUPTI(RangeProfilerSetConfig, &config));
	CHECK(run_passes(replay));
	double values[PLAN_MAX_METRICS];
	CHECK(plan_evaluate(plan, data, data_bytes, 0, values));
	for (size_t i = 0; i < plan->count; i++) {
		double value = values[i] * (double)gpu_metric_scale(plan->names[i]);
		/* Not a number where a ratio has nothing to divide by. */
		if (value > -9e18 && value < 9e18)
			add_counter(replay, plan->names[i],
				    (int64_t)(value + (value < 0 ? -0.5 : 0.5)));
	}
	return CUPTI_SUCCESS;
}

static CUptiResult collect(struct replay *replay, struct plan *plan)
{
	PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, size,
		   .pRangeProfilerObject = replay->gpu->profiler, .pMetricNames = plan->names,
		   .numMetrics = plan->count, .maxNumOfRanges = 1, .maxNumRangeTreeNodes = 1);
	CHECK(CUPTI(RangeProfilerGetCounterDataSize, &size));
	uint8_t *data = calloc(1, size.counterDataSize);
	CUptiResult result = data ? collect_into(replay, plan, data, size.counterDataSize)
				  : CUPTI_ERROR_OUT_OF_MEMORY;
	free(data);
	return result;
}

static bool was_zero(const struct replay *replay, enum gpu_counter counter)
{
	uint64_t key = key_of(gpu_counter_name(counter));
	for (size_t i = 0; i < replay->counter_count; i++) {
		if (replay->counters[i].metric == key)
			return !replay->counters[i].value;
	}
	return false;
}

static CUptiResult collect_tensor_work(struct replay *replay)
{
	struct plan *plan = &replay->gpu->tensor_plan;
	bool was_idle =
		was_zero(replay, GPU_MATRIX_CYCLES) && was_zero(replay, GPU_FP64_MATRIX_CYCLES);
	if (plan->count && !was_idle) {
		CHECK(renew_profiler(replay->gpu));
		return collect(replay, plan);
	}
	for (size_t i = 0; i < plan->count; i++)
		add_counter(replay, plan->names[i], 0);
	return CUPTI_SUCCESS;
}

/* CUPTI 13.0 counts nothing, and traces no more, unless the range profiler is enabled meanwhile. */
static CUptiResult count_instructions(struct replay *replay)
{
	struct counts *counts = &replay->gpu->counts;
	CHECK(undo(replay));
	CHECK(counts_begin(counts, replay->launch->context));
	CUptiResult result = run(replay);
	CUptiResult ended = counts_end(counts, replay->launch->context, result == CUPTI_SUCCESS);
	replay->head.is_counted = counts->has_any;
	for (size_t i = 0; i < counts->count && counts->has_any; i++) {
		if (counts->items[i].counter)
			add_counter(replay, counts->items[i].counter,
				    (int64_t)counts->items[i].total);
	}
	CHECK(result);
	return ended == CUPTI_SUCCESS && !counts->has_any ? CUPTI_ERROR_NOT_READY : ended;
}

/* Each trouble is noted once, since it will likely come with every launch. */
enum trouble { NO_CHECKPOINT, NO_COUNTERS, NO_COUNTS, NO_SWEEP, LATER_CONTEXT, FAILED_LAUNCH };

static bool is_new(enum trouble trouble)
{
	static unsigned noted;
	bool was_noted = noted >> trouble & 1;
	noted |= 1u << trouble;
	return !was_noted;
}

static bool check(const struct replay *replay, CUptiResult result, enum trouble trouble)
{
	if (result == LAUNCH_FAILED && is_new(FAILED_LAUNCH)) {
		char name[100], reason[160];
		launch_name(replay->launch, sizeof(name), name);
		snprintf(reason, sizeof(reason), "%s failed while it was replayed", name);
		session.agent->note(
			NOTE_NOT_MEASURED, GPU_SUBJECT_COUNTERS, reason,
			"if it works without --gpu=counters, choose others with --kernel");
	} else if (result != LAUNCH_FAILED && result != CUPTI_SUCCESS && is_new(trouble)) {
		profiler_check(result,
			       trouble == NO_COUNTS ? GPU_SUBJECT_COUNTS : GPU_SUBJECT_COUNTERS);
	}
	return result == CUPTI_SUCCESS;
}

static bool replay_all(struct replay *replay)
{
	struct gpu *gpu = replay->gpu;
	if (!sweep_begin(&gpu->sweep, gpu->device) && is_new(NO_SWEEP))
		session.agent->note(NOTE_METHOD,
				    "Counters of the GPU's memory traffic may be too high",
				    "its cache could not be emptied before a replay",
				    "leave a few hundred megabytes of its memory free");
	if (!check(replay, save(&replay->checkpoint), NO_CHECKPOINT))
		return true;
	CUptiResult result = collect(replay, &gpu->plan);
	if (result == CUPTI_SUCCESS && !replay->counter_count)
		result = CUPTI_ERROR_NOT_READY;
	if (result == CUPTI_SUCCESS)
		result = collect_tensor_work(replay);
	if (!check(replay, result, NO_COUNTERS))
		disable_profiler(gpu);
	else if (gpu->counted_context == gpu->context)
		check(replay, result = count_instructions(replay), NO_COUNTS);
	else if (gpu->counts.has_any && is_new(LATER_CONTEXT))
		session.agent->note(NOTE_NOT_MEASURED, GPU_SUBJECT_COUNTS,
				    "CUPTI can count them only in the first context on a GPU",
				    "choose kernels of one context with --kernel");
	bool is_restored = undo(replay) == CUPTI_SUCCESS;
	discard(&replay->checkpoint);
	if (!is_restored && result != LAUNCH_FAILED)
		session.agent->note(NOTE_METHOD, "The program's results may be wrong",
				    "the GPU's memory could not be restored after a replay",
				    "choose other kernels with --kernel");
	if (replay->counter_count)
		session_send(CUDA_MESSAGE_REPLAY, &replay->head, sizeof(replay->head),
			     replay->counters, replay->counter_count * sizeof(*replay->counters));
	return is_restored && result != CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}

bool measure_launch(const struct launch *launch)
{
	struct replay replay = {
		.launch = launch,
		.checkpoint = { .size_bytes = sizeof(struct checkpoint),
				.context = launch->context,
				.spared_device_mb = 512,
				.spared_host_mb = 1024 },
		.head = { .correlation = launch->correlation },
	};
	/* Tracing adds instructions to a kernel, and keeps CUPTI from counting them. */
	activity_pause();
	bool goes_on =
		profiler_check(open_gpu(launch->context, &replay.gpu), GPU_SUBJECT_COUNTERS) &&
		replay.gpu && (save || load_checkpoints()) && replay_all(&replay);
	if (replay.gpu)
		sweep_end(&replay.gpu->sweep);
	if (!goes_on)
		measure_end(NULL);
	activity_resume();
	return goes_on;
}

void measure_end(CUcontext context)
{
	for (struct gpu *gpu = gpus; gpu < gpus + MAX_DEVICES; gpu++) {
		if (!context || gpu->context == context)
			leave_context(gpu);
		/* A later context may get the same address. */
		if (gpu->counted_context == context)
			gpu->counted_context = NULL;
	}
}
