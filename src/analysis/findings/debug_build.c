/* Hot code that was built without optimisation: -O0 on the CPU, or nvcc's -G. */
#include "analysis/findings.h"
#include "base/io.h"
#include "base/mem.h"

static bool is_unoptimized(const struct model *model, int64_t function)
{
	return model_function(model, function)->flags & FUNCTION_UNOPTIMIZED;
}

static struct err *find_on_cpu(struct summary *summary)
{
	struct model *model = summary->model;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_chosen = mem_alloc(count, sizeof(bool));
	AUTO(map_deinit) struct map routines = { 0 };
	if (!is_chosen)
		return err_no_memory();
	for (uint32_t id = 1; id < count; id++) {
		/* Inlined code is as well optimised as the body that holds it. */
		const struct place *body = model_places(model, model_stack(model, id)->frame).items;
		is_chosen[id] = is_unoptimized(model, body->function);
		if (is_chosen[id] && summary->weights.cpu_ns[id]) {
			TRY(map_put(&routines, model_routine(model, body->function), 1));
			TRY(map_put(&routines,
				    model_routine(model, stack_leaf(model, id)->function), 1));
		}
	}
	const struct tally_row *hottest = NULL;
	VEC_FOR(row, &summary->functions)
		if (!hottest && map_get(&routines, row->routine))
			hottest = row;
	if (!hottest)
		return NULL;

	const char *module =
		model_module_path(model, model_function(model, hottest->routine)->module);
	struct finding finding = {
		.kind = "debug_build",
		.title = arena_printf(&summary->arena, "Debug build: %s() in %s is not optimised",
				      model_function_name(model, hottest->routine),
				      io_base_name(module)),
		.advice = "Build with -O2 -g (in CMake, RelWithDebInfo; in Cargo, --release) "
			  "before tuning anything else.",
		.gain_is_bound = true,
		.place = { hottest->routine, hottest->file, hottest->line },
	};
	return findings_add_for_stacks(summary, finding, is_chosen, 100);
}

static struct err *find_on_gpu(struct summary *summary)
{
	struct model *model = summary->model;
	const struct work_row *hottest = NULL;
	int64_t debug_ns = 0, all_ns = 0;
	VEC_FOR(row, &summary->kernels) {
		all_ns += row->total_ns;
		if (!is_unoptimized(model, row->function))
			continue;
		debug_ns += row->total_ns;
		hottest = hottest ? hottest : row;
	}
	if (!hottest || debug_ns < all_ns / 100 * FINDING_MIN_PERCENT)
		return NULL;

	const struct function_row *function = model_function(model, hottest->function);
	struct finding finding = {
		.kind = "gpu_debug_build",
		.title =
			arena_printf(&summary->arena, "Debug build: kernel %s was compiled with -G",
				     model_text(model, hottest->name)),
		.advice = "-G turns device optimisation off. Use -lineinfo instead to keep source "
			  "lines.",
		.gain_ns = findings_kernel_gain(summary, 0, debug_ns, debug_ns),
		.gain_is_bound = true,
		.place = { hottest->function, function->file, function->line },
		.time = { hottest->longest_start_ns, hottest->longest_start_ns + hottest->most_ns },
	};
	/* However short the kernels are, -G makes their times misleading, so it is always shown. */
	return finding.title ? vec_push(&summary->findings, finding) : err_no_memory();
}

struct err *find_debug_build(struct summary *summary)
{
	TRY(find_on_cpu(summary));
	return find_on_gpu(summary);
}
