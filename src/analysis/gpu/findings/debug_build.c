/* The kernel was built with -G, which turns the optimizer off. */
#include "analysis/gpu/findings/fault.h"

/* The share of its work that only moves values about, which an optimizer mostly removes. */
static double overhead_of(const struct gpu_profile *profile)
{
	double overhead = 0, all = 0;
	VEC_FOR(instruction, &profile->code.instructions) {
		enum gpu_kind kind = instruction->op.kind;
		double heat = *instruction->mnemonic ? fault_heat(profile, instruction) : 0;
		all += heat;
		if (kind == GPU_KIND_MOVE || kind == GPU_KIND_CONTROL || kind == GPU_KIND_LOCAL)
			overhead += heat;
	}
	return fault_basis(profile) > BASIS_CODE && all ? overhead / all : NAN;
}

struct err *fault_debug_build(struct gpu_profile *profile)
{
	struct gpu_finding finding = {
		.kind = "gpu_debug_build",
		.advice = "Build with -lineinfo in place of -G, and record again: other faults are "
			  "not looked for in unoptimized code.",
		.gain = overhead_of(profile),
		.basis = profile->code.has_text ? fault_basis(profile) : BASIS_LAUNCH,
	};
	return fault_add(profile, finding, "was built with -G, which turns off all optimization");
}
