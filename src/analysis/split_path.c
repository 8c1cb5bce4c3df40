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

static struct err *add_wait(const struct graph *graph, const struct piece *piece,
			    struct split *split)
{
	const struct point *point = &graph->points.items[piece->point];
	const struct intervals *window = &graph->model->window;
	bool was_woken = point->first_edge < graph_edges_end(graph, piece->point);
	if (point->stretch == STRETCH_WAIT && was_woken)
		split->no_core_ns += intervals_overlap_ns(window, piece->start_ns, piece->end_ns);
	for (enum cause cause = 0;
	     point->stretch == STRETCH_WAIT && !was_woken && cause < WAIT_CAUSES; cause++)
		if (strcmp(cause_word(cause),
			   model_text(graph->model, graph_step(graph, piece->point)->name)) == 0)
			return intervals_add(&split->path_waits[cause], piece->start_ns,
					     piece->end_ns);
	return NULL;
}

/*
 * Where the path waits for nobody knows whom, whatever ran meanwhile is the best guess. So it is
 * where the path lost its core: threads that take turns on one are computing, not waiting.
 */
struct err *split_follow_path(const struct critical *critical, struct split *split)
{
	const struct graph *graph = &critical->graph;
	AUTO(vec_deinit) struct intervals known = { 0 }, unknown = { 0 };
	AUTO(vec_deinit) struct pieces pieces = { 0 };
	VEC_FOR(piece, &critical->pieces) {
		if (piece_lacks_cause(graph, piece) ||
		    graph->points.items[piece->point].stretch == STRETCH_RUNNABLE)
			continue;
		TRY(vec_push(&pieces, *piece));
		TRY(add_wait(graph, piece, split));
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
	split->idle.count = 0;
	TRY(vec_append(&split->idle, rest.idle.items, rest.idle.count));
	for (size_t i = 0; i < WAIT_CAUSES; i++)
		intervals_settle(&split->path_waits[i]);
	split->follows_path = true;
	return NULL;
}
