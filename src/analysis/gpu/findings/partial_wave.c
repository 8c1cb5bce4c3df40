/* The grid's last blocks, or its only ones, leave most of the GPU idle. */
#include <inttypes.h>

#include "analysis/gpu/findings/fault.h"

/*
 * If blocks share a multiprocessor's throughput, time goes by the blocks of the busiest one. If
 * they only wait side by side, it goes by whole waves. Real kernels lie between the two.
 */
static double idle_share(const struct gpu_device *device, const struct occupancy *occupancy)
{
	if (!occupancy->bound)
		return 0;
	double each = occupancy->blocks / (double)device->multiprocessors;
	double by_blocks = 1 - each / ceil(each);
	double by_waves = 1 - occupancy->waves / ceil(occupancy->waves);
	return occupancy->waves > 1 ? (by_blocks + by_waves) / 2 : by_blocks;
}

static double mean_idle_share(const struct gpu_profile *profile)
{
	/* A launch whose warps run fewer instructions than this is over in microseconds. */
	enum { LEAST_WARP_INSTRUCTIONS = 2000 };
	if (profile->code.is_ptx) {
		const struct gpu_code *code = &profile->code;
		int64_t warps = code->instructions.count
					? code->instructions.items->cost.counts[COUNT_WARPS]
					: 0;
		bool is_long =
			warps && code->total.counts[COUNT_WARPS] / warps >= LEAST_WARP_INSTRUCTIONS;
		return is_long ? idle_share(&profile->device, &profile->occupancy) : 0;
	}
	double idle_ns = 0;
	for (size_t i = 0; i < profile->kernel->group_count; i++) {
		const struct launch_group *group = &profile->kernel->groups[i];
		struct gpu_shape shape = gpu_shape_of(profile->model, group->attributes);
		struct occupancy occupancy = occupancy_of(&profile->device, &shape);
		if (gpu_is_timed(profile, group))
			idle_ns +=
				idle_share(&profile->device, &occupancy) * (double)group->total_ns;
	}
	return idle_ns / (double)MAX(profile->total_ns, 1);
}

struct err *fault_partial_wave(struct gpu_profile *profile)
{
	const struct occupancy *occupancy = &profile->occupancy;
	if (!idle_share(&profile->device, occupancy))
		return NULL;
	struct gpu_finding finding = { .kind = "partial_wave",
				       .gain = mean_idle_share(profile),
				       .basis = BASIS_LAUNCH };
	/* Other blocks cannot give more than the busiest unit has to spare. */
	double spare = 1 - fmax(gpu_share(&profile->metrics, GPU_MEMORY),
				gpu_share(&profile->metrics, GPU_COMPUTE));
	finding.gain = fmin(finding.gain, spare);

	int64_t multiprocessors = profile->device.multiprocessors;
	if (occupancy->waves <= 1) {
		finding.advice =
			"Split the work into more and smaller blocks, or run other kernels "
			"beside it in other streams.";
		return fault_add(profile, finding,
				 "cannot keep %" PRId64 " multiprocessors busy with a grid of %.0f",
				 multiprocessors, occupancy->blocks);
	}
	double wave = (double)(occupancy->resident_blocks * multiprocessors);
	finding.advice =
		"Launch a whole number of waves and loop over the work, or launch many more "
		"and shorter blocks.";
	return fault_add(profile, finding, "ends with a partial wave: %.0f of %.0f blocks",
			 fmod(occupancy->blocks, wave), wave);
}
