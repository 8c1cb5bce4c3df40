#include "analysis/findings.h"

#include "analysis/gpu/launches.h"
#include "analysis/graph/critical.h"
#include "model/scan.h"

static bool is_worth_showing(const struct summary *summary, int64_t gain_ns)
{
	return gain_ns > 0 && gain_ns >= summary->split.wall_ns / 100 * FINDING_MIN_PERCENT;
}

struct err *findings_add(struct summary *summary, struct finding finding)
{
	if (!finding.title || !finding.advice)
		return err_no_memory();
	return is_worth_showing(summary, finding.gain_ns) ? vec_push(&summary->findings, finding)
							  : NULL;
}

static struct err *find_first_sample(struct model *model, const bool *is_chosen,
				     struct finding *finding)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		if (is_chosen[sample->stack]) {
			finding->time = (struct interval){ sample->time_ns - sample->weight_ns,
							   sample->time_ns };
			break;
		}
	}
	return TAKE(scan.err);
}

struct err *findings_add_for_stacks(struct summary *summary, struct finding finding,
				    const bool *is_chosen, int gain_percent)
{
	struct model *model = summary->model;
	TRY(find_first_sample(model, is_chosen, &finding));
	if (summary_has_path(summary)) {
		for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++)
			summary->critical->change.by_stack[id] =
				is_chosen[id] ? 1 - (float)gain_percent / 100 : 1;
		return findings_add_changed(summary, finding);
	}
	TRY(split_cover(model, is_chosen, &model->window, &finding.gain_ns));
	finding.gain_ns -= finding.gain_ns / 100 * (100 - gain_percent);
	return findings_add(summary, finding);
}

struct err *findings_add_capped(struct summary *summary, struct finding finding,
				const bool *is_chosen)
{
	if (!summary_has_path(summary) || !is_worth_showing(summary, finding.gain_ns))
		return findings_add(summary, finding);
	for (uint32_t id = 1; id <= model_count(summary->model, TABLE_STACKS); id++)
		summary->critical->change.by_stack[id] = is_chosen[id] ? 0 : 1;
	int64_t most_ns = critical_take_gain(summary->critical);
	finding.gain_ns = MIN(finding.gain_ns, most_ns);
	return findings_add(summary, finding);
}

struct err *findings_add_changed(struct summary *summary, struct finding finding)
{
	finding.gain_ns = critical_take_gain(summary->critical);
	return findings_add(summary, finding);
}

int64_t findings_kernel_gain(struct summary *summary, int64_t name, int64_t saved_ns,
			     int64_t kernels_ns)
{
	struct critical *critical = summary->critical;
	if (!critical || gpu_has_replays(summary->model) || kernels_ns <= 0)
		return MIN(saved_ns, summary->split.parts_ns[ACTIVITY_KERNELS]);
	VEC_FOR(step, &critical->graph.steps) {
		bool is_debug = model_function(summary->model, step->function)->flags &
				FUNCTION_UNOPTIMIZED;
		if (step->kind == SPAN_KERNEL && (name ? step->name == name : is_debug))
			change_scale_work(&critical->change, step,
					  1 - (float)MIN(saved_ns, kernels_ns) / (float)kernels_ns);
	}
	return critical_take_gain(critical);
}

static int compare_gains(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	return a->gain_ns != b->gain_ns ? COMPARE(b->gain_ns, a->gain_ns)
					: strcmp(a->kind, b->kind);
}

struct err *findings_make(struct summary *summary)
{
	static struct err *(*const finders[])(struct summary *) = {
		find_debug_build,     find_hot_division, find_scalar_loop,	find_idle_gpu,
		find_kernel_faults,   find_mpi_delays,	 find_openmp,		find_openmp_serial,
		find_lock_contention, find_serial_phase, find_oversubscription, find_tiny_io,
		find_allocator_churn,
	};
	for (size_t i = 0; i < COUNT_OF(finders); i++)
		TRY(finders[i](summary));
	TRY(find_bottleneck(summary));
	vec_sort(&summary->findings, compare_gains);
	return NULL;
}
