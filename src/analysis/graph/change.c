#include "analysis/graph/change.h"

#include "base/mem.h"
#include "format/keys.h"
#include "format/mpi_keys.h"

/* Two such times can still be added. */
#define LONGEST_NS (INT64_C(1) << 61)

struct err *change_init(struct change *change, const struct graph *graph)
{
	*change = (struct change){
		.graph = graph,
		.by_stack = mem_alloc(model_count(graph->model, TABLE_STACKS) + 1, sizeof(float)),
		.by_point = mem_alloc(graph->points.count, sizeof(float)),
		.is_cut = mem_alloc(graph->edges.count, sizeof(bool)),
		.is_unchained = mem_alloc(graph->points.count, sizeof(bool)),
		.by_mix = mem_alloc(graph->mixes.count, sizeof(float)),
		.times_ns = mem_alloc(graph->points.count, sizeof(int64_t)),
	};
	if (!change->by_stack || !change->by_point || !change->is_cut || !change->is_unchained ||
	    !change->by_mix || !change->times_ns)
		return err_no_memory();
	change_reset(change);
	return NULL;
}

void change_reset(struct change *change)
{
	const struct graph *graph = change->graph;
	for (size_t i = 0; i <= model_count(graph->model, TABLE_STACKS); i++)
		change->by_stack[i] = 1;
	for (size_t i = 0; i < graph->points.count; i++)
		change->by_point[i] = 1;
	memset(change->is_cut, 0, graph->edges.count);
	memset(change->is_unchained, 0, graph->points.count);
}

void change_deinit(struct change *change)
{
	void *arrays[] = { change->by_stack,	 change->by_point, change->is_cut,
			   change->is_unchained, change->by_mix,   change->times_ns };
	for (size_t i = 0; i < COUNT_OF(arrays); i++)
		mem_free(arrays[i]);
}

static int64_t whole_ns(double time_ns)
{
	return time_ns > 0 ? (int64_t)MIN(time_ns + 0.5, (double)LONGEST_NS) : 0;
}

static bool is_selected(const struct graph *graph, const struct point *point)
{
	const struct model *model = graph->model;
	return (!model->is_narrowed_in_time ||
		intervals_contain(&model->window, point->time_ns - 1)) &&
	       graph_selects(graph, point->lane);
}

/* A long sleep or kernel may lie across the edge of the selected time. */
static double selected_part(const struct graph *graph, const struct point *point)
{
	const struct model *model = graph->model;
	if (!model->is_narrowed_in_time || !point->own_ns)
		return is_selected(graph, point);
	if (!graph_selects(graph, point->lane))
		return 0;
	return (double)intervals_overlap_ns(&model->window, point->time_ns - point->own_ns,
					    point->time_ns) /
	       (double)point->own_ns;
}

double change_scale_at(const struct change *change, uint32_t number)
{
	const struct point *point = &change->graph->points.items[number];
	double part = selected_part(change->graph, point);
	if (!part)
		return 1;
	double scale = change->by_point[number] * point->undisturbed;
	if (point->stretch == STRETCH_CODE && point->mix)
		scale *= change->by_mix[point->mix];
	else if (point->stretch < STRETCH_QUEUED)
		scale *= change->by_stack[point->stack];
	return 1 - part + part * scale;
}

void change_scale_mixes(struct change *change)
{
	const struct graph *graph = change->graph;
	for (uint32_t mix = 1; mix < graph->mixes.count; mix++) {
		const struct mix_share *share =
			&graph->shares.items[graph->mixes.items[mix].first_share];
		double saved = 0;
		for (uint32_t i = 0; i < graph->mixes.items[mix].share_count; i++)
			saved += share[i].part * (1 - change->by_stack[share[i].stack]);
		change->by_mix[mix] = (float)MAX(1 - saved, 0);
	}
}

/*
 * Leaves each point's own time in `times_ns`, and gives that of all code. A thread waits for a core
 * in proportion to how long it runs, unless that wait has a scale of its own.
 */
static double scale_lanes(struct change *change)
{
	const struct graph *graph = change->graph;
	double all_ns = 0;
	VEC_FOR(lane, &graph->lanes) {
		double before_ns = 0, after_ns = 0;
		for (uint32_t i = lane->first_point + 1; i <= lane->last_point; i++) {
			const struct point *point = &graph->points.items[i];
			double own_ns = (double)point->own_ns * change_scale_at(change, i);
			change->times_ns[i] = whole_ns(own_ns);
			if (point->stretch != STRETCH_CODE)
				continue;
			all_ns += own_ns;
			if (is_selected(graph, point)) {
				before_ns += (double)point->own_ns;
				after_ns += own_ns;
			}
		}
		for (uint32_t i = lane->first_point + 1; before_ns > 0 && i <= lane->last_point;
		     i++) {
			const struct point *point = &graph->points.items[i];
			if (point->stretch != STRETCH_RUNNABLE || change->by_point[i] != 1)
				continue;
			double saved = selected_part(graph, point) * (1 - after_ns / before_ns);
			change->times_ns[i] = whole_ns((double)point->own_ns * (1 - saved));
		}
	}
	return all_ns;
}

int64_t change_predict(struct change *change)
{
	const struct graph *graph = change->graph;
	change_scale_mixes(change);
	double cpu_ns = scale_lanes(change);
	int64_t *times_ns = change->times_ns;
	VEC_FOR(number, &graph->order) {
		const struct point *point = &graph->points.items[*number];
		uint32_t end = graph_edges_end(graph, *number);
		bool may_change = point->first_edge < end && is_selected(graph, point);
		bool is_chained = point->stretch != STRETCH_NONE &&
				  !(may_change && change->is_unchained[*number]);
		int64_t time_ns = is_chained ? times_ns[*number - 1] + times_ns[*number] : 0;
		double scale = point->first_edge < end ? change_scale_at(change, *number) : 0;
		for (uint32_t i = point->first_edge; i < end; i++) {
			const struct edge *edge = &graph->edges.items[i];
			int64_t ready_ns =
				times_ns[edge->from] + whole_ns((double)edge->delay_ns * scale);
			if (!(may_change && change->is_cut[i]))
				time_ns = MAX(time_ns, ready_ns);
		}
		times_ns[*number] = MIN(time_ns, LONGEST_NS);
	}
	/* No order of the work beats all cores running all the time. */
	int64_t cpus = graph->model->parts.count == 1
			       ? model_fact_number(graph->model, FACT_CPU_COUNT)
			       : 0;
	double least_ns = cpus > 0 ? MIN(cpu_ns / (double)cpus, (double)graph->model->wall_ns) : 0;
	return MAX(times_ns[graph_end(graph)], whole_ns(least_ns));
}

struct err *change_trace(const struct change *change, struct pieces *pieces)
{
	const struct graph *graph = change->graph;
	const int64_t *times_ns = change->times_ns;
	for (uint32_t number = graph_end(graph), from; number; number = from) {
		const struct point *point = &graph->points.items[number];
		double scale = change_scale_at(change, number);
		from = point->stretch == STRETCH_NONE ? 0 : number - 1;
		for (uint32_t i = point->first_edge; i < graph_edges_end(graph, number); i++) {
			const struct edge *edge = &graph->edges.items[i];
			if (!change->is_cut[i] &&
			    times_ns[edge->from] + whole_ns((double)edge->delay_ns * scale) ==
				    times_ns[number])
				from = edge->from;
		}
		int64_t time_ns = MAX(times_ns[number] - times_ns[from], 0);
		TRY(vec_push(pieces,
			     (struct piece){ point->time_ns - time_ns, point->time_ns, number }));
	}
	return NULL;
}

void change_scale_work(struct change *change, const struct step *work, float scale)
{
	if (work->is_nested)
		return;
	change->by_point[work->point] *= scale;
	if (!work->is_blocking)
		return;
	change->by_point[work->point - 1] *= scale;
	/* One call may make several copies, and may have been dropped. */
	float *call = &change->by_point[change->graph->steps.items[work->launcher].point];
	*call = *call > 0 ? change->by_point[work->point] : 0;
}

void change_drop(struct change *change, uint32_t point)
{
	change->by_point[point] = 0;
	for (uint32_t i = change->graph->points.items[point].first_edge;
	     i < graph_edges_end(change->graph, point); i++)
		change->is_cut[i] = true;
}

void change_drop_sync(struct change *change, const struct step *sync)
{
	const struct graph *graph = change->graph;
	for (uint32_t i = graph->points.items[sync->point].first_edge;
	     i < graph_edges_end(graph, sync->point); i++) {
		uint32_t last = graph->edges.items[i].from;
		if (graph->edges.items[i].kind != EDGE_MEETING ||
		    graph->points.items[last].stretch != STRETCH_CODE)
			continue;
		for (uint32_t j = graph->points.items[last].first_edge;
		     j < graph_edges_end(graph, last) && !change->is_cut[j]; j++)
			change->is_cut[j] = true;
	}
	change_drop(change, sync->point);
}

size_t change_scale_code(struct change *change, float scale,
			 bool (*matches)(const void *context, const struct place *place),
			 const void *context)
{
	const struct model *model = change->graph->model;
	size_t count = 0;
	/* A scale's sign marks the stacks that match, so that their callees match too. */
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct stack_row *stack = model_stack(model, id);
		bool is_in = __builtin_signbit(change->by_stack[stack->parent]);
		struct places places = model_places(model, stack->frame);
		for (size_t i = 0; i < places.count && !is_in; i++)
			is_in = matches(context, &places.items[i]);
		change->by_stack[id] *= is_in ? -scale : 1;
		count += is_in;
	}
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++)
		change->by_stack[id] = __builtin_fabsf(change->by_stack[id]);
	return count;
}

static bool is_own_work(const struct graph *graph, uint32_t point)
{
	return graph->points.items[point].stretch != STRETCH_MPI;
}

struct phase {
	double total_ns;
	uint32_t ranks;
};

struct phases {
	struct phase *items; /* a vector */
	size_t count, capacity;
};

/* Adds up each phase of a lane, or scales it to the mean. Start-up, before the first, is left. */
static struct err *visit_phases(struct change *change, const struct graph_lane *lane,
				struct phases *phases, bool scales)
{
	const struct graph *graph = change->graph;
	uint32_t first = 0;
	size_t count = 0;
	double own_ns = 0;
	for (uint32_t i = lane->first_point + 1; i <= lane->last_point; i++) {
		own_ns += is_own_work(graph, i) ? (double)graph->points.items[i].own_ns : 0;
		if (!graph_step(graph, i)->ends_phase)
			continue;
		TRY(vec_resize(phases, MAX(phases->count, count + 1)));
		struct phase *phase = &phases->items[count++];
		if (!scales)
			*phase = (struct phase){ phase->total_ns + own_ns, phase->ranks + 1 };
		for (uint32_t at = first; scales && first && own_ns > 0 && at < i; at++)
			if (is_own_work(graph, at))
				change->by_point[at] *=
					(float)(phase->total_ns / phase->ranks / own_ns);
		first = i + 1;
		own_ns = 0;
	}
	return NULL;
}

struct err *change_balance_ranks(struct change *change)
{
	AUTO(vec_deinit) struct phases phases = { 0 };
	for (int pass = 0; pass < 2; pass++)
		VEC_FOR(lane, &change->graph->lanes)
			TRY(visit_phases(change, lane, &phases, pass));
	return NULL;
}

void change_idealise_network(struct change *change)
{
	const struct graph *graph = change->graph;
	VEC_FOR(step, &graph->steps) {
		if (step->kind != SPAN_MPI || step->is_nested)
			continue;
		const struct attribute_row *row =
			model_attribute(graph->model, step->attributes, ATTRIBUTE_MPI_CLASS);
		const char *class = model_text(graph->model, row ? row->text : 0);
		if (strcmp(class, MPI_CLASS_SETUP) != 0 && strcmp(class, MPI_CLASS_FILE) != 0)
			change->by_point[step->point] = 0;
	}
}
