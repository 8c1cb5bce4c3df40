/* Values that do not fit in registers live in local memory, which is as slow as global memory. */
#include <inttypes.h>

#include "analysis/gpu/findings/fault.h"

static double weigh(const struct gpu_profile *profile, const struct gpu_instruction *instruction)
{
	if (instruction->op.kind != GPU_KIND_LOCAL)
		return 0;
	/* Stalls pile up on the first access to meet a full queue; issues show where most are made.
	 */
	if (fault_basis(profile) == BASIS_SAMPLES)
		return (double)instruction->cost.stalls[STALL_SELECTED] + 0.01;
	return fault_heat(profile, instruction);
}

static double gain_of(const struct gpu_profile *profile, const struct suspects *suspects)
{
	if (!gpu_has_counts(profile))
		return fault_sample_share(profile, (double)suspects->blamed);
	double sectors = (double)suspects->cost.counts[COUNT_LOCAL_SECTORS];
	return fault_memory_gain(profile, fault_traffic_share(profile, sectors));
}

struct err *fault_spills(struct gpu_profile *profile)
{
	struct suspects suspects;
	TRY(suspects_gather(profile, weigh, &suspects));
	if (!suspects.worst && (profile->code.has_text || !profile->shape.local_bytes))
		return NULL;
	struct gpu_finding finding = {
		.kind = "spills",
		.advice = "Allow more registers (__launch_bounds__, -maxrregcount), keep fewer "
			  "values "
			  "alive, and index a thread's arrays only by constants.",
		.gain = suspects.worst ? gain_of(profile, &suspects) : NAN,
		.basis = suspects.worst ? fault_basis(profile) : BASIS_LAUNCH,
		.instruction = suspects.worst,
	};
	if (profile->code.is_ptx)
		return fault_add(profile, finding, "keeps an array in local memory");
	if (!suspects.worst)
		return fault_add(profile, finding,
				 "keeps %" PRId64
				 " bytes a thread in local memory, beside its %" PRId64
				 " registers",
				 profile->shape.local_bytes, profile->shape.registers);
	return fault_add(profile, finding,
			 "spills to local memory, or keeps an array there, beside its %" PRId64
			 " registers",
			 profile->shape.registers);
}
