/* The options of `record` that say what to measure on the GPU. */
#pragma once

#include "base/err.h"
#include "format/gpu_request.h"

/* A zeroed struct has seen no option. */
struct gpu_options {
	struct gpu_request request;
	bool has_mode;
	const char *counters_option; /* the last one that only --gpu=counters takes */
};

MUST_USE struct err *gpu_options_mode(struct gpu_options *options, const char *text);
MUST_USE struct err *gpu_options_kernel(struct gpu_options *options, const char *text);
MUST_USE struct err *gpu_options_launches(struct gpu_options *options, const char *text);
MUST_USE struct err *gpu_options_metric(struct gpu_options *options, const char *text);

/* Fills in the defaults, and refuses options that contradict each other. */
MUST_USE struct err *gpu_options_finish(struct gpu_options *options);
