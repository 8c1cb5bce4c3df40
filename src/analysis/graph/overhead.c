/* How much of each stretch was Warpline's own doing. */
#include "analysis/gpu/launches.h"
#include "analysis/graph/build.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/keys.h"

/* An estimate, at the low end of what docs/performance.md measures: a sample cannot see itself. */
enum { SAMPLING_PAUSE_NS = 10000 };

static bool is_in(const struct model *model, int64_t stack, const char *prefix)
{
	int64_t module = model_frame(model, model_stack(model, stack)->frame)->module;
	return str_starts(io_base_name(model_module_path(model, module)), prefix);
}

/* The agent's frames also lie between a program and the calls that it wraps; CUPTI's never do. */
static void weigh_stacks(const struct graph *graph, float sampled, bool *is_tracing, float *parts)
{
	const struct model *model = graph->model;
	bool is_imported = model_fact(model, FACT_IMPORT_FORMAT); /* and so had no agent */
	parts[0] = 1;
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		is_tracing[id] = is_tracing[model_stack(model, id)->parent] ||
				 is_in(model, id, "libcupti") ||
				 is_in(model, id, "libwarpline-cuda");
		bool is_ours = is_tracing[id] || is_in(model, id, "libwarpline-");
		parts[id] = is_imported ? 1 : is_ours ? 0 : sampled;
	}
}

struct err *build_overhead(struct build *build)
{
	struct graph *graph = build->graph;
	const struct model *model = graph->model;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_tracing = mem_alloc(count, sizeof(bool));
	AUTO(mem_release) float *by_stack = mem_alloc(count, sizeof(float));
	AUTO(mem_release) float *by_mix = mem_alloc(graph->mixes.count, sizeof(float));
	if (!is_tracing || !by_stack || !by_mix)
		return err_no_memory();
	int64_t hz = model_fact_number(model, FACT_SAMPLER);
	/* The agent's sampler takes at most one sample a tick, whatever was asked for. */
	if (strcmp(model_fact_text(model, FACT_SAMPLER), SAMPLER_AGENT) == 0)
		hz = MIN(hz, 250);
	weigh_stacks(graph, 1 - (float)MIN(MAX(hz, 0), 50000) * SAMPLING_PAUSE_NS / 1e9f,
		     is_tracing, by_stack);
	by_mix[0] = 1;
	for (uint32_t mix = 1; mix < graph->mixes.count; mix++) {
		const struct mix_share *share =
			&graph->shares.items[graph->mixes.items[mix].first_share];
		for (uint32_t i = 0; i < graph->mixes.items[mix].share_count; i++)
			by_mix[mix] += share[i].part * by_stack[share[i].stack];
	}
	VEC_FOR(point, &graph->points)
		point->undisturbed = point->stretch == STRETCH_CODE && !point->mix
					     ? by_stack[point->stack]
					     : MIN(by_mix[point->mix], 1);
	if (!gpu_has_replays(model))
		return NULL;
	VEC_FOR(step, &graph->steps) {
		if (step->kind != SPAN_KERNEL || !step->point ||
		    !gpu_was_replayed(model, step->attributes))
			continue;
		graph->points.items[step->point - 1].undisturbed = 0;
		graph->points.items[graph->steps.items[step->launcher].point].undisturbed = 0;
	}
	return NULL;
}
