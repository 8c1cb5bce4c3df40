/* Accesses move less than they could: a vector piece by piece, or one or two bytes a thread. */
#include "analysis/gpu/findings/fault.h"

/* What device memory delivers at best, as a share of its peak. */
static const double BEST_DRAM = 0.9;

bool fault_fills_gaps(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	struct traffic traffic = fault_traffic(profile, instruction);
	return instruction->vector_bits && traffic.transactions * instruction->op.bits <=
						   1.3 * traffic.ideal * instruction->vector_bits;
}

/* The rows of a stencil overlap instead: they waste nothing, and are not aligned for a vector. */
static double weigh_pieces(const struct gpu_profile *profile,
			   const struct gpu_instruction *instruction)
{
	return fault_fills_gaps(profile, instruction) ? fault_waste(profile, instruction) : 0;
}

static struct err *check_pieces(struct gpu_profile *profile)
{
	struct suspects suspects;
	TRY(suspects_gather(profile, weigh_pieces, &suspects));
	if (!suspects.worst)
		return NULL;
	struct gpu_finding finding = {
		.kind = "narrow_loads",
		.advice =
			"Use a vector type such as float4, or a struct with __align__(16), on data "
			"that is aligned to its size.",
		.gain = fault_waste_gain(profile, &suspects),
		.basis = fault_basis(profile),
		.instruction = suspects.worst,
	};
	const struct gpu_op *op = &suspects.worst->op;
	return fault_add(profile, finding,
			 "%s %u neighbouring bytes a thread in %u-bit pieces, not as one vector",
			 op->access == GPU_ACCESS_STORE ? "stores" : "loads",
			 suspects.worst->vector_bits / 8, op->bits);
}

static double weigh_small(const struct gpu_profile *profile,
			  const struct gpu_instruction *instruction)
{
	const struct gpu_op *op = &instruction->op;
	struct traffic traffic = fault_traffic(profile, instruction);
	bool is_dense = traffic.ideal && traffic.transactions <= traffic.ideal + 1;
	if (op->kind != GPU_KIND_GLOBAL || op->access != GPU_ACCESS_LOAD || op->bits > 16 ||
	    !is_dense || instruction->predicted.addresses == 1)
		return 0;
	return fault_heat(profile, instruction);
}

static double weigh_loads(const struct gpu_profile *profile,
			  const struct gpu_instruction *instruction)
{
	const struct gpu_op *op = &instruction->op;
	bool loads = op->access == GPU_ACCESS_LOAD || op->access == GPU_ACCESS_COPY;
	return op->kind == GPU_KIND_GLOBAL && loads ? fault_heat(profile, instruction) : 0;
}

static double small_gain(const struct gpu_profile *profile, const struct suspects *suspects)
{
	/* Four bytes a thread need this many fewer loads, each of which waits about as long. */
	double fewer = 1 - suspects->worst->op.bits / 32.0;
	if (!gpu_has_counts(profile))
		return fewer * fault_sample_share(profile, suspects->weight);
	double busy = fmax(gpu_share(&profile->metrics, GPU_DRAM) / BEST_DRAM,
			   gpu_share(&profile->metrics, GPU_COMPUTE));
	return 1 - busy > fewer ? fewer : 1 - busy;
}

static struct err *check_small(struct gpu_profile *profile)
{
	struct suspects small, loads;
	TRY(suspects_gather(profile, weigh_small, &small));
	TRY(suspects_gather(profile, weigh_loads, &loads));
	/* With less than a wave, wider loads would leave still fewer threads to hide their wait. */
	if (!small.worst || small.weight < loads.weight / 2 ||
	    (profile->occupancy.bound && profile->occupancy.waves < 1))
		return NULL;
	struct gpu_finding finding = {
		.kind = "narrow_loads",
		.advice = "Give each thread several neighbouring elements, and load them at once "
			  "as a "
			  "uchar4, __half2 or uint4.",
		.gain = small_gain(profile, &small),
		.basis = fault_basis(profile),
		.instruction = small.worst,
	};
	return fault_add(profile, finding,
			 "loads only %u bits a thread, too little to keep memory busy",
			 small.worst->op.bits);
}

struct err *fault_narrow_loads(struct gpu_profile *profile)
{
	TRY(check_pieces(profile));
	return check_small(profile);
}
