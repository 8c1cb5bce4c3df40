#include "analysis/graph/sites.h"

bool step_is_selected(const struct graph *graph, const struct step *step)
{
	const struct model *model = graph->model;
	return step->point && !step->is_nested &&
	       (!model->is_narrowed_in_time || intervals_contain(&model->window, step->start_ns)) &&
	       graph_selects(graph, step->lane);
}

bool site_holds(const struct graph *graph, const struct site *site, const struct step *step)
{
	struct place place = blame_place(graph, step->stack);
	return memcmp(&place, &site->place, sizeof(place)) == 0 && step_is_selected(graph, step);
}

static int compare_sites(const void *left, const void *right)
{
	const struct site *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(b->time_ns, a->time_ns)
					: memcmp(&a->place, &b->place, sizeof(a->place));
}

struct err *sites_find(const struct graph *graph, step_filter *is_wanted, struct sites *sites)
{
	AUTO(pool_deinit) struct pool places = { 0 };
	VEC_FOR(step, &graph->steps) {
		if (!is_wanted(graph, step) || !step_is_selected(graph, step))
			continue;
		struct place place = blame_place(graph, step->stack);
		uint32_t number = 0;
		TRY(pool_intern(&places, &place, sizeof(place), &number));
		TRY(vec_resize(sites, pool_count(&places)));
		struct site *site = &sites->items[number - 1];
		site->place = place;
		site->count++;
		site->time_ns += step->end_ns - step->start_ns;
		site->bytes += step->bytes;
		if (step->end_ns - step->start_ns > site->longest.end_ns - site->longest.start_ns)
			site->longest = (struct interval){ step->start_ns, step->end_ns };
	}
	vec_sort(sites, compare_sites);
	return NULL;
}
