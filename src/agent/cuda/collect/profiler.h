/* What the collectors share: more of CUPTI and of the driver, plans of metrics, and messages. */
#pragma once

#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

#include "agent/cuda/collectors.h"
#include "format/cuda_kernel_messages.h"

extern const struct collector stall_collector, throughput_collector, replay_collector;

/* Declares a function's parameters, with their size set. */
#define PARAMETERS(type, name, ...) type name = { .structSize = type##_STRUCT_SIZE, __VA_ARGS__ }

/*
 * Calls cuptiNAME or cuNAME, which is looked up the first time. A library that lacks it, such as an
 * older CUPTI, answers "not supported".
 */
#define LATE_CALL(library, function, missing, ...)                                                 \
	({                                                                                         \
		static void *_Atomic address_;                                                     \
		if (!address_)                                                                     \
			address_ = profiler_find(library, PROFILER_TEXT(function));                \
		address_ ? ((__typeof__(&(function)))address_)(__VA_ARGS__) : (missing);           \
	})
#define PROFILER_TEXT(function) #function
#define CUPTI(name, ...)                                                                           \
	LATE_CALL(session.library, cupti##name, CUPTI_ERROR_API_NOT_IMPLEMENTED, __VA_ARGS__)
#define CALL_DRIVER(name, ...)                                                                     \
	LATE_CALL(profiler_driver(), cu##name, CUDA_ERROR_NOT_SUPPORTED, __VA_ARGS__)

/* Returns from the calling function unless the call succeeds. */
#define CHECK(call)                                                                                \
	do {                                                                                       \
		CUptiResult result_ = (call);                                                      \
		if (result_ != CUPTI_SUCCESS)                                                      \
			return result_;                                                            \
	} while (0)

void *profiler_driver(void);
void *profiler_find(void *library, const char *name);

/* Returns whether `result` is a success; if not, notes why `subject` was not measured. */
bool profiler_check(CUptiResult result, const char *subject);

/* Starts CUPTI's profiler, and names a context's GPU. */
CUptiResult profiler_open(CUcontext context, CUdevice *device_out, const char **chip_out);

enum { PLAN_MAX_METRICS = GPU_COUNTER_COUNT + GPU_MAX_METRICS };

/* How a chip collects some metrics. */
struct plan {
	const char *names[PLAN_MAX_METRICS];
	size_t count;
	CUpti_Profiler_Host_Object *host;
	uint8_t *image;
	size_t image_bytes;
};

/* Fills in a plan whose names are set. Those that the chip lacks are taken out. */
CUptiResult plan_make(struct plan *plan, CUpti_ProfilerType type, const char *chip);
void plan_deinit(struct plan *plan);

/* The values of one range or sample of the data, in the order of the names. */
CUptiResult plan_evaluate(struct plan *plan, const uint8_t *data, size_t data_bytes, size_t index,
			  double *values_out);

/* Gathers costs into messages, one function at a time. A zeroed struct is empty. */
struct costs {
	const char *symbol;
	struct cuda_costs head;
	struct cuda_cost items[512];
};

void costs_add(struct costs *costs, uint64_t cubin, const char *symbol, struct cuda_cost cost);
void costs_send(struct costs *costs);
