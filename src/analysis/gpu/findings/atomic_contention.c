/* Many threads update the same address atomically, and are served one at a time. */
#include "analysis/gpu/findings/fault.h"

/* How many times busier than all of L2 the busiest atomic unit is when addresses are few. */
static const double HOT_SPOT = 4;
/* Updates of one address wait for each other, which keeps the unit only this busy on an H100. */
static const double ONE_ADDRESS = 1.0 / 3;

static bool is_atomic(const struct gpu_instruction *instruction, enum gpu_kind space)
{
	return instruction->op.access == GPU_ACCESS_ATOMIC && instruction->op.kind == space;
}

static double weigh_global(const struct gpu_profile *profile,
			   const struct gpu_instruction *instruction)
{
	if (!is_atomic(instruction, GPU_KIND_GLOBAL))
		return 0;
	if (gpu_has_counts(profile))
		return (double)instruction->cost.counts[COUNT_THREADS_ON];
	const struct gpu_spread *spread = &instruction->predicted;
	return spread->addresses && !spread->may_be_fewer &&
			       spread->threads >= 4 * spread->addresses
		       ? 1 + fault_heat(profile, instruction)
		       : 0;
}

static double global_gain(const struct gpu_profile *profile, const struct suspects *suspects)
{
	const struct gpu_metrics *metrics = &profile->metrics;
	if (!gpu_has_counts(profile))
		return fault_sample_share(profile, (double)suspects->blamed);
	/* An atomic that waits for the one before it costs about as much as a hundred instructions.
	 */
	if (profile->code.is_ptx) {
		double waits = 100 * (double)suspects->cost.repeats;
		bool is_hot = 4 * suspects->cost.repeats >= suspects->cost.counts[COUNT_THREADS_ON];
		return is_hot ? waits / (waits + (double)profile->code.total.counts[COUNT_THREADS])
			      : 0;
	}
	double hottest = gpu_share(metrics, GPU_ATOMIC_UNIT);
	if (!(hottest >= HOT_SPOT * gpu_share(metrics, GPU_L2)))
		return 0;
	return fmin(hottest / ONE_ADDRESS, 1) -
	       fmax(gpu_share(metrics, GPU_DRAM), gpu_share(metrics, GPU_COMPUTE));
}

static double weigh_shared(const struct gpu_profile *profile,
			   const struct gpu_instruction *instruction)
{
	return is_atomic(instruction, GPU_KIND_SHARED) ? fault_waste(profile, instruction) : 0;
}

struct err *fault_atomic_contention(struct gpu_profile *profile)
{
	struct suspects global, shared;
	TRY(suspects_gather(profile, weigh_global, &global));
	TRY(suspects_gather(profile, weigh_shared, &shared));
	struct gpu_finding finding = {
		.kind = "atomic_contention",
		.advice = "Combine the values within each warp or block first (__shfl_down_sync, "
			  "cub::BlockReduce), or spread them over several copies.",
		.basis = fault_basis(profile),
	};
	if (global.worst) {
		finding.gain = global_gain(profile, &global);
		finding.instruction = global.worst;
		TRY(fault_add(profile, finding,
			      "%squeues atomics on a few addresses in global memory",
			      fault_hedge(profile)));
	}
	if (!shared.worst)
		return NULL;
	finding.gain = fault_waste_gain(profile, &shared);
	finding.instruction = shared.worst;
	return fault_add(profile, finding, "%squeues atomics on a few banks of shared memory",
			 fault_hedge(profile));
}
