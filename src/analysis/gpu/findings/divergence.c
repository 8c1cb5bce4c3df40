/* The threads of a warp take different paths, which then run one after the other. */
#include "analysis/gpu/findings/fault.h"

static const double LEAST_IDLE = 0.25;

enum { MAX_REGION = 4096 /* instructions */ };

static double width_of(const struct gpu_instruction *instruction)
{
	const int64_t *counts = instruction->cost.counts;
	return counts[COUNT_WARPS] ? (double)counts[COUNT_THREADS] / (double)counts[COUNT_WARPS]
				   : 0;
}

/* The threads that stood idle in the code that a branch governs, beyond those idle before it. */
static double weigh(const struct gpu_profile *profile, const struct gpu_instruction *branch)
{
	if (!branch->cost.counts[COUNT_DIVERGENT] || !branch->cost.counts[COUNT_WARPS])
		return 0;
	const struct gpu_instruction *first = profile->code.instructions.items;
	const struct gpu_instruction *end = first + profile->code.instructions.count;
	bool loops = branch->target && branch->target <= branch && branch->target > first;
	double entering = width_of(loops ? branch->target - 1 : branch), idle = 0;
	const struct gpu_instruction *start = loops ? branch->target : branch + 1;
	for (const struct gpu_instruction *at = start;
	     at < (loops ? branch + 1 : end) && at - start < MAX_REGION; at++) {
		/* As many threads as before: the paths have joined. */
		if (!loops && width_of(at) >= entering)
			break;
		idle += fmax(entering - width_of(at), 0) * (double)at->cost.counts[COUNT_WARPS];
	}
	return idle;
}

struct err *fault_divergence(struct gpu_profile *profile)
{
	struct suspects suspects;
	TRY(suspects_gather(profile, weigh, &suspects));
	if (!suspects.worst)
		return NULL;
	/* A block that is no multiple of a warp starts with fewer threads; that is not divergence.
	 */
	const int64_t *total = profile->code.total.counts;
	double full = width_of(profile->code.instructions.items);
	double width = (double)total[COUNT_THREADS] / (double)total[COUNT_WARPS];
	double idle = 1 - width / full;
	if (!(idle >= LEAST_IDLE))
		return NULL;
	struct gpu_finding finding = {
		.kind = "divergence",
		.advice =
			"Arrange the work so that the threads of a warp take the same path: branch "
			"by warp, or sort the items first.",
		.gain = idle * gpu_share(&profile->metrics, GPU_COMPUTE),
		.basis = BASIS_COUNTERS,
		.instruction = suspects.worst,
	};
	return fault_add(
		profile, finding,
		"diverges at a branch: an instruction runs on %.1f of a warp's %.0f threads", width,
		full);
}
