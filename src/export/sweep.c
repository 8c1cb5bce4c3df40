#include "export/sweep.h"

#include <string.h>

#include "base/search.h"
#include "export/calltree.h"

/* In the order in which those of one instant are passed. */
enum item_type { ITEM_ENDING, ITEM_FLOW, ITEM_SLICE, ITEM_BEGINNING, ITEM_WEIGHT, ITEM_COUNTER };

struct item {
	int64_t time_ns;
	uint32_t row, type;
	union {
		struct slice slice;
		struct flow_end flow;
		struct weight weight;
		struct counter_row counter;
		struct operation_row operation;
	};
};

/* Where more lanes than this overlap, a slice tries the first few and then a few others. */
enum { LANES_TRIED = 32 };

struct sweeper {
	struct export *export;
	const struct sweep *sweep;
	struct sorter sorter;
	struct flows flows;

	/* Of the row at hand. */
	VEC(struct lane) lanes;
	size_t chart, last_tried; /* positions of lanes; 0 for no chart */
	int64_t chart_end_ns;
	struct calltree tree;
	/* Of the instant at hand. */
	VEC(struct item) items;
	VEC(struct flow_end) slice_flows, edge_flows;
};

static void forget_lanes(struct sweeper *sweeper)
{
	VEC_FOR(lane, &sweeper->lanes) {
		vec_deinit(&lane->open);
		vec_deinit(&lane->flows);
	}
	sweeper->lanes.count = sweeper->chart = sweeper->last_tried = 0;
	sweeper->chart_end_ns = 0;
}

static void sweeper_deinit(struct sweeper *sweeper)
{
	sorter_deinit(&sweeper->sorter);
	flows_deinit(&sweeper->flows);
	forget_lanes(sweeper);
	vec_deinit(&sweeper->lanes);
	calltree_deinit(&sweeper->tree);
	vec_deinit(&sweeper->items);
	vec_deinit(&sweeper->slice_flows);
	vec_deinit(&sweeper->edge_flows);
}

#define CALL(sweeper, function, ...)                                                               \
	((sweeper)->sweep->function                                                                \
		 ? (sweeper)->sweep->function((sweeper)->sweep->context, __VA_ARGS__)              \
		 : NULL)

static size_t payload_bytes(enum item_type type)
{
	static const size_t sizes[] = {
		[ITEM_ENDING] = sizeof(struct operation_row),
		[ITEM_FLOW] = sizeof(struct flow_end),
		[ITEM_SLICE] = sizeof(struct slice),
		[ITEM_BEGINNING] = sizeof(struct operation_row),
		[ITEM_WEIGHT] = sizeof(struct weight),
		[ITEM_COUNTER] = sizeof(struct counter_row),
	};
	return sizes[type];
}

static struct err *add(struct sweeper *sweeper, enum item_type type, uint32_t row, int64_t time_ns,
		       const void *payload)
{
	struct item item;
	item.time_ns = MAX(time_ns, 0);
	item.row = row;
	item.type = type;
	memcpy(&item.operation, payload, payload_bytes(type));
	size_t size_bytes = offsetof(struct item, operation) + payload_bytes(type);
	void *record = NULL;
	TRY(sorter_add(&sweeper->sorter, (struct sort_key){ row, item.time_ns }, size_bytes,
		       &record));
	memcpy(record, &item, size_bytes);
	return NULL;
}

static struct err *add_slice(void *context, const struct slice *slice)
{
	struct sweeper *sweeper = context;
	TRY(flows_add_slice(&sweeper->flows, slice));
	return add(sweeper, ITEM_SLICE, slice->row, slice->start_ns, slice);
}

static struct err *add_flow(void *context, const struct flow_end *flow)
{
	return add(context, ITEM_FLOW, flow->row, flow->start_ns, flow);
}

static struct err *add_weight(void *context, const struct weight *weight)
{
	struct weight copy = *weight;
	copy.time_ns = MAX(copy.time_ns, 0);
	return add(context, ITEM_WEIGHT, copy.row, copy.time_ns, &copy);
}

static struct err *add_counters(struct sweeper *sweeper)
{
	const uint32_t *rows = sweeper->export->rows.of_track.items;
	AUTO(scan_deinit) struct scan scan = scan_selected(sweeper->export->model, TABLE_COUNTERS);
	for (const struct counter_row *row; (row = scan_next(&scan));) {
		struct counter_row copy = { MAX(row->time_ns, 0), row->track, row->value };
		if (model_track(scan.model, row->track)->kind == TRACK_COUNTER)
			TRY(add(sweeper, ITEM_COUNTER, rows[row->track], copy.time_ns, &copy));
	}
	return TAKE(scan.err);
}

static struct err *add_operations(struct sweeper *sweeper)
{
	const uint32_t *rows = sweeper->export->rows.of_track.items;
	AUTO(scan_deinit)
	struct scan scan = scan_selected(sweeper->export->model, TABLE_OPERATIONS);
	for (const struct operation_row *row; (row = scan_next(&scan));) {
		int64_t end_ns = row->time_ns + row->duration_ns;
		TRY(add(sweeper, ITEM_BEGINNING, rows[row->track], row->begin_ns, row));
		if (row->span)
			TRY(add(sweeper, ITEM_ENDING, rows[row->track],
				MAX(end_ns, row->begin_ns + 1), row));
	}
	return TAKE(scan.err);
}

static struct err *gather(struct sweeper *sweeper)
{
	const struct sweep *sweep = sweeper->sweep;
	if (sweep->has_flows && sweep->span_kinds)
		TRY(flows_add_links(&sweeper->flows, sweeper->export->model));
	TRY(slices_visit(sweeper->export, sweep->span_kinds, add_slice, sweeper));
	TRY(flows_visit(&sweeper->flows, add_flow, sweeper));
	if (sweep->operation && sweep->span_kinds >> SPAN_MPI & 1)
		TRY(add_operations(sweeper));
	if (sweep->measure)
		TRY(weights_visit(sweeper->export, sweep->measure, add_weight, sweeper));
	if (sweep->counter && sweeper->export->metric == METRIC_ANY)
		TRY(add_counters(sweeper));
	return NULL;
}

static struct err *add_lane(struct sweeper *sweeper, uint32_t row, bool is_chart)
{
	struct export *export = sweeper->export;
	struct lane lane = { row, sweeper->lanes.count, export->rows.list.items[row].name,
			     .is_chart = is_chart };
	const char *name = model_text(export->model, lane.name);
	if (is_chart)
		lane.name = export_name(export, "%s (samples)", name);
	else if (lane.position)
		lane.name = export_name(export, "%s (%u)", name, lane.position + !sweeper->chart);
	TRY(vec_push(&sweeper->lanes, lane));
	return CALL(sweeper, open, &sweeper->lanes.items[lane.position]);
}

static struct err *end_slice(struct sweeper *sweeper, struct lane *lane)
{
	const struct open_slice *top = &lane->open.items[--lane->open.count];
	struct edge edge = { top->slice.end_ns, &top->slice,
			     .flow_count = lane->flows.count - top->first_flow };
	edge.flows = edge.flow_count ? &lane->flows.items[top->first_flow] : NULL;
	lane->flows.count = top->first_flow;
	return CALL(sweeper, end, lane, &edge);
}

static int64_t innermost_end_ns(const struct lane *lane)
{
	return lane->open.count ? lane->open.items[lane->open.count - 1].slice.end_ns : INT64_MAX;
}

static struct err *end_slices(struct sweeper *sweeper, struct lane *lane, int64_t until_ns)
{
	while (lane->open.count && innermost_end_ns(lane) <= until_ns)
		TRY(end_slice(sweeper, lane));
	return NULL;
}

static struct err *find_lane(struct sweeper *sweeper, const struct slice *slice,
			     struct lane **lane_out)
{
	size_t count = sweeper->lanes.count;
	for (size_t i = 0; i < MIN(count, 2 * LANES_TRIED); i++) {
		size_t position = i;
		if (i >= LANES_TRIED && count > 2 * LANES_TRIED)
			position = sweeper->last_tried = (sweeper->last_tried + 1) % count;
		struct lane *lane = &sweeper->lanes.items[position];
		if (lane->is_chart)
			continue;
		TRY(end_slices(sweeper, lane, slice->start_ns));
		if (slice->end_ns <= innermost_end_ns(lane)) {
			*lane_out = lane;
			return NULL;
		}
	}
	TRY(add_lane(sweeper, slice->row, false));
	*lane_out = &sweeper->lanes.items[count];
	return NULL;
}

static struct err *begin_slice(struct sweeper *sweeper, const struct slice *slice)
{
	struct lane *lane = NULL;
	TRY(find_lane(sweeper, slice, &lane));
	TRY(vec_push(&lane->open, (struct open_slice){ *slice, lane->flows.count }));
	sweeper->edge_flows.count = 0;
	size_t first = SEARCH(sweeper->slice_flows.count, i,
			      sweeper->slice_flows.items[i].slice < slice->id);
	for (size_t i = first; i < sweeper->slice_flows.count; i++) {
		const struct flow_end *flow = &sweeper->slice_flows.items[i];
		if (flow->slice != slice->id)
			break;
		TRY(flow->is_at_end ? vec_push(&lane->flows, *flow)
				    : vec_push(&sweeper->edge_flows, *flow));
	}
	struct edge edge = { slice->start_ns, slice, sweeper->edge_flows.items,
			     sweeper->edge_flows.count };
	return CALL(sweeper, begin, lane, &edge);
}

static struct err *end_chart(struct sweeper *sweeper, size_t kept)
{
	struct lane *lane = &sweeper->lanes.items[sweeper->chart];
	while (lane->open.count > kept) {
		lane->open.items[lane->open.count - 1].slice.end_ns = sweeper->chart_end_ns;
		TRY(end_slice(sweeper, lane));
	}
	return NULL;
}

/*
 * A sample is as wide as its weight, so that each function's slices add up to its CPU time. It
 * follows the last one without a gap unless the thread was away for half a sample or more. An open
 * slice's `id` is its node.
 */
static struct err *chart_sample(struct sweeper *sweeper, const struct weight *weight)
{
	struct calltree *tree = &sweeper->tree;
	if (!sweeper->chart) {
		sweeper->chart = sweeper->lanes.count;
		TRY(add_lane(sweeper, weight->row, true));
	}
	struct lane *lane = &sweeper->lanes.items[sweeper->chart];
	int64_t start_ns = weight->time_ns - weight->value;
	if (start_ns - weight->value / 2 <= sweeper->chart_end_ns)
		start_ns = sweeper->chart_end_ns;
	else
		TRY(end_chart(sweeper, 0));

	uint32_t node = 0;
	TRY(calltree_find(tree, weight->stack, &node));
	TRY(calltree_trace(tree, node));
	size_t depth = 0, count = tree->path.count;
	while (depth < MIN(count, lane->open.count) &&
	       lane->open.items[depth].slice.id == tree->path.items[count - 1 - depth])
		depth++;
	TRY(end_chart(sweeper, depth));
	for (; depth < count; depth++) {
		node = tree->path.items[count - 1 - depth];
		struct slice slice = { start_ns,
				       start_ns,
				       node,
				       .row = weight->row,
				       .kind = SLICE_SAMPLED,
				       .name = calltree_place(tree, node)->function };
		TRY(vec_push(&lane->open, (struct open_slice){ slice, 0 }));
		TRY(CALL(sweeper, begin, lane,
			 &(struct edge){ .time_ns = start_ns, .slice = &slice }));
	}
	sweeper->chart_end_ns = start_ns + weight->value;
	return NULL;
}

static struct err *pass_item(struct sweeper *sweeper, const struct item *item)
{
	if (item->type == ITEM_FLOW)
		return vec_push(&sweeper->slice_flows, item->flow);
	if (item->type == ITEM_SLICE)
		return begin_slice(sweeper, &item->slice);
	struct lane *lane = sweeper->lanes.items;
	TRY(end_slices(sweeper, lane, item->time_ns - (item->type == ITEM_ENDING)));
	if (item->type == ITEM_COUNTER)
		return CALL(sweeper, counter, lane, &item->counter);
	if (item->type != ITEM_WEIGHT)
		return CALL(sweeper, operation, lane, item->time_ns, &item->operation,
			    item->type == ITEM_ENDING);
	TRY(CALL(sweeper, weight, lane, &item->weight));
	return sweeper->sweep->has_charts && item->weight.value > 0
		       ? chart_sample(sweeper, &item->weight)
		       : NULL;
}

/* Within an instant, `row` holds an item's position, to keep the order stable. */
static int compare_items(const void *left, const void *right)
{
	const struct item *a = left, *b = right;
	if (a->type != b->type)
		return COMPARE(a->type, b->type);
	if (a->type == ITEM_FLOW && a->flow.slice != b->flow.slice)
		return COMPARE(a->flow.slice, b->flow.slice);
	if (a->type == ITEM_SLICE && a->slice.end_ns != b->slice.end_ns)
		return COMPARE(b->slice.end_ns, a->slice.end_ns);
	return COMPARE(a->row, b->row);
}

static struct err *pass_instant(struct sweeper *sweeper)
{
	if (sweeper->items.count > 1)
		vec_sort(&sweeper->items, compare_items);
	VEC_FOR(item, &sweeper->items)
		TRY(pass_item(sweeper, item));
	sweeper->items.count = sweeper->slice_flows.count = 0;
	return export_check(sweeper->export);
}

static struct err *end_row(struct sweeper *sweeper)
{
	if (sweeper->chart)
		TRY(end_chart(sweeper, 0));
	VEC_FOR(lane, &sweeper->lanes)
		TRY(end_slices(sweeper, lane, INT64_MAX));
	VEC_FOR(lane, &sweeper->lanes)
		TRY(CALL(sweeper, close, lane));
	forget_lanes(sweeper);
	return NULL;
}

struct sweep sweep_of_timeline(const struct export *export)
{
	const struct measure *first = export->measures.items;
	static const struct measure samples = { METRIC_CPU, .is_time = true };
	return (struct sweep){ .span_kinds = slices_of_metric(export->metric),
			       .measure = first->metric <= METRIC_WALL ? &samples : NULL };
}

struct sweep sweep_of_profile(const struct export *export)
{
	bool has_spans = export->metric == METRIC_ANY && !model_is_emulated(export->model);
	return (struct sweep){ .span_kinds = has_spans ? slices_of_metric(METRIC_ANY) : 0,
			       .measure = export->measures.items };
}

struct err *sweep_run(struct export *export, const struct sweep *sweep)
{
	AUTO(sweeper_deinit)
	struct sweeper sweeper = { .export = export,
				   .sweep = sweep,
				   .tree = { .model = export->model, .detail = CALLTREE_NAMES } };
	TRY(gather(&sweeper));
	for (;;) {
		const void *record = NULL;
		TRY(sorter_next(&sweeper.sorter, &record));
		struct item item = { .row = UINT32_MAX };
		if (record) {
			memcpy(&item, record, offsetof(struct item, operation));
			memcpy(&item, record,
			       offsetof(struct item, operation) + payload_bytes(item.type));
		}
		bool is_new_row = !sweeper.lanes.count || sweeper.lanes.items->row != item.row;
		/* Weights and counters were added last, so they need not wait for the rest. */
		if (is_new_row || item.type >= ITEM_WEIGHT ||
		    (sweeper.items.count && sweeper.items.items->time_ns != item.time_ns))
			TRY(pass_instant(&sweeper));
		if (is_new_row)
			TRY(end_row(&sweeper));
		if (!record)
			return NULL;
		if (is_new_row)
			TRY(add_lane(&sweeper, item.row, false));
		item.row = sweeper.items.count;
		TRY(vec_push(&sweeper.items, item));
	}
}
