#include "analysis/gpu/roofline.h"

struct arithmetic_lanes roofline_lanes(const struct gpu_device *device)
{
	static const struct {
		int64_t capability;
		struct arithmetic_lanes lanes;
	} known[] = {
		{ 70, { 128, 64, 32 } },   { 75, { 128, 64, 2 } },   { 80, { 256, 64, 32 } },
		{ 86, { 128, 128, 2 } },   { 89, { 128, 128, 2 } },  { 90, { 256, 128, 64 } },
		{ 100, { 128, 128, 64 } }, { 120, { 128, 128, 2 } },
	};
	for (size_t i = 0; i < COUNT_OF(known); i++)
		if (known[i].capability == device->capability)
			return known[i].lanes;
	return (struct arithmetic_lanes){ NAN, NAN, NAN };
}

/* The counters take a move through the FP16 unit for arithmetic. */
static bool only_moves_halves(const struct gpu_code *code)
{
	VEC_FOR(instruction, &code->instructions)
		if (instruction->op.kind == GPU_KIND_HALF)
			return false;
	return code->has_text;
}

static void offer(struct roofline *roofline, const char *precision, double flops, double peak)
{
	if (flops > 0 && (!roofline->precision || flops > roofline->flops)) {
		roofline->precision = precision;
		roofline->flops = flops;
		roofline->peak_flops_per_s = peak;
	}
}

static void choose_precision(const struct gpu_device *device, const struct gpu_metrics *metrics,
			     const struct gpu_code *code, struct roofline *roofline)
{
	static const struct {
		enum gpu_counter counter;
		const char *precision;
	} tensors[] = {
		{ GPU_TENSOR_FP8, "tensor FP8" },   { GPU_TENSOR_FP16, "tensor FP16" },
		{ GPU_TENSOR_BF16, "tensor BF16" }, { GPU_TENSOR_TF32, "tensor TF32" },
		{ GPU_TENSOR_FP64, "tensor FP64" },
	};
	const double *of = metrics->counters;
	struct arithmetic_lanes lanes = roofline_lanes(device);
	double lane_flops_per_s = 2 * of[GPU_CLOCK_HZ] * (double)device->multiprocessors;
	offer(roofline, "FP32", of[GPU_FADD] + of[GPU_FMUL] + 2 * of[GPU_FFMA],
	      lanes.fp32 * lane_flops_per_s);
	offer(roofline, "FP64", of[GPU_DADD] + of[GPU_DMUL] + 2 * of[GPU_DFMA],
	      lanes.fp64 * lane_flops_per_s);
	/* Each FP16 instruction works on a pair. */
	if (!only_moves_halves(code))
		offer(roofline, "FP16", 2 * (of[GPU_HADD] + of[GPU_HMUL] + 2 * of[GPU_HFMA]),
		      lanes.fp16 * lane_flops_per_s);
	/* The peak of the tensor cores is what they would do if they were always as busy. */
	double busy_s = gpu_share(metrics, GPU_TENSOR_PIPE) * of[GPU_DURATION] / 1e9;
	for (size_t i = 0; i < COUNT_OF(tensors); i++)
		offer(roofline, tensors[i].precision, of[tensors[i].counter],
		      busy_s > 0 ? of[tensors[i].counter] / busy_s : NAN);
}

static bool counts_tensor_work(const struct gpu_metrics *metrics)
{
	for (enum gpu_counter counter = GPU_TENSOR_FP8; counter <= GPU_TENSOR_FP64; counter++)
		if (metrics->counters[counter] > 0)
			return true;
	return false;
}

/* The pipe is also busy with plain moves. */
static bool uses_tensor_cores(const struct gpu_metrics *metrics, const struct gpu_code *code)
{
	bool may = !code->has_text;
	VEC_FOR(instruction, &code->instructions)
		may |= instruction->op.kind == GPU_KIND_TENSOR;
	return may && gpu_share(metrics, GPU_TENSOR_PIPE) > 0.01;
}

struct roofline roofline_of(const struct gpu_device *device, const struct gpu_metrics *metrics,
			    const struct gpu_code *code)
{
	const double *of = metrics->counters;
	struct roofline roofline = {
		.flops = isnan(of[GPU_FFMA]) ? NAN : 0,
		.dram_bytes = of[GPU_DRAM_READ] + of[GPU_DRAM_WRITTEN],
		.peak_flops_per_s = NAN,
		.peak_bytes_per_s = device->bytes_per_s > 0 ? (double)device->bytes_per_s : NAN,
	};
	choose_precision(device, metrics, code, &roofline);
	if (uses_tensor_cores(metrics, code) && !counts_tensor_work(metrics))
		roofline = (struct roofline){ .flops = NAN,
					      .dram_bytes = roofline.dram_bytes,
					      .peak_flops_per_s = NAN,
					      .peak_bytes_per_s = roofline.peak_bytes_per_s };
	double seconds = of[GPU_DURATION] > 0 ? of[GPU_DURATION] / 1e9 : NAN;
	roofline.flops_per_s = roofline.flops / seconds;
	roofline.bytes_per_s = roofline.dram_bytes / seconds;
	roofline.flops_per_byte = roofline.flops / roofline.dram_bytes;
	double sloped = roofline.flops_per_byte * roofline.peak_bytes_per_s;
	roofline.roof_flops_per_s = isnan(sloped) || sloped < roofline.peak_flops_per_s
					    ? sloped
					    : roofline.peak_flops_per_s;
	return roofline;
}
