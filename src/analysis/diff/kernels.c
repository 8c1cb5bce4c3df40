/* The instructions of the kernels that ran on both sides. */
#include "analysis/diff/parts.h"
#include "analysis/gpu/profile.h"

/* Each costs a scan of the recording's instructions. */
enum { MAX_KERNELS = 200 };

struct launched {
	struct gpu_launches launches;
	struct source_texts texts;
	double instructions;
	bool is_partly_counted;
};

static void launched_deinit(struct launched (*sides)[SIDES])
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		gpu_launches_deinit(&(*sides)[side].launches);
		names_source_deinit(&(*sides)[side].texts);
	}
}

static void profiles_deinit(struct gpu_profile (*profiles)[SIDES])
{
	gpu_profile_deinit(&(*profiles)[BEFORE]);
	gpu_profile_deinit(&(*profiles)[AFTER]);
}

static double counted_threads(const struct gpu_profile *profile)
{
	double sum = 0;
	for (size_t i = 0; i < profile->kernel->group_count; i++) {
		const struct launch_group *group = &profile->kernel->groups[i];
		const struct attribute_row *counted =
			model_attribute(profile->model, group->attributes, ATTRIBUTE_COUNTED);
		struct gpu_shape shape = gpu_shape_of(profile->model, group->attributes);
		double threads = counted && counted->number ? (double)group->count : 0;
		for (int axis = 0; axis < 3; axis++)
			threads *= (double)shape.grid[axis] * (double)shape.block[axis];
		sum += threads;
	}
	return sum;
}

static bool has_counts(const struct gpu_profile *profile)
{
	return gpu_has_counts(profile) && counted_threads(profile) > 0;
}

/* Without counts on both sides, it counts each instruction of the code once. */
static struct kernel_side describe(struct gpu_profile *profile, bool uses_counts)
{
	struct kernel_side side = {
		uses_counts, profile->code.has_text,  1,
		1,	     .shape = profile->shape, .function = profile->function
	};
	if (uses_counts) {
		side.launches = (double)profile->counted_launches;
		side.threads = counted_threads(profile);
		side.instructions = (double)profile->code.total.counts[COUNT_WARPS];
		side.counts = profile->counts;
		return side;
	}
	VEC_FOR(instruction, &profile->code.instructions) {
		bool is_code = *instruction->mnemonic && instruction->op.kind != GPU_KIND_PADDING;
		instruction->cost.counts[COUNT_THREADS_ON] = instruction->cost.counts[COUNT_WARPS] =
			is_code;
		side.instructions += is_code;
	}
	side.counts = gpu_counts_of(&profile->code);
	return side;
}

static struct err *add_lines(struct diff *diff, enum side side, const struct gpu_profile *profile,
			     const struct source_texts *texts)
{
	VEC_FOR(line, &profile->lines) {
		struct diff_row *row = NULL;
		if (!line->place.line)
			continue;
		/* With -G, a line of a device function is not known to be that function's. */
		struct place place = { profile->kernel->function, line->place.file,
				       line->place.line };
		TRY(names_line_row(diff, DIFF_KERNEL_LINES, side, profile->model, texts, place,
				   &row));
		row->unit = DIFF_COUNT;
		row->is_exact = true;
		diff_add(row, side,
			 (double)line->cost.counts[COUNT_WARPS] / (double)profile->counted_launches,
			 0);
	}
	return NULL;
}

static struct err *add_pair(struct diff *diff, const struct diff_row *row,
			    const struct gpu_kernel *kernels[SIDES], struct launched *sides)
{
	AUTO(profiles_deinit) struct gpu_profile profiles[SIDES] = { 0 };
	for (enum side side = BEFORE; side < SIDES; side++) {
		struct gpu_profile *profile = &profiles[side];
		if (kernels[side])
			TRY(gpu_profile_load(diff_model(diff, side), kernels[side], profile));
		sides[side].is_partly_counted |= profile->counted_launches < profile->launches;
		sides[side].instructions += (double)profile->code.total.counts[COUNT_WARPS];
	}
	if (!kernels[BEFORE] || !kernels[AFTER])
		return NULL;
	struct kernel_pair pair = { .row = row };
	bool uses_counts = has_counts(&profiles[BEFORE]) && has_counts(&profiles[AFTER]);
	for (enum side side = BEFORE; side < SIDES; side++) {
		if (uses_counts && profiles[BEFORE].code.has_lines &&
		    profiles[AFTER].code.has_lines)
			TRY(add_lines(diff, side, &profiles[side], &sides[side].texts));
		pair.sides[side] = describe(&profiles[side], uses_counts);
	}
	return vec_push(&diff->kernels, pair);
}

/* Of overloads, the nth by time on one side goes with the nth on the other. */
static const struct gpu_kernel *take_kernel(const struct model *model, const struct launched *side,
					    const char *name, struct map *taken)
{
	int64_t id = model_find_text(model, name);
	VEC_FOR(kernel, &side->launches.kernels)
		if (kernel->name == id && !map_get(taken, (uintptr_t)kernel))
			return kernel;
	return NULL;
}

struct err *kernels_compare(struct diff *diff)
{
	AUTO(launched_deinit) struct launched sides[SIDES] = { 0 };
	AUTO(map_deinit) struct map taken = { 0 };
	if (!diff->sides[BEFORE].summary->kernels.count ||
	    !diff->sides[AFTER].summary->kernels.count)
		return NULL;
	for (enum side side = BEFORE; side < SIDES; side++) {
		TRY(gpu_launches_sum(diff_model(diff, side), &sides[side].launches));
		TRY(names_load_source(diff_model(diff, side), &sides[side].texts));
	}
	bool is_cut = false;
	for (enum side side = BEFORE; side < SIDES; side++) {
		const struct gpu_launches *launches = &sides[side].launches;
		is_cut |= launches->kernels.count > MAX_KERNELS;
		for (size_t i = 0; i < MIN(launches->kernels.count, MAX_KERNELS); i++) {
			const struct gpu_kernel *kernels[SIDES];
			kernels[side] = &launches->kernels.items[i];
			if (map_get(&taken, (uintptr_t)kernels[side]))
				continue;
			const char *name =
				diff_text(diff, "%s",
					  model_text(diff_model(diff, side), kernels[side]->name));
			struct diff_row *row = NULL;
			TRY(diff_row(diff, DIFF_KERNELS, name, name, &row));
			kernels[!side] =
				take_kernel(diff_model(diff, !side), &sides[!side], name, &taken);
			TRY(map_put(&taken, (uintptr_t)kernels[!side], 1));
			TRY(add_pair(diff, row, kernels, sides));
		}
	}
	if (is_cut)
		return diff_note(
			diff,
			"Instructions are compared for only the %d longest kernels of each side.",
			MAX_KERNELS);
	for (enum side side = BEFORE; side < SIDES; side++)
		if (sides[side].instructions && !sides[side].is_partly_counted)
			TRY(diff_add_total(diff, side, TOTAL_GPU_INSTRUCTIONS, DIFF_COUNT, true,
					   sides[side].instructions));
	return NULL;
}
