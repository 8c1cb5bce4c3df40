/* Divides the wall time by what the critical path was doing. */
#include "analysis/graph/critical.h"
#include "analysis/split.h"

static enum activity activity_of_charge(const struct graph *graph, const struct charge *charge)
{
	if (charge->is_replay)
		return ACTIVITY_REPLAYS;
	switch (charge->stretch) {
	case STRETCH_CODE:
		return graph->traits[charge->stack].is_spinning
			       ? ACTIVITY_WAITING
			       : split_activity_of(&graph->traits[charge->stack]);
	case STRETCH_CALL:
	case STRETCH_QUEUED:
		return ACTIVITY_DRIVER;
	case STRETCH_WORK:
		return charge->kind == SPAN_KERNEL ? ACTIVITY_KERNELS : ACTIVITY_COPIES;
	case STRETCH_NONE:
		return ACTIVITY_SYSTEM;
	default:
		return ACTIVITY_WAITING;
	}
}

/* Where the path waits for nobody knows whom, whatever ran meanwhile is the best guess. */
struct err *split_follow_path(const struct critical *critical, struct split *split)
{
	const struct graph *graph = &critical->graph;
	AUTO(vec_deinit) struct intervals known = { 0 }, unknown = { 0 };
	AUTO(vec_deinit) struct pieces pieces = { 0 };
	VEC_FOR(piece, &critical->pieces) {
		if (piece_lacks_cause(graph, piece))
			continue;
		TRY(vec_push(&pieces, *piece));
		TRY(intervals_add(&known, piece->start_ns, piece->end_ns));
	}
	intervals_settle(&known);
	TRY(vec_append(&unknown, graph->model->window.items, graph->model->window.count));
	TRY(intervals_subtract(&unknown, &known));
	AUTO(split_deinit) struct split rest = { 0 };
	if (unknown.count)
		TRY(split_make(graph->model, graph->traits, &unknown, &rest));
	AUTO(vec_deinit) struct charges charges = { 0 };
	TRY(path_charge(graph, &pieces, &graph->model->window, &charges));
	VEC_FOR(charge, &charges)
		rest.parts_ns[activity_of_charge(graph, charge)] += charge->time_ns;
	memcpy(split->parts_ns, rest.parts_ns, sizeof(rest.parts_ns));
	split->follows_path = true;
	return NULL;
}
