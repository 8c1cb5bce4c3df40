/* The threads of a warp access global memory far apart, so most of each sector is wasted. */
#include "analysis/gpu/findings/fault.h"

static double weigh(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	const struct gpu_op *op = &instruction->op;
	if (op->kind != GPU_KIND_GLOBAL || op->access == GPU_ACCESS_ATOMIC)
		return 0;
	/* The argument may well be 1. A real stride fills the queues. */
	if (!gpu_has_counts(profile) && instruction->predicted.is_scaled &&
	    fault_sample_share(profile, (double)fault_queued(&profile->code.total)) < 0.1)
		return 0;
	/* Gaps that the thread's other accesses fill are a case for vectors. */
	return fault_fills_gaps(profile, instruction) ? 0 : fault_waste(profile, instruction);
}

struct err *fault_uncoalesced(struct gpu_profile *profile)
{
	struct suspects suspects;
	TRY(suspects_gather(profile, weigh, &suspects));
	if (!suspects.worst)
		return NULL;
	struct gpu_finding finding = {
		.kind = "uncoalesced",
		.advice =
			"Let neighbouring threads (threadIdx.x) use neighbouring addresses, or go "
			"through a tile in shared memory.",
		.gain = fault_waste_gain(profile, &suspects),
		.basis = fault_basis(profile),
		.instruction = suspects.worst,
	};
	const char *verb = suspects.worst->op.access == GPU_ACCESS_STORE ? "writes" : "reads";
	if (!gpu_has_counts(profile) && suspects.worst->predicted.is_scaled)
		return fault_add(profile, finding,
				 "%s %s global memory with a stride, set by an argument",
				 gpu_has_samples(profile) ? "probably" : "possibly", verb);
	struct traffic traffic = fault_traffic(profile, suspects.worst);
	return fault_add(profile, finding,
			 "%s%s global memory with a stride: %.1f times the ideal sectors",
			 fault_hedge(profile), verb, traffic.transactions / traffic.ideal);
}
