/* Kernels so short that the GPU ends each before the CPU has launched the next. */
#include <inttypes.h>

#include "analysis/findings.h"
#include "analysis/graph/sites.h"

enum { LEAST_COUNT = 500, SHORT_NS = 100000 };

/* What a graph's node costs, in calls and gaps, as a part of what a launch does. An estimate. */
#define GRAPH_SCALE 0.1f

static bool is_short_kernel(const struct graph *graph, const struct step *step)
{
	const struct step *call = &graph->steps.items[step->launcher];
	return step->kind == SPAN_KERNEL && step->end_ns - step->start_ns < SHORT_NS &&
	       call->point && !call->is_nested && call->end_ns - call->start_ns < SHORT_NS &&
	       !strstr(model_text(graph->model, call->name), "Graph");
}

struct err *find_launch_bound(struct summary *summary)
{
	const struct graph *graph = &summary->critical->graph;
	AUTO(vec_deinit) struct sites sites = { 0 };
	TRY(sites_find(graph, is_short_kernel, &sites));
	struct site all = { 0 };
	VEC_FOR(site, &sites) {
		all.count += site->count;
		all.time_ns += site->time_ns;
		all.place = site == sites.items ? site->place : all.place;
	}
	if (all.count < LEAST_COUNT)
		return NULL;
	float *scales = summary->critical->change.by_point;
	VEC_FOR(step, &graph->steps) {
		if (!is_short_kernel(graph, step))
			continue;
		uint32_t call = graph->steps.items[step->launcher].point;
		scales[call] = scales[step->point - 1] = GRAPH_SCALE;
		/* So does the code that only leads to the launch, such as a framework's. */
		if (graph->points.items[call - 1].own_ns < SHORT_NS)
			scales[call - 1] = GRAPH_SCALE;
	}
	return findings_add_changed(
		summary,
		(struct finding){
			.kind = "launch_bound",
			.title = arena_printf(&summary->arena,
					      "The GPU waits for launches: %" PRId64
					      " kernels run for only %.1f µs each",
					      all.count,
					      (double)all.time_ns / (double)all.count / 1000),
			.advice = "Capture the sequence in a CUDA graph, or fuse the kernels. In "
				  "PyTorch, "
				  "try torch.compile(mode=\"reduce-overhead\") or larger batches.",
			.place = all.place,
			.time = sites.items->longest,
		});
}
