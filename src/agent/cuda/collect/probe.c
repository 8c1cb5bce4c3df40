/*
 * gpu-probe: asks CUPTI about counters, in a process of its own, so that the recorder never starts
 * the GPU's driver. Exits with 0 and prints lines of fields between tabs; the first is their kind.
 *
 *   gpu-probe status            "ok" and the chip; or "problem", a reason and a remedy
 *   gpu-probe list CHIP         "metric", a name without its ending, and a description
 *   gpu-probe check CHIP NAME...  for the first that is unknown: "unknown" and it, then each "name"
 *
 * An empty CHIP is the first GPU's. Each of them may print a "problem".
 */
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include "agent/cuda/find_cupti.h"
#include "format/gpu_metrics.h"

#define PARAMETERS(type, name, ...) type name = { .structSize = type##_STRUCT_SIZE, __VA_ARGS__ }
#define CALL(library, function, ...)                                                               \
	((__typeof__(&(function)))need(library, #function))(__VA_ARGS__)

static void *cupti;
static CUpti_Profiler_Host_Object *host;

static _Noreturn void give_up(const char *reason, const char *remedy)
{
	printf("problem\t%s\t%s\n", reason, remedy);
	exit(0);
}

static void *need(void *library, const char *name)
{
	void *function = dlsym(library, name);
	if (!function)
		give_up("this libcupti is too old for counters",
			"name one of CUDA 12.6 or later in WARPLINE_CUPTI");
	return function;
}

static void check(CUptiResult result)
{
	if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
		give_up(GPU_DENIED_REASON, GPU_DENIED_REMEDY);
	const char *name = "an unknown error";
	CALL(cupti, cuptiGetResultString, result, &name);
	char reason[128];
	snprintf(reason, sizeof(reason), "CUPTI answered %s", name);
	if (result != CUPTI_SUCCESS)
		give_up(reason, "check that this libcupti supports the GPU, and that nothing else "
				"is using its counters");
}

static void *start_driver(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
	if (!driver || CALL(driver, cuInit, 0) != CUDA_SUCCESS)
		give_up("no NVIDIA GPU can be used here", "name a chip, as in --metrics=GH100");
	return driver;
}

static const char *first_chip(void)
{
	start_driver();
	PARAMETERS(CUpti_Profiler_Initialize_Params, initialize, );
	check(CALL(cupti, cuptiProfilerInitialize, &initialize));
	PARAMETERS(CUpti_Device_GetChipName_Params, chip, );
	check(CALL(cupti, cuptiDeviceGetChipName, &chip));
	return chip.pChipName;
}

/* Only asking for the counters tells whether they may be used. */
static void print_status(void)
{
	const char *chip = first_chip();
	CUcontext context = NULL;
	if (CALL(start_driver(), cuDevicePrimaryCtxRetain, &context, 0) != CUDA_SUCCESS)
		give_up("the first GPU takes no further process", "try again when it is free");
	PARAMETERS(CUpti_Profiler_GetCounterAvailability_Params, counters, .ctx = context);
	check(CALL(cupti, cuptiProfilerGetCounterAvailability, &counters));
	counters.pCounterAvailabilityImage = calloc(1, counters.counterAvailabilityImageSize);
	check(CALL(cupti, cuptiProfilerGetCounterAvailability, &counters));
	free(counters.pCounterAvailabilityImage);
	printf("ok\t%s\n", chip);
}

static void open_chip(const char *chip)
{
	PARAMETERS(CUpti_Profiler_Host_Initialize_Params, initialize,
		   .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER,
		   .pChipName = *chip ? chip : first_chip());
	if (CALL(cupti, cuptiProfilerHostInitialize, &initialize) != CUPTI_SUCCESS)
		give_up("this libcupti does not know that chip",
			"chips have names such as GA100, AD102 and GH100");
	host = initialize.pHostObject;
}

static void visit_metrics(void (*visit)(const char *, CUpti_MetricType, const char *),
			  const char *typed)
{
	for (CUpti_MetricType type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
		PARAMETERS(CUpti_Profiler_Host_GetBaseMetrics_Params, all, .pHostObject = host,
			   .metricType = type);
		check(CALL(cupti, cuptiProfilerHostGetBaseMetrics, &all));
		for (size_t i = 0; i < all.numMetrics; i++)
			visit(all.ppMetricNames[i], type, typed);
	}
}

static void print_metric(const char *name, CUpti_MetricType type, const char *unused)
{
	(void)type, (void)unused;
	PARAMETERS(CUpti_Profiler_Host_GetMetricProperties_Params, properties, .pHostObject = host,
		   .pMetricName = name);
	CALL(cupti, cuptiProfilerHostGetMetricProperties, &properties);
	const char *description = properties.pDescription ? properties.pDescription : "";
	printf("metric\t%s\t%.*s\n", name, (int)strcspn(description, "\t\n"), description);
}

/* The metric that was typed with each of its endings, and any other with its nearest ending. */
static void print_names(const char *name, CUpti_MetricType type, const char *typed)
{
	static const char *const usual[] = { ".sum", ".ratio", GPU_OF_PEAK };
	const char *typed_ending = strchrnul(typed, '.');
	bool is_typed = strlen(name) == (size_t)(typed_ending - typed) &&
			!strncmp(name, typed, strlen(name));
	PARAMETERS(CUpti_Profiler_Host_GetSubMetrics_Params, all, .pHostObject = host,
		   .metricType = type, .pMetricName = name);
	check(CALL(cupti, cuptiProfilerHostGetSubMetrics, &all));
	const char *ending = usual[type];
	for (size_t i = 0; i < all.numOfSubmetrics; i++) {
		if (is_typed)
			printf("name\t%s%s\n", name, all.ppSubMetrics[i]);
		else if (!strcmp(all.ppSubMetrics[i], typed_ending))
			ending = typed_ending;
	}
	if (!is_typed)
		printf("name\t%s%s\n", name, ending);
}

static void check_names(const char **names)
{
	for (; *names; names++) {
		PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add, .pHostObject = host,
			   .ppMetricNames = names, .numMetrics = 1);
		if (strchr(*names, '.') &&
		    CALL(cupti, cuptiProfilerHostConfigAddMetrics, &add) == CUPTI_SUCCESS)
			continue;
		printf("unknown\t%s\n", *names);
		visit_metrics(print_names, *names);
		return;
	}
}

int main(int argc, const char **argv)
{
	bool is_status = argc == 2 && !strcmp(argv[1], "status");
	if (!is_status &&
	    (argc < 3 || (strcmp(argv[1], "list") != 0 && strcmp(argv[1], "check") != 0)))
		return 2;
	if (!(cupti = cupti_open(cuda_driver_version())))
		give_up("no libcupti for CUDA 12 or 13 could be loaded", CUPTI_REMEDY);
	if (is_status) {
		print_status();
	} else if (!strcmp(argv[1], "list")) {
		open_chip(argv[2]);
		visit_metrics(print_metric, NULL);
	} else {
		open_chip(argv[2]);
		check_names(argv + 3);
	}
	return 0;
}
