/* Edges between threads: births, wake-ups, joins, parallel regions and barriers. */
#include "analysis/graph/build.h"
#include "format/keys.h"

enum { TICKS = 3 };

static bool has_cause(const struct graph *graph, const struct step *step, const char *cause)
{
	return strcmp(model_text(graph->model, step->name), cause) == 0;
}

bool graph_cause_needs_waker(const struct graph *graph, uint32_t name)
{
	const struct step wait = { .name = name };
	return !has_cause(graph, &wait, CAUSE_SLEEP) && !has_cause(graph, &wait, CAUSE_FILE) &&
	       !has_cause(graph, &wait, CAUSE_NETWORK) && !has_cause(graph, &wait, CAUSE_GPU);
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
	/* The driver's threads, and Warpline's, take turns at its locks but pass no work on. */
	if (graph->traits[wait->stack].is_in_gpu_driver)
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

/*
 * A thread that wakes for no known reason, and then wakes another, was most likely answering it.
 * Otherwise the critical path would stay in a server's idle time.
 */
static struct err *add_requests(struct graph *graph, size_t first_edge)
{
	AUTO(vec_deinit) VEC(uint32_t) last_waits = { 0 }; /* by point: those without a waker */
	TRY(vec_resize(&last_waits, graph->points.count));
	size_t edge_count = graph->edges.count;
	for (size_t i = first_edge; i < edge_count; i++)
		last_waits.items[graph->edges.items[i].to] = 1;
	for (uint32_t i = 1; i < graph->points.count; i++) {
		enum stretch stretch = graph->points.items[i].stretch;
		if (stretch == STRETCH_WAIT)
			last_waits.items[i] =
				!last_waits.items[i] && graph_cause_needs_waker(
								graph, graph_step(graph, i)->name)
					? i
					: 0;
		else
			last_waits.items[i] = stretch == STRETCH_NONE ? 0 : last_waits.items[i - 1];
	}
	for (size_t i = first_edge; i < edge_count; i++) {
		struct edge answer = graph->edges.items[i];
		uint32_t wait = last_waits.items[answer.from];
		if (answer.kind != EDGE_WAKE || !wait || !last_waits.items[wait])
			continue;
		uint32_t request = graph_point_at(graph, graph->points.items[answer.to].lane,
						  point_ns(graph, wait) - 1);
		if (point_ns(graph, request) <= point_ns(graph, wait - 1))
			continue;
		TRY(build_edge(graph, request, wait, EDGE_WAKE));
		last_waits.items[wait] = 0;
	}
	return NULL;
}

struct err *build_thread_edges(struct build *build)
{
	struct graph *graph = build->graph;
	const struct step *steps = graph->steps.items;
	for (uint32_t number = 1; number < graph->lanes.count; number++)
		TRY(build_edge(graph, steps[build->inputs.items[number].birth].point,
			       graph->lanes.items[number].first_point, EDGE_START));
	size_t first_wake = graph->edges.count;
	VEC_FOR(link, &build->links) {
		if (link->kind == LINK_WAKE)
			TRY(add_wake(graph, &steps[link->from], &steps[link->to]));
		else if (link->kind == LINK_FORK)
			TRY(add_fork(graph, &steps[link->from], &steps[link->to]));
	}
	return add_requests(graph, first_wake);
}
