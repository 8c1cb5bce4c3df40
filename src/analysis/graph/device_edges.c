/* Edges to and from the work on GPUs: those that links give, and those that only times show. */
#include "analysis/graph/build.h"
#include "format/keys.h"

enum {
	MAX_STREAMS = 64,	 /* of a process, in which to look for a cause that has no link */
	BACKLOG_POINTS = 400,	 /* a queue this long may be full, and block a launch */
	STAGED_BYTES = 64 << 10, /* a smaller pageable copy to the device does not block */
	LATE_NS = 20000,	 /* work that starts this long after it could was held back */
};

struct streams {
	uint32_t lanes[MAX_STREAMS];
	size_t count;
};

bool graph_is_pageable(const struct graph *graph, const struct step *copy, const char *side)
{
	const struct attribute_row *row = model_attribute(graph->model, copy->attributes, side);
	return row && strcmp(model_text(graph->model, row->text), "pageable") == 0;
}

static bool is_named(const struct graph *graph, const struct step *call, const char *part)
{
	return strstr(model_text(graph->model, call->name), part) != NULL;
}

static bool blocks(const struct graph *graph, const struct step *copy, const struct step *call)
{
	if (copy->kind != SPAN_COPY || call->kind != SPAN_TRANSFER || copy->start_ns > call->end_ns)
		return false;
	return graph_is_pageable(graph, copy, ATTRIBUTE_DESTINATION) ||
	       (graph_is_pageable(graph, copy, ATTRIBUTE_SOURCE) && copy->bytes > STAGED_BYTES) ||
	       (copy->end_ns <= call->end_ns && !is_named(graph, call, "Async"));
}

static struct err *add_launch(struct graph *graph, struct step *work, struct map *last_works)
{
	const struct step *call = &graph->steps.items[work->launcher];
	if (!call->point)
		return NULL;
	TRY(build_edge(graph, step_first_point(call), work->point - 1, EDGE_LAUNCH));
	if (graph->points.items[call->point].stretch != STRETCH_CALL)
		return NULL;

	/* A thread's own work would keep its order in a stream of its own. */
	uint64_t key = map_key_pair(work->lane, call->lane);
	uint32_t before = map_get(last_works, key);
	if (before && before != work->point - 2)
		TRY(build_edge(graph, before, work->point - 1, EDGE_STREAM));
	TRY(map_put(last_works, key, work->point));

	if ((work->is_blocking = blocks(graph, work, call)))
		return build_edge(graph, work->point - (work->end_ns > call->end_ns), call->point,
				  EDGE_SYNC);
	uint32_t oldest = work->point - BACKLOG_POINTS;
	if (work->point <= graph->lanes.items[work->lane].first_point + BACKLOG_POINTS ||
	    point_ns(graph, oldest) <= call->end_ns)
		return NULL;
	uint32_t freed = graph_point_at(graph, work->lane, call->end_ns);
	return point_ns(graph, freed) > call->start_ns
		       ? build_edge(graph, freed, call->point, EDGE_SYNC)
		       : NULL;
}

/* The end of the last work that a stream had done by then; 0 if none. */
static uint32_t last_done(const struct graph *graph, uint32_t lane, int64_t time_ns)
{
	uint32_t point = graph_point_at(graph, lane, time_ns);
	point -= graph->points.items[point].stretch == STRETCH_QUEUED;
	return graph->points.items[point].stretch == STRETCH_WORK ? point : 0;
}

/* The default stream, a graph's order and a full GPU all hold work back without a link. */
static struct err *add_rival(struct graph *graph, const struct step *work,
			     const struct streams *streams)
{
	int64_t ready_ns =
		MAX(point_ns(graph, work->point - 2), graph->steps.items[work->launcher].end_ns);
	if (work->start_ns - ready_ns < LATE_NS)
		return NULL;
	uint32_t rival = 0;
	for (size_t i = 0; i < streams->count; i++) {
		uint32_t done = last_done(graph, streams->lanes[i], work->start_ns);
		rival = point_ns(graph, done) > point_ns(graph, rival) ? done : rival;
	}
	return rival && work->start_ns - point_ns(graph, rival) < LATE_NS
		       ? build_edge(graph, rival, work->point - 1, EDGE_DEVICE)
		       : NULL;
}

/* Freeing memory first waits for all the work that was queued. */
static struct err *add_free(struct graph *graph, const struct step *call,
			    const struct streams *streams)
{
	if (!is_named(graph, call, "Free") || is_named(graph, call, "Async"))
		return NULL;
	for (size_t i = 0; i < streams->count; i++) {
		uint32_t done = last_done(graph, streams->lanes[i], call->end_ns);
		if (done &&
		    graph->steps.items[graph_step(graph, done)->launcher].start_ns < call->start_ns)
			TRY(build_edge(graph, done, call->point, EDGE_SYNC));
	}
	return NULL;
}

static struct err *add_linked(struct build *build)
{
	struct graph *graph = build->graph;
	VEC_FOR(link, &build->links) {
		const struct step *from = &graph->steps.items[link->from],
				  *to = &graph->steps.items[link->to];
		if (!from->point || !to->point)
			continue;
		if (link->kind == LINK_STREAM_WAIT)
			TRY(build_edge(graph, from->point, step_first_point(to), EDGE_STREAM));
		else if (link->kind == LINK_SYNC)
			TRY(build_edge(graph, from->point, to->point, EDGE_SYNC));
	}
	return NULL;
}

struct err *build_device_edges(struct build *build)
{
	struct graph *graph = build->graph;
	AUTO(vec_deinit) VEC(struct streams) all = { 0 };
	AUTO(map_deinit) struct map positions = { 0 }; /* in `all`, by process */
	AUTO(map_deinit) struct map last_works = { 0 };
	TRY(vec_resize(&all, 1));
	for (uint32_t number = 1; number < graph->lanes.count; number++) {
		const struct graph_lane *lane = &graph->lanes.items[number];
		if (!lane->track)
			continue;
		if (!map_get(&positions, lane->process)) {
			TRY(map_put(&positions, lane->process, all.count));
			TRY(vec_resize(&all, all.count + 1));
		}
		struct streams *streams = &all.items[map_get(&positions, lane->process)];
		if (streams->count < MAX_STREAMS)
			streams->lanes[streams->count++] = number;
		uint32_t main_lane = build_main_lane(graph, lane->process);
		if (main_lane)
			TRY(build_edge(graph, lane->last_point,
				       graph->lanes.items[main_lane].last_point, EDGE_END));
	}
	for (uint32_t number = 1; all.count > 1 && number < graph->points.count; number++) {
		const struct point *point = &graph->points.items[number];
		struct step *step = &graph->steps.items[point->step];
		if (point->stretch != STRETCH_WORK && step->kind != SPAN_ALLOCATION)
			continue;
		const struct streams *streams =
			&all.items[map_get(&positions, graph->lanes.items[point->lane].process)];
		if (step->kind == SPAN_ALLOCATION) {
			TRY(add_free(graph, step, streams));
			continue;
		}
		TRY(add_launch(graph, step, &last_works));
		TRY(add_rival(graph, step, streams));
	}
	return add_linked(build);
}
