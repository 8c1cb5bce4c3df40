/* Divides the wall time by what the critical path was doing. */
#include "analysis/graph/critical.h"
#include "analysis/split.h"
#include "format/keys.h"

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
	bool was_woken = graph_has_edges(graph, piece->point);
	if (point->stretch == STRETCH_RUNNABLE || (point->stretch == STRETCH_WAIT && was_woken))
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
 * The samples of threads that share a core also overlap those of the path's code, which leaves more
 * false gaps in the rest. `running` is that code and the rest together.
 */
static struct err *return_shared_gaps(const struct graph *graph, const struct intervals *running,
				      struct split *rest)
{
	int64_t *waiting_ns = &rest->parts_ns[ACTIVITY_WAITING];
	if (!*waiting_ns)
		return NULL;
	AUTO(split_deinit) struct split whole = { 0 };
	TRY(split_make(graph->model, graph->traits, running, NULL, &whole));
	for (int i = ACTIVITY_DRIVER; i < ACTIVITY_WAITING; i++) {
		int64_t more_ns = MIN(MAX(whole.gaps_ns[i] - rest->gaps_ns[i], 0), *waiting_ns);
		rest->parts_ns[i] += more_ns;
		*waiting_ns -= more_ns;
	}
	return NULL;
}

/*
 * Where the path waits for nobody knows whom, whatever ran meanwhile is the best guess. So it is
 * where the path lacks a core and threads outnumber cores: taking turns on one is not waiting.
 */
struct err *split_follow_path(const struct critical *critical, struct split *split)
{
	const struct graph *graph = &critical->graph;
	AUTO(vec_deinit)
	struct intervals known = { 0 }, unknown = { 0 }, running = { 0 }, held = { 0 };
	AUTO(vec_deinit) struct pieces pieces = { 0 };
	int64_t cpus = model_fact_number(graph->model, FACT_CPU_COUNT);
	bool shares_cores = cpus && cpus < (int64_t)graph->model->threads.count;
	VEC_FOR(piece, &critical->pieces) {
		enum stretch stretch = graph->points.items[piece->point].stretch;
		if (piece_lacks_cause(graph, piece) ||
		    (shares_cores && stretch == STRETCH_RUNNABLE))
			continue;
		TRY(vec_push(&pieces, *piece));
		TRY(add_wait(graph, piece, split));
		TRY(intervals_add(&known, piece->start_ns, piece->end_ns));
		if (stretch != STRETCH_CODE)
			TRY(intervals_add(&held, piece->start_ns, piece->end_ns));
	}
	intervals_settle(&known);
	TRY(vec_append(&unknown, graph->model->window.items, graph->model->window.count));
	TRY(intervals_subtract(&unknown, &known));
	AUTO(split_deinit) struct split rest = { 0 };
	if (unknown.count)
		TRY(split_make(graph->model, graph->traits, &unknown, NULL, &rest));
	intervals_settle(&held);
	TRY(vec_append(&running, graph->model->window.items, graph->model->window.count));
	TRY(intervals_subtract(&running, &held));
	if (shares_cores)
		TRY(return_shared_gaps(graph, &running, &rest));
	AUTO(vec_deinit) struct charges charges = { 0 };
	TRY(path_charge(graph, &pieces, &graph->model->window, &charges));
	memcpy(split->parts_ns, rest.parts_ns, sizeof(rest.parts_ns));
	VEC_FOR(charge, &charges)
		split->parts_ns[activity_of_charge(graph, charge)] += charge->time_ns;
	/* A sample that the path has counted may also reach back into the rest. */
	for (int i = ACTIVITY_COMPUTE; i < ACTIVITY_WAITING; i++) {
		int64_t twice_ns = MIN(split->parts_ns[i] - rest.sampled_ns[i], rest.parts_ns[i]);
		split->parts_ns[i] -= MAX(twice_ns, 0);
		split->parts_ns[ACTIVITY_WAITING] += MAX(twice_ns, 0);
	}
	split->idle.count = 0;
	TRY(vec_append(&split->idle, rest.idle.items, rest.idle.count));
	for (size_t i = 0; i < WAIT_CAUSES; i++)
		intervals_settle(&split->path_waits[i]);
	split->follows_path = true;
	return NULL;
}
