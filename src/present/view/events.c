/* Single events: the one at a place, those linked to it, and those that a search finds. */
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "model/matching.h"
#include "model/scan.h"
#include "present/json.h"
#include "present/view/view.h"

enum { MAX_FRAMES = 1024, MAX_LINKS = 64 };

/* Innermost first. */
static json_t *stack_json(const struct view *view, int64_t stack)
{
	const struct model *model = view->model;
	json_t *frames = json_array();
	for (; stack && json_array_size(frames) < MAX_FRAMES;
	     stack = model_stack(model, stack)->parent) {
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = places.count; i-- > 0;) {
			const struct place *place = &places.items[i];
			const struct function_row *function =
				model_function(model, place->function);
			const char *module = model_module_path(model, function->module);
			json_push(&frames,
				  json_pack("{sI so so so so sb}", "id",
					    (json_int_t)place->function, "name",
					    view_text(view, function->name), "module",
					    text_json(io_base_name(module)), "file",
					    view_text(view, place->file), "line",
					    json_unless_zero(place->line), "inlined", i > 0));
		}
	}
	return frames;
}

/* [key, value] pairs, last first. */
static json_t *attributes_json(const struct view *view, int64_t attributes)
{
	json_t *pairs = json_array();
	while (attributes) {
		const struct attribute_row *row =
			model_row(view->model, TABLE_ATTRIBUTES, attributes);
		json_push(&pairs, json_pack("[oo]", view_text(view, row->key),
					    row->text ? view_text(view, row->text)
						      : json_integer(row->number)));
		attributes = row->previous;
	}
	return pairs;
}

static json_t *span_json(const struct view *view, const struct lane *lane,
			 const struct span_row *span)
{
	return json_pack("{sI ss so sI sI}", "lane", view_lane_id(view, lane), "kind",
			 view_kind_name(span->kind), "name", view_text(view, span->name),
			 "start_ns", (json_int_t)span->time_ns, "end_ns",
			 (json_int_t)span->time_ns + span->duration_ns);
}

static json_t *event_json(const struct view *view, const struct event *event)
{
	const struct span_row *span = &event->span;
	if (event->lane->table == TABLE_SPANS)
		return json_joined(span_json(view, event->lane, span),
				   json_pack("{so so so so}", "bytes",
					     json_unless_zero(span->bytes), "launch_ns",
					     json_unless_zero(span->cause_ns), "attributes",
					     attributes_json(view, span->attributes), "stack",
					     stack_json(view, span->stack)));
	bool is_sample = event->lane->table == TABLE_SAMPLES;
	return json_pack("{sI ss sI sI so so}", "lane", view_lane_id(view, event->lane), "kind",
			 is_sample ? "sample" : "counter", "start_ns",
			 (json_int_t)event->piece.start_ns, "end_ns",
			 (json_int_t)event->piece.end_ns, "value",
			 is_sample ? json_null() : json_integer(event->counter.value), "stack",
			 stack_json(view, event->piece.stack));
}

static struct err *find_event(struct view *view, const struct http_request *request,
			      struct event *event_out)
{
	int64_t lane = -1, time_ns = INT64_MIN, reach_ns = 0;
	TRY(view_number(request, "lane", 0, (int64_t)view->timeline.lanes.count - 1, &lane));
	TRY(view_number(request, "time", -VIEW_MAX_NS, VIEW_MAX_NS, &time_ns));
	TRY(view_number(request, "reach", 0, VIEW_MAX_NS, &reach_ns));
	if (lane < 0 || time_ns == INT64_MIN)
		return err_new(ERR_USAGE, "`lane` and `time` are needed");
	return timeline_nearest(&view->timeline, &view->timeline.lanes.items[lane], time_ns,
				reach_ns, event_out);
}

struct err *view_event(struct view *view, const struct http_request *request, json_t **answer_out)
{
	struct event event = { 0 };
	TRY(find_event(view, request, &event));
	*answer_out =
		json_pack("{so}", "event", event.lane ? event_json(view, &event) : json_null());
	return NULL;
}

struct linked {
	struct map ends; /* from the id of the other span to 1 + the link's position */
	struct link_row links[MAX_LINKS];
	int64_t count;
	json_t *found;
};

static void linked_deinit(struct linked *linked)
{
	map_deinit(&linked->ends);
	json_decref(linked->found);
}

static struct err *offer_link(const struct link_row *link, int64_t id, struct linked *linked)
{
	if ((link->from != id && link->to != id) || linked->count++ >= MAX_LINKS)
		return NULL;
	linked->links[linked->count - 1] = *link;
	return map_put(&linked->ends, link->from == id ? link->to : link->from, linked->count);
}

static struct err *gather_links(struct model *model, const struct span_row *span,
				struct linked *linked)
{
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_LINKS);
	for (const struct link_row *link; (link = scan_next(&scan));)
		TRY(offer_link(link, span->id, linked));
	TRY(TAKE(scan.err));
	AUTO(matcher_deinit) struct matcher matcher = { .model = model };
	struct link_row link;
	for (const struct match *match; span->kind == SPAN_MPI && (match = matcher_next(&matcher));)
		for (size_t i = 0; i < match->count; i++)
			if (match_link(match, i, &link))
				TRY(offer_link(&link, span->id, linked));
	return TAKE(matcher.err);
}

static json_t *link_json(const struct link_row *link, const struct span_row *other)
{
	static const char *const kinds[] = {
		"link", "launch", "event", "stream_wait", "sync",
		"flow", "wake",	  "start", "message",	  "collective"
	};
	return json_pack("{ss sb sb}", "link",
			 kinds[(uint64_t)link->kind < COUNT_OF(kinds) ? link->kind : 0], "before",
			 link->from == other->id, "inferred", link->inferred != 0);
}

static struct err *search_chunk(struct view *view, struct model_chunk *chunk, struct linked *linked)
{
	TRY(model_chunk_hold(view->model, chunk));
	const struct span_row *spans = (const struct span_row *)chunk->cells.items;
	for (const struct span_row *span = spans; span < spans + chunk->chunk->header.rows;
	     span++) {
		uint64_t position = map_get(&linked->ends, span->id);
		const struct lane *lane = position ? timeline_lane_of(&view->timeline, TABLE_SPANS,
								      span->track, span->depth)
						   : NULL;
		if (!lane)
			continue;
		map_remove(&linked->ends, span->id);
		json_push(&linked->found,
			  json_joined(span_json(view, lane, span),
				      link_json(&linked->links[position - 1], span)));
	}
	model_chunk_drop(chunk);
	return NULL;
}

struct candidate {
	int64_t distance_ns;
	struct model_chunk *chunk;
};

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return COMPARE(a->distance_ns, b->distance_ns);
}

struct err *view_links(struct view *view, const struct http_request *request, json_t **answer_out)
{
	struct event event = { 0 };
	TRY(find_event(view, request, &event));
	AUTO(linked_deinit) struct linked linked = { .found = json_array() };
	if (event.lane && event.lane->table == TABLE_SPANS && event.span.id)
		TRY(gather_links(view->model, &event.span, &linked));

	/* Linked spans are close in time, so the search seldom goes far. */
	AUTO(vec_deinit) VEC(struct candidate) candidates = { 0 };
	VEC_FOR(chunk, &view->model->chunks) {
		int64_t distance_ns = MAX(chunk->bounds.start_ns - event.piece.end_ns,
					  event.piece.start_ns - chunk->bounds.end_ns);
		if (chunk->chunk->header.table == TABLE_SPANS)
			TRY(vec_push(&candidates, (struct candidate){ distance_ns, chunk }));
	}
	vec_sort(&candidates, compare_candidates);
	for (size_t i = 0; i < candidates.count && linked.ends.count; i++)
		TRY(search_chunk(view, candidates.items[i].chunk, &linked));
	*answer_out =
		json_pack("{sI sO}", "count", (json_int_t)linked.count, "links", linked.found);
	return NULL;
}

/* Events are found in order of start, then of lane. */
struct hit {
	int64_t start_ns, lane, end_ns;
};

static int compare_hits(const struct hit *a, const struct hit *b)
{
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
					  : COMPARE(a->lane, b->lane);
}

struct finder {
	const struct view *view;
	bool *texts, *stacks; /* by id: whether the search finds it */
	struct hit mark;      /* what the next and the previous are relative to */
	struct hit first, last, next, previous;
	int64_t spans, samples, spans_ns, samples_ns, before, after;
};

static void finder_deinit(struct finder *finder)
{
	mem_free(finder->texts);
	mem_free(finder->stacks);
}

static struct err *match_names(struct finder *finder, const char *search)
{
	const struct model *model = finder->view->model;
	finder->texts = mem_alloc(model_count(model, TABLE_STRINGS) + 1, sizeof(bool));
	finder->stacks = mem_alloc(model_count(model, TABLE_STACKS) + 1, sizeof(bool));
	if (!finder->texts || !finder->stacks)
		return err_no_memory();
	for (uint32_t id = 1; id <= model_count(model, TABLE_STRINGS); id++)
		finder->texts[id] = strcasestr(model_text(model, id), search) != NULL;
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct stack_row *stack = model_stack(model, id);
		struct places places = model_places(model, stack->frame);
		finder->stacks[id] = finder->stacks[stack->parent];
		for (size_t i = 0; i < places.count; i++)
			finder->stacks[id] |=
				finder->texts[model_function(model, places.items[i].function)
						      ->name];
	}
	return NULL;
}

static void add_hit(struct finder *finder, const struct lane *lane, int64_t start_ns,
		    int64_t end_ns)
{
	if (!lane)
		return;
	const struct hit hit = { start_ns, view_lane_id(finder->view, lane), end_ns };
	bool is_only = finder->spans + finder->samples == 0;
	*(lane->table == TABLE_SPANS ? &finder->spans : &finder->samples) += 1;
	*(lane->table == TABLE_SPANS ? &finder->spans_ns : &finder->samples_ns) +=
		end_ns - start_ns;
	if (is_only || compare_hits(&hit, &finder->first) < 0)
		finder->first = hit;
	if (is_only || compare_hits(&hit, &finder->last) > 0)
		finder->last = hit;
	int side = compare_hits(&hit, &finder->mark);
	if (side > 0 && (!finder->after++ || compare_hits(&hit, &finder->next) < 0))
		finder->next = hit;
	if (side < 0 && (!finder->before++ || compare_hits(&hit, &finder->previous) > 0))
		finder->previous = hit;
}

static struct err *find_hits(struct view *view, struct finder *finder)
{
	AUTO(scan_deinit) struct scan spans = scan_all(view->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&spans));)
		if (finder->texts[span->name])
			add_hit(finder,
				timeline_lane_of(&view->timeline, TABLE_SPANS, span->track,
						 span->depth),
				span->time_ns, span->time_ns + span->duration_ns);
	TRY(TAKE(spans.err));
	AUTO(scan_deinit) struct scan samples = scan_all(view->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&samples));)
		if (finder->stacks[sample->stack])
			add_hit(finder,
				timeline_lane_of(&view->timeline, TABLE_SAMPLES, sample->track, 0),
				sample->time_ns - sample->weight_ns, sample->time_ns);
	return TAKE(samples.err);
}

static json_t *hit_json(const struct hit *hit, int64_t position)
{
	return json_pack("{sI sI sI sI}", "lane", (json_int_t)hit->lane, "start_ns",
			 (json_int_t)hit->start_ns, "end_ns", (json_int_t)hit->end_ns, "position",
			 (json_int_t)position);
}

struct err *view_find(struct view *view, const struct http_request *request, json_t **answer_out)
{
	const char *search = request->parameter(request, "search");
	if (!search || !*search)
		return err_new(ERR_USAGE, "`search` is needed");
	AUTO(finder_deinit)
	struct finder finder = { .view = view, .mark = { -VIEW_MAX_NS, -1, 0 } };
	TRY(view_number(request, "time", -VIEW_MAX_NS, VIEW_MAX_NS, &finder.mark.start_ns));
	TRY(view_number(request, "lane", 0, INT32_MAX, &finder.mark.lane));
	TRY(match_names(&finder, search));
	TRY(find_hits(view, &finder));

	int64_t count = finder.spans + finder.samples;
	json_t *next = json_null(), *previous = json_null();
	if (count) {
		next = finder.after ? hit_json(&finder.next, count - finder.after + 1)
				    : hit_json(&finder.first, 1);
		previous = finder.before ? hit_json(&finder.previous, finder.before)
					 : hit_json(&finder.last, count);
	}
	*answer_out = json_pack("{sI sI sI sI so so}", "spans", (json_int_t)finder.spans,
				"spans_ns", (json_int_t)finder.spans_ns, "samples",
				(json_int_t)finder.samples, "samples_ns",
				(json_int_t)finder.samples_ns, "next", next, "previous", previous);
	return NULL;
}
