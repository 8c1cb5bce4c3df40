#include "analysis/gpu/profile.h"

#include "analysis/gpu/findings/fault.h"
#include "analysis/gpu/gaps.h"
#include "analysis/gpu/lanes.h"
#include "analysis/gpu/limit.h"
#include "format/region_keys.h"

static void sum_times(struct gpu_profile *profile)
{
	const struct launch_group *groups = profile->kernel->groups;
	const struct launch_group *end = groups + profile->kernel->group_count;
	for (const struct launch_group *group = groups; group < end; group++) {
		const struct attribute_row *counted =
			model_attribute(profile->model, group->attributes, ATTRIBUTE_COUNTED);
		profile->launches += group->count;
		profile->replayed_launches += group->is_replayed ? group->count : 0;
		profile->counted_launches += counted && counted->number ? group->count : 0;
	}
	profile->min_ns = INT64_MAX;
	for (const struct launch_group *group = groups; group < end; group++) {
		if (!gpu_is_timed(profile, group))
			continue;
		profile->timed_launches += group->count;
		profile->total_ns += group->total_ns;
		profile->min_ns = MIN(profile->min_ns, group->min_ns);
		profile->max_ns = MAX(profile->max_ns, group->max_ns);
	}
}

static struct err *choose_shape(struct gpu_profile *profile)
{
	AUTO(pool_deinit) struct pool shapes = { 0 };
	AUTO(map_deinit) struct map times = { 0 };
	uint64_t most_ns = 0;
	int64_t device = 0;
	for (size_t i = 0; i < profile->kernel->group_count; i++) {
		const struct launch_group *group = &profile->kernel->groups[i];
		struct gpu_shape shape = gpu_shape_of(profile->model, group->attributes);
		uint32_t number = 0;
		TRY(pool_intern(&shapes, &shape, sizeof(shape), &number));
		TRY(map_add(&times, number,
			    model_is_emulated(profile->model) ? group->count : group->total_ns));
		if (map_get(&times, number) >= most_ns) {
			most_ns = map_get(&times, number);
			profile->shape = shape;
			device = group->device;
			profile->is_opencl = model_attribute(profile->model, group->attributes,
							     ATTRIBUTE_WORK_ITEMS);
		}
	}
	profile->shape_count = pool_count(&shapes);
	profile->device = gpu_device_of(profile->model, device);
	profile->occupancy = occupancy_of(&profile->device, &profile->shape);
	return NULL;
}

struct err *gpu_profile_load(struct model *model, const struct gpu_kernel *kernel,
			     struct gpu_profile *profile)
{
	profile->model = model;
	profile->kernel = kernel;
	profile->function = model_function(model, kernel->function);
	sum_times(profile);
	TRY(choose_shape(profile));
	TRY(gpu_metrics_load(model, kernel, &profile->metrics));
	TRY(gpu_code_load(model, kernel->function, &profile->code));
	if (!profile->code.is_ptx)
		TRY(lanes_predict(&profile->code, &profile->shape));
	TRY(gpu_code_lines(&profile->code, &profile->lines));
	profile->counts = gpu_counts_of(&profile->code);
	profile->roofline = roofline_of(&profile->device, &profile->metrics, &profile->code);
	TRY(limit_name(profile));
	TRY(fault_find_all(profile));
	return gaps_list(profile);
}

void gpu_profile_deinit(struct gpu_profile *profile)
{
	vec_deinit(&profile->metrics.all);
	gpu_code_deinit(&profile->code);
	vec_deinit(&profile->lines);
	vec_deinit(&profile->findings);
	vec_deinit(&profile->gaps);
	arena_deinit(&profile->arena);
}

const char *gpu_basis_name(enum gpu_basis basis)
{
	static const char *const names[] = { [BASIS_LAUNCH] = "launch",
					     [BASIS_CODE] = "code",
					     [BASIS_SAMPLES] = "samples",
					     [BASIS_COUNTERS] = "counters" };
	return names[basis];
}
