/* Memory on or for a GPU that is allocated and freed again and again. */
#include <inttypes.h>

#include "analysis/findings.h"
#include "analysis/graph/sites.h"

enum { LEAST_COUNT = 10 };

static bool is_allocation(const struct graph *graph, const struct step *step)
{
	return step->kind == SPAN_ALLOCATION &&
	       !strstr(model_text(graph->model, step->name), "Free");
}

static bool is_free(const struct graph *graph, const struct step *step)
{
	return step->kind == SPAN_ALLOCATION && !is_allocation(graph, step);
}

/* Drops all but the first of each line that has many; gives the line with most time. */
static struct err *drop_repeats(struct critical *critical, step_filter *is_wanted,
				struct site *site_out)
{
	const struct graph *graph = &critical->graph;
	AUTO(vec_deinit) struct sites sites = { 0 };
	AUTO(map_deinit)
	struct map seen = { 0 }; /* by place: 1 if it has many, 2 after its first */
	TRY(sites_find(graph, is_wanted, &sites));
	VEC_FOR(site, &sites) {
		if (site->count < LEAST_COUNT)
			continue;
		TRY(map_put(&seen, map_key_pair(site->place.function, site->place.line), 1));
		*site_out = site_out->count ? *site_out : *site;
	}
	VEC_FOR(step, &graph->steps) {
		if (!is_wanted(graph, step) || !step_is_selected(graph, step))
			continue;
		struct place place = blame_place(graph, step->stack);
		uint64_t key = map_key_pair(place.function, place.line),
			 state = map_get(&seen, key);
		if (state == 2)
			change_drop(&critical->change, step->point);
		TRY(map_put(&seen, key, state ? 2 : 0));
	}
	return NULL;
}

struct err *find_allocation_loop(struct summary *summary)
{
	struct site allocations = { 0 }, frees = { 0 };
	TRY(drop_repeats(summary->critical, is_free, &frees));
	if (!frees.count)
		return NULL;
	TRY(drop_repeats(summary->critical, is_allocation, &allocations));
	if (!allocations.count) {
		change_reset(&summary->critical->change);
		return NULL;
	}
	return findings_add_changed(
		summary,
		(struct finding){
			.kind = "gpu_allocation_loop",
			.title = arena_printf(&summary->arena,
					      "Memory for the GPU is allocated here %" PRId64
					      " times, and freed again",
					      allocations.count),
			.advice = "Both calls are slow, and freeing waits for the GPU. Allocate "
				  "once before "
				  "the loop, or use cudaMallocAsync, which keeps a pool.",
			.place = allocations.place,
			.time = allocations.longest,
		});
}
