/* Edges between ranks: messages and collectives. */
#include "analysis/graph/build.h"
#include "base/str.h"
#include "format/mpi_keys.h"
#include "model/matching.h"

/* A send that the receiver's arrival follows sooner than this did not wait for it. */
enum { HELD_NS = 10000 };

struct points {
	uint32_t *items; /* a vector */
	size_t count, capacity;
};

/* The end of the MPI call that is under way at `time_ns`, which it began or ended; 0 if none. */
static uint32_t call_at(const struct graph *graph, uint32_t track, int64_t time_ns, bool is_start)
{
	uint32_t lane = graph_thread_lane(graph, track);
	if (!lane)
		return 0;
	uint32_t point = graph_point_at(graph, lane, time_ns - !is_start);
	uint32_t last = graph->lanes.items[lane].last_point;
	for (uint32_t next = point + 1; next <= MIN(point + 2, last); next++)
		if (graph->points.items[next].stretch == STRETCH_MPI)
			return next;
	return 0;
}

static uint32_t end_of(const struct graph *graph, const struct operation *operation)
{
	return operation->span ? call_at(graph, operation->track, operation->end_ns, false) : 0;
}

static struct err *add_dependency(struct graph *graph, const struct operation *from,
				  int64_t time_ns, const struct operation *to, enum edge_kind kind)
{
	uint32_t lane = graph_thread_lane(graph, from->track), end = end_of(graph, to);
	return lane && end ? build_edge(graph, graph_point_at(graph, lane, time_ns), end, kind)
			   : NULL;
}

static struct err *add_message(struct graph *graph, const struct match *match)
{
	const struct operation *send = &match->items[0];
	TRY(add_dependency(graph, send, send->begin_ns, &match->items[1], EDGE_MESSAGE));
	for (size_t i = 0; i < 2; i++) {
		struct holder holder = match_holder(match, i);
		if (holder.operation && holder.arrival_ns - match->items[i].call_ns > HELD_NS)
			TRY(add_dependency(graph, holder.operation, holder.arrival_ns,
					   &match->items[i], EDGE_MESSAGE));
	}
	return NULL;
}

static struct err *add_phase_end(struct graph *graph, const struct points *ends, bool is_world)
{
	VEC_FOR(end, ends)
		graph->steps.items[graph->points.items[*end].step].ends_phase |= is_world;
	return ends->count > 1 ? build_meeting(graph, ends->items, ends->count) : NULL;
}

/* Where some left before the last came, as from a broadcast, only who waited for whom is known. */
static struct err *add_collective(struct graph *graph, const struct match *match,
				  struct points *ends)
{
	int64_t last_ns = match->items[match->count - 1].begin_ns;
	bool all_met = true;
	ends->count = 0;
	for (const struct operation *item = match->items; item < match->items + match->count;
	     item++) {
		uint32_t end = end_of(graph, item);
		all_met &= end && item->end_ns >= last_ns && item->begin_span == item->span;
		TRY(vec_push(ends, end));
	}
	if (all_met)
		return add_phase_end(graph, ends,
				     match->items->communicator == MPI_COMMUNICATOR_WORLD);
	for (size_t i = 0; i < match->count; i++) {
		struct holder holder = match_holder(match, i);
		if (holder.operation)
			TRY(add_dependency(graph, holder.operation, holder.arrival_ns,
					   &match->items[i], EDGE_MEETING));
	}
	return NULL;
}

/* MPI_Init and MPI_Finalize have no operations, but all ranks meet in them. */
static struct err *add_setup(struct graph *graph, const char *name, struct points *ends)
{
	ends->count = 0;
	VEC_FOR(step, &graph->steps)
		if (step->kind == SPAN_MPI && !step->is_nested &&
		    str_starts(model_text(graph->model, step->name), name))
			TRY(vec_push(ends, step->point));
	return add_phase_end(graph, ends, true);
}

struct err *build_mpi_edges(struct build *build)
{
	struct graph *graph = build->graph;
	if (!model_fact(graph->model, FACT_MPI_MODE))
		return NULL;
	AUTO(vec_deinit) struct points ends = { 0 };
	TRY(add_setup(graph, "MPI_Init", &ends));
	TRY(add_setup(graph, "MPI_Finalize", &ends));
	AUTO(matcher_deinit) struct matcher matcher = { .model = graph->model };
	for (const struct match *match; (match = matcher_next(&matcher));) {
		if (match->kind == MATCH_MESSAGE)
			TRY(add_message(graph, match));
		else if (match->kind == MATCH_COLLECTIVE)
			TRY(add_collective(graph, match, &ends));
	}
	return TAKE(matcher.err);
}
