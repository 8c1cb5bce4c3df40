#include "analysis/graph/build.h"
#include "base/clock.h"

/* What a launch and the next work in a stream take at most, when nothing else holds them back. */
enum { LAUNCH_NS = 8000, STREAM_GAP_NS = 1200 };

/* How long other threads may run on while the first one ends their process. */
enum { EXIT_NS = 10000000 };

int64_t graph_count_events(const struct model *model)
{
	int64_t count = 0;
	VEC_FOR(chunk, &model->chunks) {
		const struct chunk_header *header = &chunk->chunk->header;
		if (header->table == TABLE_SAMPLES || header->table == TABLE_SPANS)
			count += header->rows;
	}
	return count;
}

uint32_t graph_point_at(const struct graph *graph, uint32_t lane, int64_t time_ns)
{
	uint32_t low = graph->lanes.items[lane].first_point,
		 high = graph->lanes.items[lane].last_point;
	while (low < high) {
		uint32_t middle = high - (high - low) / 2;
		if (point_ns(graph, middle) <= time_ns)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

uint32_t graph_thread_lane(const struct graph *graph, int64_t track)
{
	const struct track_row *row = model_track(graph->model, track);
	return map_get(&graph->thread_lanes, map_key_pair(row->process, row->tid));
}

struct err *build_edge(struct graph *graph, uint32_t from, uint32_t to, enum edge_kind kind)
{
	int64_t slack_ns = point_ns(graph, to) - point_ns(graph, from);
	if (slack_ns < 0 || (!slack_ns && from >= to))
		return NULL;
	return vec_push(&graph->edges, (struct edge){ slack_ns, from, to, kind });
}

struct err *build_meeting(struct graph *graph, const uint32_t *points, size_t count)
{
	struct point meeting = { .undisturbed = 1 };
	for (size_t i = 0; i < count; i++)
		meeting.time_ns = MAX(meeting.time_ns, point_ns(graph, points[i] - 1));
	TRY(vec_push(&graph->points, meeting));
	for (size_t i = 0; i < count; i++) {
		TRY(build_edge(graph, points[i] - 1, graph_end(graph), EDGE_MEETING));
		TRY(build_edge(graph, graph_end(graph), points[i], EDGE_MEETING));
	}
	return NULL;
}

static struct err *group_edges(struct graph *graph)
{
	VEC_FOR(edge, &graph->edges)
		graph->points.items[edge->to].first_edge++;
	uint32_t end = 0;
	VEC_FOR(point, &graph->points)
		point->first_edge = end += point->first_edge;
	AUTO(vec_deinit) VEC(struct edge) loose = { 0 };
	TRY(vec_append(&loose, graph->edges.items, graph->edges.count));
	VEC_FOR(edge, &loose)
		graph->edges.items[--graph->points.items[edge->to].first_edge] = *edge;
	return NULL;
}

static bool can_be_held(enum stretch stretch)
{
	return stretch == STRETCH_NONE || stretch == STRETCH_WAIT || stretch == STRETCH_CALL ||
	       stretch == STRETCH_MPI || stretch == STRETCH_QUEUED;
}

/*
 * The term that came last keeps all the time up to the point. Had another come last, the point
 * would have followed it about as soon, so that time also bounds the others.
 */
static void weigh_point(struct graph *graph, uint32_t number)
{
	struct point *point = &graph->points.items[number];
	bool has_lane = point->stretch != STRETCH_NONE;
	point->own_ns = has_lane ? point->time_ns - point[-1].time_ns : 0;
	int64_t tail_ns = !can_be_held(point->stretch) ? 0 : has_lane ? point->own_ns : INT64_MAX;
	uint32_t end = graph_edges_end(graph, number);
	for (uint32_t i = point->first_edge; i < end; i++) {
		if (graph->edges.items[i].delay_ns < tail_ns) {
			tail_ns = graph->edges.items[i].delay_ns;
			point->binding = i + 1;
		}
	}
	bool is_queued = point->stretch == STRETCH_QUEUED;
	/* Launches follow each other faster than one arrives, so a later term need not be the
	 * cause. */
	for (uint32_t i = point->first_edge; is_queued && !point->binding && i < end; i++) {
		const struct edge *edge = &graph->edges.items[i];
		if (edge->kind == EDGE_LAUNCH && edge->delay_ns < 3 * LAUNCH_NS &&
		    point->own_ns > STREAM_GAP_NS)
			point->binding = i + 1;
	}
	if (point->binding)
		point->own_ns = MIN(point->own_ns, is_queued ? STREAM_GAP_NS : tail_ns);
	for (uint32_t i = point->first_edge; i < end; i++) {
		struct edge *edge = &graph->edges.items[i];
		int64_t most_ns = !is_queued		      ? tail_ns
				  : edge->kind == EDGE_LAUNCH ? LAUNCH_NS
							      : STREAM_GAP_NS;
		if (i + 1 != point->binding)
			edge->delay_ns = MIN(edge->delay_ns, most_ns);
	}
}

struct visit {
	uint32_t point, next_edge;
};

/* Depth first, which keeps to one lane for as long as it can, and so to neighbours in memory. */
static struct err *order_points(struct graph *graph)
{
	AUTO(vec_deinit) VEC(struct visit) visits = { 0 };
	AUTO(vec_deinit) VEC(bool) was_seen = { 0 };
	TRY(vec_resize(&was_seen, graph->points.count));
	TRY(vec_reserve(&graph->order, graph->points.count));
	for (uint32_t root = 0; root < graph->points.count; root++) {
		for (uint32_t next = root;;) {
			if (!was_seen.items[next])
				TRY(vec_push(&visits,
					     (struct visit){
						     next, graph->points.items[next].first_edge }));
			was_seen.items[next] = true;
			if (!visits.count)
				break;
			struct visit *top = &visits.items[visits.count - 1];
			if (graph->points.items[top->point].stretch != STRETCH_NONE &&
			    !was_seen.items[top->point - 1])
				next = top->point - 1;
			else if (top->next_edge < graph_edges_end(graph, top->point))
				next = graph->edges.items[top->next_edge++].from;
			else
				graph->order.items[graph->order.count++] =
					visits.items[--visits.count].point;
		}
	}
	return NULL;
}

static bool has_ranks(const struct model *model)
{
	VEC_FOR(process, &model->processes)
		if (process->rank != NO_RANK)
			return true;
	return false;
}

/* After a first thread's pthread_exit. Tearing a process down, in the kernel, does not count. */
static bool goes_on_after(const struct graph *graph, uint32_t lane, int64_t time_ns)
{
	for (uint32_t number = graph->lanes.items[lane].last_point;
	     number > graph->lanes.items[lane].first_point && point_ns(graph, number - 1) > time_ns;
	     number--) {
		const struct point *point = &graph->points.items[number];
		if (point->stretch == STRETCH_CODE
			    ? point->stack && !graph->traits[point->stack].is_in_kernel
			    : point->stretch == STRETCH_CALL ||
				      (point->stretch == STRETCH_WAIT && point->stack))
			return true;
	}
	return false;
}

/*
 * A wait is written when it ends. So where a recording stops in the middle, as while it grows or
 * at --max-size, a first thread that waits for the others leads nowhere, and the run ends with
 * those that still act.
 */
static struct err *add_open_ends(struct build *build)
{
	enum { LATELY_MS = 1000 };
	struct graph *graph = build->graph;
	const struct model *model = graph->model;
	int64_t lately_ns = MAX(model->wall_ns - LATELY_MS * NS_PER_MS, model->wall_ns / 2);
	if ((model->parts.items->has_end || model->is_complete) && !model->parts.items->full_ns)
		return NULL;
	for (uint32_t number = 1; number < graph->lanes.count; number++)
		if (number == build_main_lane(graph, graph->lanes.items[number].process) &&
		    !build->inputs.items[number].birth && goes_on_after(graph, number, lately_ns))
			return NULL;
	for (uint32_t number = 1; number < graph->lanes.count; number++)
		if (goes_on_after(graph, number, lately_ns))
			TRY(build_edge(graph, graph->lanes.items[number].last_point,
				       graph_end(graph), EDGE_END));
	return NULL;
}

/* A run ends with its command, and a job with its ranks: a launcher only watches them. */
static struct err *add_end(struct build *build)
{
	struct graph *graph = build->graph;
	const struct model *model = graph->model;
	TRY(vec_push(&graph->points, (struct point){ model->wall_ns, .undisturbed = 1 }));
	bool is_job = has_ranks(model);
	size_t edge_count = graph->edges.count;
	TRY(is_job ? NULL : add_open_ends(build));
	if (graph->edges.count > edge_count)
		return NULL;
	for (uint32_t number = 1; number < graph->lanes.count; number++) {
		const struct graph_lane *lane = &graph->lanes.items[number];
		const struct process_info *process = &model->processes.items[lane->process];
		uint32_t main_lane = build_main_lane(graph, lane->process);
		/* A recorder that is told to stop still hears of processes for a moment. */
		bool is_late = process->start_ns > model->wall_ns;
		bool is_root = is_job ? process->rank != NO_RANK
				      : !build->inputs.items[main_lane].birth &&
						!process->outlived && !is_late;
		if (is_root &&
		    (number == main_lane || !main_lane ||
		     goes_on_after(graph, number, graph->lanes.items[main_lane].end_ns + EXIT_NS)))
			TRY(build_edge(graph, lane->last_point, graph_end(graph), EDGE_END));
	}
	return graph->edges.count > edge_count ? NULL
					       : build_edge(graph, 0, graph_end(graph), EDGE_END);
}

static void build_deinit(struct build *build)
{
	VEC_FOR(input, &build->inputs) {
		vec_deinit(&input->marks);
		vec_deinit(&input->samples);
	}
	vec_deinit(&build->inputs);
	vec_deinit(&build->links);
	map_deinit(&build->main_lanes);
}

struct err *graph_make(struct model *model, const struct stack_traits *traits, struct graph *graph)
{
	*graph = (struct graph){ .model = model, .traits = traits };
	if (graph_count_events(model) > GRAPH_MAX_EVENTS)
		return err_new(ERR_UNSUPPORTED,
			       "%s has more than %d million samples and spans, which is the limit "
			       "for a critical path; record a shorter run",
			       model->path, GRAPH_MAX_EVENTS / 1000000);
	AUTO(build_deinit) struct build build = { .graph = graph };
	TRY(build_gather(&build));
	TRY(build_points(&build));
	TRY(build_thread_edges(&build));
	TRY(build_device_edges(&build));
	TRY(build_mpi_edges(&build));
	TRY(add_end(&build));
	TRY(group_edges(graph));
	for (uint32_t number = 1; number < graph->points.count; number++)
		weigh_point(graph, number);
	TRY(build_overhead(&build));
	return order_points(graph);
}

void graph_deinit(struct graph *graph)
{
	void *vectors[] = { &graph->steps, &graph->lanes,  &graph->points, &graph->edges,
			    &graph->mixes, &graph->shares, &graph->order };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	map_deinit(&graph->thread_lanes);
}
