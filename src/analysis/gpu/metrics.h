/* The hardware counters of a kernel's replayed launches. */
#pragma once

#include <math.h>

#include "analysis/gpu/launches.h"
#include "format/gpu_metrics.h"

/* The mean of a launch. Rates and percentages weigh each launch by its duration. */
struct gpu_metric {
	const char *name; /* Nsight Compute's */
	double value, weight;
	bool was_asked_for; /* by --metric: it is none of GPU_COUNTERS */
};

struct gpu_metrics {
	VEC(struct gpu_metric) all;	    /* by name */
	double counters[GPU_COUNTER_COUNT]; /* NAN where it was not measured */
};

/* `metrics` starts zeroed; free `all` with vec_deinit(). */
MUST_USE struct err *gpu_metrics_load(const struct model *model, const struct gpu_kernel *kernel,
				      struct gpu_metrics *metrics);

/* A percentage, from 0 to 1; NAN if it was not measured. */
static inline double gpu_share(const struct gpu_metrics *metrics, enum gpu_counter counter)
{
	return metrics->counters[counter] / 100;
}
