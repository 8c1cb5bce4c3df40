/* What the user asked to have measured on the GPU. The agents read it from the shared memory. */
#pragma once

#include "base/macros.h"

enum gpu_mode { GPU_OFF, GPU_TRACE, GPU_SAMPLE, GPU_METRICS, GPU_REPLAY };

enum { GPU_MAX_PATTERN_BYTES = 1024, GPU_MAX_METRICS = 64, GPU_MAX_METRIC_BYTES = 160 };

struct gpu_request {
	enum gpu_mode mode;
	/* With GPU_REPLAY, which is --gpu=counters. */
	uint32_t launches; /* of each kernel */
	uint32_t metric_count;
	char pattern[GPU_MAX_PATTERN_BYTES]; /* part of a kernel's name; * and ? are wildcards */
	char metrics[GPU_MAX_METRICS][GPU_MAX_METRIC_BYTES];
};

/* As --gpu spells them; the last is NULL. */
static const char *const gpu_mode_names[] = {
	"off", "trace", "sample", "metrics", "counters", NULL
};

/* Whether the recording gets the kernels' instructions and lines. */
static inline bool gpu_mode_keeps_code(enum gpu_mode mode)
{
	return mode == GPU_SAMPLE || mode == GPU_REPLAY;
}
