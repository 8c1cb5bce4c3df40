/* The best finding of each emulated kernel that ran a good part of all instructions. */
#include "analysis/findings.h"
#include "analysis/gpu/profile.h"
#include "model/scan.h"

enum { MAX_KERNELS = 8 };

static int compare_rows(const void *left, const void *right)
{
	const struct work_row *a = left, *b = right;
	return a->warp_instructions != b->warp_instructions
		       ? COMPARE(b->warp_instructions, a->warp_instructions)
		       : COMPARE(a->name, b->name);
}

static struct err *count_instructions(struct summary *summary, int64_t *all_out)
{
	struct model *model = summary->model;
	int64_t metric = model_find_text(model, GPU_COST_WARPS);
	AUTO(map_deinit) struct map sums = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_COSTS);
	for (const struct cost_row *row; (row = scan_next(&scan));)
		if (row->metric == metric)
			TRY(map_add(&sums,
				    model_routine(model, model_frame(model, row->frame)->function),
				    row->value));
	VEC_FOR(row, &summary->kernels)
		*all_out += row->warp_instructions = (int64_t)map_get(&sums, row->function);
	vec_sort(&summary->kernels, compare_rows);
	return TAKE(scan.err);
}

static struct err *add_best(struct summary *summary, const struct gpu_kernel *kernel)
{
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	TRY(gpu_profile_load(summary->model, kernel, &profile));
	if (!profile.findings.count)
		return NULL;
	const struct gpu_finding *best = profile.findings.items;
	struct finding finding = {
		.kind = best->kind,
		.title = arena_printf(&summary->arena, "Kernel %s %s",
				      model_text(summary->model, kernel->name), best->title),
		.advice = best->advice,
		.place = best->place,
	};
	return finding.title ? vec_push(&summary->findings, finding) : err_no_memory();
}

struct err *find_emulated_faults(struct summary *summary)
{
	int64_t all = 0;
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	TRY(count_instructions(summary, &all));
	TRY(gpu_launches_sum(summary->model, &launches));
	for (size_t i = 0; i < MIN(summary->kernels.count, MAX_KERNELS); i++) {
		const struct work_row *row = &summary->kernels.items[i];
		/* Waiting for memory takes few instructions, so the bar is low. */
		if (row->warp_instructions < all / 1000)
			break;
		VEC_FOR(kernel, &launches.kernels)
			if (kernel->name == row->name &&
			    model_routine(summary->model, kernel->function) == row->function)
				TRY(add_best(summary, kernel));
	}
	return NULL;
}
