/* The best finding of each hot GPU kernel that was sampled or counted. */
#include "analysis/findings.h"
#include "analysis/gpu/profile.h"

enum { MAX_KERNELS = 8, MAX_FINDINGS = 3 };

static struct interval longest_launch(const struct summary *summary,
				      const struct gpu_kernel *kernel)
{
	VEC_FOR(row, &summary->kernels)
		if (row->name == kernel->name)
			return (struct interval){ row->longest_start_ns,
						  row->longest_start_ns + row->most_ns };
	return (struct interval){ 0 };
}

static struct err *add_best(struct summary *summary, const struct gpu_kernel *kernel,
			    int64_t all_ns)
{
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	TRY(gpu_profile_load(summary->model, kernel, &profile));
	if (!profile.findings.count || (!gpu_has_samples(&profile) && !gpu_has_counts(&profile)))
		return NULL;
	/* A kernel's fault is weighed against the kernels' time: a short run is mostly start-up. */
	const struct gpu_finding *best = profile.findings.items;
	int64_t gain_ns = gpu_gain_ns(&profile, best);
	if (gain_ns <= all_ns / 100 * FINDING_MIN_PERCENT)
		return NULL;
	struct finding finding = {
		.kind = best->kind,
		.title = arena_printf(&summary->arena, "Kernel %s %s",
				      model_text(summary->model, kernel->name), best->title),
		.advice = best->advice,
		.gain_ns = findings_kernel_gain(summary, kernel->name, gain_ns, kernel->total_ns),
		.place = best->place,
		.time = longest_launch(summary, kernel),
	};
	if (finding.gain_ns <= gain_ns / 100 * FINDING_MIN_PERCENT)
		return NULL;
	return finding.title ? vec_push(&summary->findings, finding) : err_no_memory();
}

struct err *find_kernel_faults(struct summary *summary)
{
	struct model *model = summary->model;
	const char *mode = model_fact_text(model, FACT_GPU_MODE);
	if (strcmp(mode, "sample") != 0 && strcmp(mode, "counters") != 0)
		return NULL;
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	TRY(gpu_launches_sum(model, &launches));
	int64_t all_ns = 0;
	VEC_FOR(row, &summary->kernels)
		all_ns += row->total_ns;
	size_t enough = summary->findings.count + MAX_FINDINGS;
	for (size_t i = 0; i < MIN(launches.kernels.count, MAX_KERNELS); i++) {
		const struct gpu_kernel *kernel = &launches.kernels.items[i];
		/* find_debug_build() reports -G. */
		if (summary->findings.count < enough &&
		    kernel->total_ns > all_ns / 100 * FINDING_MIN_PERCENT &&
		    !(model_function(model, kernel->function)->flags & FUNCTION_UNOPTIMIZED))
			TRY(add_best(summary, kernel, all_ns));
	}
	return NULL;
}
