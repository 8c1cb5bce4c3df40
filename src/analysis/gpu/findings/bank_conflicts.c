/* The threads of a warp use different words of one bank of shared memory, and take turns. */
#include "analysis/gpu/findings/fault.h"

static double weigh(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	const struct gpu_op *op = &instruction->op;
	if (op->kind != GPU_KIND_SHARED || op->access == GPU_ACCESS_ATOMIC)
		return 0;
	return fault_waste(profile, instruction);
}

struct err *fault_bank_conflicts(struct gpu_profile *profile)
{
	struct suspects suspects;
	TRY(suspects_gather(profile, weigh, &suspects));
	if (!suspects.worst)
		return NULL;
	struct gpu_finding finding = {
		.kind = "bank_conflicts",
		.advice =
			"Pad each row of the array by one element, or let neighbouring threads use "
			"neighbouring words.",
		.gain = fault_waste_gain(profile, &suspects),
		.basis = fault_basis(profile),
		.instruction = suspects.worst,
	};
	struct traffic traffic = fault_traffic(profile, suspects.worst);
	return fault_add(profile, finding,
			 "%shas bank conflicts in shared memory: %.1f times the ideal wavefronts",
			 fault_hedge(profile), traffic.transactions / traffic.ideal);
}
