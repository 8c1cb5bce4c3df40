#include "agent/cuda/collect/counts.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const costs_and_metrics[][2] = {
	{ GPU_COST_WARPS, "smsp__sass_inst_executed" },
	{ GPU_COST_THREADS, "smsp__sass_thread_inst_executed" },
	{ GPU_COST_THREADS_ON, "smsp__sass_thread_inst_executed_pred_on" },
	{ GPU_COST_SECTORS, "smsp__sass_sectors_mem_global" },
	{ GPU_COST_IDEAL_SECTORS, "smsp__sass_sectors_mem_global_ideal" },
	{ GPU_COST_LOCAL_SECTORS, "smsp__sass_sectors_mem_local" },
	{ GPU_COST_WAVEFRONTS, "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared" },
	{ GPU_COST_IDEAL_WAVEFRONTS, "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal" },
	{ GPU_COST_DIVERGENT, "smsp__sass_branch_targets_threads_divergent" },
};

static struct count *find(struct counts *counts, uint64_t id)
{
	for (size_t i = 0; i < counts->count; i++) {
		if (counts->items[i].id == id)
			return &counts->items[i];
	}
	return NULL;
}

static CUptiResult add(struct counts *counts, const char *chip, const char *metric,
		       struct count **count_out)
{
	PARAMETERS(CUpti_SassMetrics_GetProperties_Params, properties, .pChipName = chip,
		   .pMetricName = metric);
	CHECK(CUPTI(SassMetricsGetProperties, &properties));
	if (!(*count_out = find(counts, properties.metric.metricId)))
		*count_out = &counts->items[counts->count++];
	(*count_out)->id = properties.metric.metricId;
	return CUPTI_SUCCESS;
}

static void take_sums(struct counts *counts, const char *chip, struct plan *plan)
{
	size_t kept = 0;
	for (size_t i = 0; i < plan->count; i++) {
		const char *name = plan->names[i], *ending = strchrnul(name, '.');
		char metric[GPU_MAX_METRIC_BYTES];
		snprintf(metric, sizeof(metric), "%.*s", (int)(ending - name), name);
		struct count *count;
		if (strstr(name, "smsp__sass_") && !strcmp(ending, ".sum") &&
		    add(counts, chip, metric, &count) == CUPTI_SUCCESS)
			count->counter = name;
		else
			plan->names[kept++] = name;
	}
	plan->count = kept;
}

CUptiResult counts_configure(struct counts *counts, CUdevice device, const char *chip,
			     struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(costs_and_metrics); i++) {
		struct count *count;
		CHECK(add(counts, chip, costs_and_metrics[i][1], &count));
		count->cost = CUDA_KEY_COUNTS + i;
		session_name(count->cost, costs_and_metrics[i][0]);
	}
	struct plan rest = *plan;
	take_sums(counts, chip, &rest);
	CUpti_SassMetrics_Config configs[COUNTS_MAX];
	for (size_t i = 0; i < counts->count; i++)
		configs[i] =
			(CUpti_SassMetrics_Config){ counts->items[i].id,
						    CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU };
	PARAMETERS(CUpti_SassMetricsSetConfig_Params, config, .numOfMetricConfig = counts->count,
		   .pConfigs = configs, .deviceIndex = device);
	CHECK(CUPTI(SassMetricsSetConfig, &config));
	*plan = rest;
	return CUPTI_SUCCESS;
}

CUptiResult counts_begin(struct counts *counts, CUcontext context)
{
	counts->has_any = false;
	for (size_t i = 0; i < counts->count; i++)
		counts->items[i].total = 0;
	PARAMETERS(CUpti_SassMetricsEnable_Params, enable, .ctx = context, .enableLazyPatching = 1);
	return CUPTI(SassMetricsEnable, &enable);
}

static void send_records(struct counts *counts, const CUpti_SassMetrics_Data *records,
			 size_t record_count, size_t values_each)
{
	struct costs costs = { 0 };
	for (const CUpti_SassMetrics_Data *at = records; at < records + record_count; at++) {
		for (size_t i = 0; i < values_each; i++) {
			uint64_t value = at->pInstanceValues[i].value;
			struct count *count =
				value ? find(counts, at->pInstanceValues[i].metricId) : NULL;
			if (!count)
				continue;
			counts->has_any = true;
			count->total += value;
			if (count->cost)
				costs_add(&costs, at->cubinCrc, at->functionName,
					  (struct cuda_cost){ at->pcOffset, count->cost, value });
		}
	}
	costs_send(&costs);
}

static CUptiResult fetch(struct counts *counts, CUcontext context)
{
	PARAMETERS(CUpti_SassMetricsGetDataProperties_Params, size, .ctx = context);
	CHECK(CUPTI(SassMetricsGetDataProperties, &size));
	size_t count = size.numOfPatchedInstructionRecords, values_each = size.numOfInstances;
	if (!count || !values_each)
		return CUPTI_SUCCESS;
	CUpti_SassMetrics_Data *records = calloc(count, sizeof(*records));
	CUpti_SassMetrics_InstanceValue *values = calloc(count, values_each * sizeof(*values));
	CUptiResult result = CUPTI_ERROR_OUT_OF_MEMORY;
	if (records && values) {
		for (size_t i = 0; i < count; i++)
			records[i].pInstanceValues = values + i * values_each;
		PARAMETERS(CUpti_SassMetricsFlushData_Params, flush, .ctx = context,
			   .numOfPatchedInstructionRecords = count, .numOfInstances = values_each,
			   .pMetricsData = records);
		result = CUPTI(SassMetricsFlushData, &flush);
	}
	if (result == CUPTI_SUCCESS)
		send_records(counts, records, count, values_each);
	free(records);
	free(values);
	return result;
}

CUptiResult counts_end(struct counts *counts, CUcontext context, bool is_wanted)
{
	CUptiResult result = is_wanted ? fetch(counts, context) : CUPTI_SUCCESS;
	PARAMETERS(CUpti_SassMetricsDisable_Params, disable, .ctx = context);
	CUptiResult disabled = CUPTI(SassMetricsDisable, &disable);
	return result == CUPTI_SUCCESS ? disabled : result;
}
