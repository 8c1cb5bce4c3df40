/* Edges between threads: births, wake-ups, joins, parallel regions and barriers. */
#include "analysis/graph/build.h"
#include "format/keys.h"

enum { TICKS = 3 };

static bool has_cause(const struct graph *graph, const struct step *step, const char *cause)
{
	return strcmp(model_text(graph->model, step->name), cause) == 0;
}

/*
 * A thread that naps until it is told to stop did not hold its joiner back with all those naps, but
 * with the last alone.
 */
static bool only_ticks(const struct graph *graph, const struct step *exit, const struct step *join)
{
	const struct graph_lane *lane = &graph->lanes.items[exit->lane];
	const struct step *last = NULL;
	int ticks = 0;
	for (uint32_t point = exit->point; point > lane->first_point && ticks < TICKS; point--) {
		const struct step *step = graph_step(graph, point);
		if (graph->points.items[point].stretch != STRETCH_WAIT)
			continue;
		if (!(step->is_timed_out || has_cause(graph, step, CAUSE_SLEEP)) ||
		    (last ? step->stack != last->stack : step->start_ns > join->start_ns))
			return false;
		last = step;
		ticks++;
	}
	return ticks == TICKS;
}

static struct err *add_wake(struct graph *graph, const struct step *wake, const struct step *wait)
{
	if (!wake->point || graph->points.items[wait->point].stretch != STRETCH_WAIT)
		return NULL;
	bool is_end = has_cause(graph, wait, CAUSE_JOIN) || has_cause(graph, wait, CAUSE_CHILD);
	if (is_end && only_ticks(graph, wake, wait))
		return NULL;
	if (!has_cause(graph, wait, CAUSE_BARRIER))
		return build_edge(graph, wake->point, wait->point, EDGE_WAKE);
	/* The last to arrive did not wait, but would have if it had come sooner. */
	TRY(build_edge(graph, wait->point - 1, wake->point, EDGE_MEETING));
	return build_edge(graph, wake->point, wait->point, EDGE_MEETING);
}

/* A worker of a team leaves its idle wait, which ends at its share's start or just before. */
static struct err *add_fork(struct graph *graph, const struct step *region,
			    const struct step *share)
{
	uint32_t first = graph->lanes.items[share->lane].first_point;
	for (uint32_t point = share->point; point > first && point + 2 > share->point; point--)
		if (graph->points.items[point].stretch == STRETCH_WAIT && region->point &&
		    region->lane != share->lane)
			return build_edge(graph, region->point, point, EDGE_WAKE);
	return NULL;
}

struct err *build_thread_edges(struct build *build)
{
	struct graph *graph = build->graph;
	const struct step *steps = graph->steps.items;
	for (uint32_t number = 1; number < graph->lanes.count; number++)
		TRY(build_edge(graph, steps[build->inputs.items[number].birth].point,
			       graph->lanes.items[number].first_point, EDGE_START));
	VEC_FOR(link, &build->links) {
		if (link->kind == LINK_WAKE)
			TRY(add_wake(graph, &steps[link->from], &steps[link->to]));
		else if (link->kind == LINK_FORK)
			TRY(add_fork(graph, &steps[link->from], &steps[link->to]));
	}
	return NULL;
}
