/* Floats are widened to doubles for an operation and narrowed again, as a literal like 0.5 does. */
#include "analysis/gpu/findings/fault.h"

enum { SCHEDULERS = 4, MOST_CONVERSION_LANES = 16 };

static double weigh(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	const struct gpu_op *op = &instruction->op;
	return op->kind == GPU_KIND_DOUBLE || op->conversion ? fault_heat(profile, instruction) : 0;
}

struct tally {
	double widened, narrowed, operations;
};

static struct tally tally_of(const struct gpu_profile *profile)
{
	struct tally tally = { 0 };
	VEC_FOR(instruction, &profile->code.instructions) {
		const struct gpu_op *op = &instruction->op;
		double heat = weigh(profile, instruction);
		tally.widened += op->conversion == GPU_CONVERTS_FLOAT_TO_DOUBLE ? heat : 0;
		tally.narrowed += op->conversion == GPU_CONVERTS_DOUBLE_TO_FLOAT ? heat : 0;
		tally.operations += op->kind == GPU_KIND_DOUBLE ? heat : 0;
	}
	return tally;
}

/* The time that the slow units are busy, less what issuing the rest would still take. */
static double counted_gain(const struct gpu_profile *profile, struct tally tally)
{
	const double *counters = profile->metrics.counters;
	double cycles = counters[GPU_DURATION] / 1e9 * counters[GPU_CLOCK_HZ] *
			(double)(profile->device.multiprocessors * profile->counted_launches);
	if (!(cycles > 0))
		return NAN;
	double conversions = tally.widened + tally.narrowed;
	double lanes = fmin(roofline_lanes(&profile->device).fp64, MOST_CONVERSION_LANES);
	double busy = fmax(conversions * WARP_THREADS / lanes / cycles,
			   gpu_share(&profile->metrics, GPU_FP64_PIPE));
	double rest = ((double)profile->code.total.counts[COUNT_WARPS] - conversions) / SCHEDULERS;
	return fmin(busy, 1) - fmax(rest / cycles, gpu_share(&profile->metrics, GPU_DRAM));
}

struct err *fault_double_precision(struct gpu_profile *profile)
{
	struct suspects suspects;
	TRY(suspects_gather(profile, weigh, &suspects));
	/* A sum that is kept in a double on purpose is narrowed once, at its end. */
	struct tally tally = tally_of(profile);
	if (!tally.widened || tally.narrowed < tally.widened / 8)
		return NULL;
	double stalled = suspects.weight - (double)suspects.cost.stalls[STALL_SELECTED];
	struct gpu_finding finding = {
		.kind = "double_precision",
		.advice = "Write constants as 0.5f, not 0.5, and call sqrtf, expf and their kin.",
		.gain = gpu_has_counts(profile) ? counted_gain(profile, tally)
						: fault_sample_share(profile, stalled),
		.basis = fault_basis(profile),
		.instruction = suspects.worst,
	};
	return fault_add(profile, finding, "turns floats into doubles to compute, and back again");
}
