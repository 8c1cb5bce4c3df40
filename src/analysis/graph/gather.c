/* Reads a recording's threads, spans, samples and links into lanes. */
#include "analysis/graph/build.h"
#include "format/keys.h"
#include "format/wait_keys.h"
#include "model/scan.h"

/* Past this many, the edges of a narrowed reading's times get no points of their own. */
enum { MAX_WINDOW_MARKS = 1 << 20 };

/* Spans' ids mostly count up, so neighbours share a cache line and an entry of the map. */
enum { PAGE_IDS = 16 };

struct id_page {
	uint32_t steps[PAGE_IDS];
};

struct gatherer {
	struct build *build;
	struct graph *graph;
	VEC(uint32_t) track_lanes;
	bool has_only_ranges; /* no samples or GPU calls to cut a thread's time into stretches */
	VEC(struct id_page) pages;
	struct map page_numbers; /* by id / PAGE_IDS, from 1 */
};

static void gatherer_deinit(struct gatherer *gatherer)
{
	vec_deinit(&gatherer->track_lanes);
	vec_deinit(&gatherer->pages);
	map_deinit(&gatherer->page_numbers);
}

static struct err *note_id(struct gatherer *gatherer, uint64_t id, uint32_t step)
{
	uint64_t page = map_get(&gatherer->page_numbers, id / PAGE_IDS);
	if (!page) {
		page = gatherer->pages.count + 1;
		TRY(vec_resize(&gatherer->pages, page));
		TRY(map_put(&gatherer->page_numbers, id / PAGE_IDS, page));
	}
	gatherer->pages.items[page - 1].steps[id % PAGE_IDS] = step;
	return NULL;
}

static uint32_t step_with_id(const struct gatherer *gatherer, uint64_t id)
{
	uint64_t page = map_get(&gatherer->page_numbers, id / PAGE_IDS);
	return page ? gatherer->pages.items[page - 1].steps[id % PAGE_IDS] : 0;
}

static int64_t within_run(const struct graph *graph, int64_t time_ns)
{
	return MIN(MAX(time_ns, 0), graph->model->wall_ns);
}

static struct err *add_lane(struct build *build, struct graph_lane lane, uint32_t *number_out)
{
	*number_out = build->graph->lanes.count;
	TRY(vec_resize(&build->inputs, *number_out + 1));
	return vec_push(&build->graph->lanes, lane);
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread_info *a = left, *b = right;
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
					  : COMPARE(a->process, b->process);
}

static struct err *add_step(struct build *build, struct step step)
{
	struct graph *graph = build->graph;
	step.start_ns = within_run(graph, step.start_ns);
	step.end_ns = MAX(within_run(graph, step.end_ns), step.start_ns);
	return vec_push(&graph->steps, step);
}

static struct err *add_instant(struct build *build, uint32_t lane, int64_t time_ns)
{
	return add_step(build, (struct step){ time_ns, time_ns, .lane = lane, .kind = SPAN_WAKE });
}

/* `exec` goes on in the same lane. Until a link says better, a first thread makes all others. */
static struct err *add_threads(struct build *build)
{
	struct graph *graph = build->graph;
	const struct model *model = graph->model;
	AUTO(vec_deinit) VEC(struct thread_info) threads = { 0 };
	TRY(vec_append(&threads, model->threads.items, model->threads.count));
	vec_sort(&threads, compare_threads);
	VEC_FOR(thread, &threads) {
		const struct process_info *process = &model->processes.items[thread->process];
		bool is_main = thread->tid == process->pid;
		uint64_t key = map_key_pair(process->host, process->pid);
		uint32_t number =
			is_main && process->exec_count ? map_get(&build->main_lanes, key) : 0;
		if (!number) {
			uint32_t maker = map_get(
				&build->main_lanes,
				is_main ? map_key_pair(process->host, process->parent_pid) : key);
			TRY(add_lane(
				build,
				(struct graph_lane){
					.tid = thread->tid,
					.start_ns = within_run(graph, is_main ? process->start_ns
									      : thread->start_ns) },
				&number));
			build->inputs.items[number].birth = maker;
		}
		struct graph_lane *lane = &graph->lanes.items[number];
		lane->process = thread->process;
		lane->end_ns = MAX(lane->end_ns, within_run(graph, thread->end_ns));
		TRY(map_put(&graph->thread_lanes, map_key_pair(thread->process, thread->tid),
			    number));
		if (is_main)
			TRY(map_put(&build->main_lanes, key, number));
	}
	return NULL;
}

static struct err *add_tracks(struct gatherer *gatherer)
{
	struct graph *graph = gatherer->graph;
	TRY(vec_resize(&gatherer->track_lanes, model_count(graph->model, TABLE_TRACKS) + 1));
	gatherer->has_only_ranges = !model_fact(graph->model, FACT_SAMPLER);
	for (uint32_t id = 1; id < gatherer->track_lanes.count; id++) {
		const struct track_row *track = model_track(graph->model, id);
		uint32_t *lane = &gatherer->track_lanes.items[id];
		gatherer->has_only_ranges &= track->kind != TRACK_STREAM;
		if (track->kind == TRACK_STREAM)
			TRY(add_lane(gatherer->build,
				     (struct graph_lane){ .process = track->process, .track = id },
				     lane));
		else
			*lane = graph_thread_lane(graph, id);
	}
	return NULL;
}

static struct err *add_span(struct gatherer *gatherer, const struct span_row *span)
{
	struct graph *graph = gatherer->graph;
	uint32_t lane = gatherer->track_lanes.items[span->track];
	if (lane && span->kind == SPAN_RANGE && gatherer->has_only_ranges) {
		TRY(add_instant(gatherer->build, lane, span->time_ns));
		return add_instant(gatherer->build, lane, span->time_ns + span->duration_ns);
	}
	bool is_instant =
		span->kind == SPAN_WAKE || span->kind == SPAN_REGION || span->kind == SPAN_SHARE;
	bool is_for_threads = span_is_runtime_call(span->kind) || span->kind == SPAN_MPI ||
			      span->kind == SPAN_WAIT || span->kind == SPAN_RUNNABLE || is_instant;
	if (!lane ||
	    !(graph->lanes.items[lane].track ? span_is_on_device(span->kind) : is_for_threads))
		return NULL;
	if (span->id)
		TRY(note_id(gatherer, span->id, graph->steps.count));
	int64_t duration_ns = is_instant ? 0 : span->duration_ns;
	return add_step(gatherer->build,
			(struct step){
				.start_ns = span->time_ns,
				.end_ns = span->time_ns + duration_ns,
				.bytes = span->bytes,
				.lane = lane,
				.stack = span->stack,
				.name = span->name,
				.function = span->function,
				.attributes = span->attributes,
				.kind = is_instant ? SPAN_WAKE : span->kind,
				.is_timed_out = span->kind == SPAN_WAIT &&
						model_attribute(graph->model, span->attributes,
								ATTRIBUTE_TIMED_OUT),
			});
}

static struct err *add_spans(struct gatherer *gatherer)
{
	AUTO(scan_deinit) struct scan scan = scan_all(gatherer->graph->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));)
		TRY(add_span(gatherer, span));
	return TAKE(scan.err);
}

static struct err *add_samples(struct gatherer *gatherer)
{
	struct graph *graph = gatherer->graph;
	AUTO(scan_deinit) struct scan scan = scan_all(graph->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		uint32_t lane = gatherer->track_lanes.items[sample->track];
		/* What was not sampled has a sum, but no time of its own. */
		if (lane && sample->weight_ns > 0 && !graph->traits[sample->stack].is_not_sampled)
			TRY(vec_push(&gatherer->build->inputs.items[lane].samples,
				     (struct lane_sample){ within_run(graph, sample->time_ns),
							   within_run(graph, sample->weight_ns),
							   sample->stack }));
	}
	return TAKE(scan.err);
}

static struct err *add_links(struct gatherer *gatherer)
{
	struct build *build = gatherer->build;
	struct step *steps = gatherer->graph->steps.items;
	AUTO(scan_deinit) struct scan scan = scan_all(gatherer->graph->model, TABLE_LINKS);
	for (const struct link_row *link; (link = scan_next(&scan));) {
		uint32_t from = step_with_id(gatherer, link->from),
			 to = step_with_id(gatherer, link->to);
		if (!from || !to)
			continue;
		/* A GPU's clock can put the end of its work just after that of the wait for it. */
		if (link->kind == LINK_SYNC && steps[from].start_ns < steps[to].end_ns)
			steps[from].end_ns = MIN(steps[from].end_ns, steps[to].end_ns - 1);
		if (link->kind == LINK_START)
			build->inputs.items[steps[to].lane].birth = steps[from].lane;
		else if (link->kind == LINK_LAUNCH)
			steps[to].launcher = from;
		else
			TRY(vec_push(&build->links, (struct step_link){ from, to, link->kind }));
	}
	return TAKE(scan.err);
}

/* Turns each `birth` from the maker's lane into an instant on it. */
static struct err *add_births(struct build *build)
{
	struct graph *graph = build->graph;
	for (uint32_t number = 1; number < graph->lanes.count; number++) {
		uint32_t maker = build->inputs.items[number].birth;
		int64_t time_ns = graph->lanes.items[number].start_ns - 1;
		const struct graph_lane *lane = &graph->lanes.items[maker];
		bool was_alive = maker && lane->start_ns <= time_ns && time_ns <= lane->end_ns;
		build->inputs.items[number].birth = was_alive ? graph->steps.count : 0;
		if (was_alive)
			TRY(add_instant(build, maker, time_ns));
	}
	return NULL;
}

static struct err *add_window(struct build *build)
{
	struct graph *graph = build->graph;
	const struct intervals *window = &graph->model->window;
	if (!graph->model->is_narrowed_in_time ||
	    window->count * graph->lanes.count > MAX_WINDOW_MARKS)
		return NULL;
	for (uint32_t number = 1; number < graph->lanes.count; number++) {
		const struct graph_lane *lane = &graph->lanes.items[number];
		VEC_FOR(part, window) {
			if (part->start_ns > lane->start_ns && part->start_ns < lane->end_ns)
				TRY(add_instant(build, number, part->start_ns));
			if (part->end_ns > lane->start_ns && part->end_ns < lane->end_ns)
				TRY(add_instant(build, number, part->end_ns));
		}
	}
	return NULL;
}

struct err *build_gather(struct build *build)
{
	AUTO(gatherer_deinit) struct gatherer gatherer = { .build = build, .graph = build->graph };
	uint32_t none;
	TRY(add_lane(build, (struct graph_lane){ 0 }, &none));
	TRY(vec_resize(&build->graph->steps, 1));
	TRY(add_threads(build));
	TRY(add_tracks(&gatherer));
	TRY(add_spans(&gatherer));
	TRY(add_samples(&gatherer));
	TRY(add_links(&gatherer));
	TRY(add_births(build));
	TRY(add_window(build));
	for (uint32_t number = 1; number < build->graph->steps.count; number++) {
		const struct step *step = &build->graph->steps.items[number];
		TRY(vec_push(&build->inputs.items[step->lane].marks,
			     (struct mark){ step->start_ns, step->end_ns, number }));
	}
	return NULL;
}
