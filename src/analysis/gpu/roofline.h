/* Places one launch by its FLOPs for each byte of device memory, under the GPU's two peaks. */
#pragma once

#include "analysis/gpu/code.h"
#include "analysis/gpu/metrics.h"
#include "analysis/gpu/occupancy.h"

/* What cannot be told is NAN. */
struct roofline {
	const char *precision; /* the one with most FLOPs, which alone are counted; NULL for none */
	double flops, dram_bytes;
	double flops_per_byte, flops_per_s, bytes_per_s;
	double peak_flops_per_s; /* at the clock that the launch ran at */
	double peak_bytes_per_s;
	double roof_flops_per_s; /* the most that the peaks allow at `flops_per_byte` */
};

struct roofline roofline_of(const struct gpu_device *device, const struct gpu_metrics *metrics,
			    const struct gpu_code *code);

/* Fused multiply-adds that a multiprocessor starts in a cycle. NAN for an unknown GPU. */
struct arithmetic_lanes {
	double fp16, fp32, fp64;
};

struct arithmetic_lanes roofline_lanes(const struct gpu_device *device);
