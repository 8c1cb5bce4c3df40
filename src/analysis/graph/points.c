/* Lays out each lane: its steps in order, and between a thread's steps the code that it ran. */
#include <math.h>

#include "analysis/graph/build.h"

/*
 * A stretch of a few periods has samples of its own. Shorter ones that lead to the same call pool
 * theirs, and pools with few samples are joined, so that no code is weighed by one sample's luck.
 */
enum { OWN_SAMPLES = 3, POOL_SAMPLES = 8, DEFAULT_PERIOD_NS = 1000000 };
enum { REST_OF_CODE, REST_OF_CALLS, FIRST_POOL };

/* An edge from the middle of a stretch starts at its beginning, so none may be long. */
enum { LONGEST_CODE_NS = 8000000 };

/* The most that a polling thread does between a timeout and its next wait. */
enum { POLL_NS = 500000 };

struct sample_pool {
	int64_t time_ns, cpu_ns;
	uint32_t samples, mix;
	uint32_t rest; /* where it goes if it has few samples */
};

struct layout {
	struct graph *graph;
	uint32_t lane;
	int64_t period_ns;
	struct lane_sample *sample, *samples_end;
	VEC(struct sample_pool) pools;
	struct map pool_numbers;
	struct map pooled_ns; /* by pool and stack */
};

static void layout_deinit(struct layout *layout)
{
	vec_deinit(&layout->pools);
	map_deinit(&layout->pool_numbers);
	map_deinit(&layout->pooled_ns);
}

static struct point *last_point(const struct layout *layout)
{
	return &layout->graph->points.items[graph_end(layout->graph)];
}

static struct err *add_point(struct layout *layout, enum stretch stretch, struct point point)
{
	point.lane = layout->lane;
	point.stretch = stretch;
	point.undisturbed = 1;
	return vec_push(&layout->graph->points, point);
}

static bool has_sample(const struct layout *layout, int64_t until_ns)
{
	return layout->sample < layout->samples_end && layout->sample->time_ns <= until_ns;
}

/* Until the lane is done, a point's `mix` is 1 + its pool. */
static struct err *add_pooled(struct layout *layout, enum stretch stretch, struct point point,
			      const struct step *step)
{
	uint32_t rest = stretch == STRETCH_CODE ? REST_OF_CODE : REST_OF_CALLS;
	uint64_t key = map_key_pair(step->stack, step->kind << 1 | rest);
	uint32_t number = map_get(&layout->pool_numbers, key);
	if (!number) {
		number = layout->pools.count;
		TRY(vec_push(&layout->pools, (struct sample_pool){ .rest = rest }));
		TRY(map_put(&layout->pool_numbers, key, number));
	}
	struct sample_pool *pool = &layout->pools.items[number];
	pool->time_ns += point.time_ns - last_point(layout)->time_ns;
	for (; has_sample(layout, point.time_ns); layout->sample++) {
		pool->samples++;
		pool->cpu_ns += layout->sample->weight_ns;
		TRY(map_add(&layout->pooled_ns, map_key_pair(number, layout->sample->stack),
			    layout->sample->weight_ns));
	}
	point.mix = number + 1;
	return add_point(layout, stretch, point);
}

/* The thread's time from its last point to `end_ns`, where `next` begins. */
static struct err *add_code(struct layout *layout, int64_t end_ns, const struct step *next)
{
	if (end_ns - last_point(layout)->time_ns < OWN_SAMPLES * layout->period_ns)
		return add_pooled(layout, STRETCH_CODE, (struct point){ .time_ns = end_ns }, next);
	size_t count = layout->graph->points.count;
	int64_t weight_ns = 0;
	for (; has_sample(layout, end_ns); layout->sample++) {
		const struct lane_sample *sample = layout->sample;
		struct point *last = last_point(layout);
		int64_t time_ns = MAX(sample->time_ns, last->time_ns);
		weight_ns = sample->weight_ns;
		if (time_ns - last->time_ns > 2 * weight_ns) {
			TRY(add_point(layout, STRETCH_UNSEEN,
				      (struct point){ .time_ns = time_ns - weight_ns }));
		} else if (layout->graph->points.count > count && last->stack == sample->stack &&
			   time_ns - last[-1].time_ns < LONGEST_CODE_NS) {
			last->time_ns = time_ns;
			continue;
		}
		TRY(add_point(layout, STRETCH_CODE,
			      (struct point){ time_ns, .stack = sample->stack }));
	}
	if (end_ns - last_point(layout)->time_ns > 2 * weight_ns)
		return add_point(layout, STRETCH_UNSEEN, (struct point){ .time_ns = end_ns });
	last_point(layout)->time_ns = end_ns;
	return NULL;
}

/* A sample that is dated while its thread lacked a core stands for the code before that. */
static void backdate_samples(struct layout *layout, int64_t start_ns, int64_t end_ns)
{
	for (struct lane_sample *sample = layout->sample;
	     sample < layout->samples_end && sample->time_ns <= end_ns; sample++)
		sample->time_ns = MIN(sample->time_ns, start_ns);
}

static struct err *add_step(struct layout *layout, const struct mark *mark)
{
	struct graph *graph = layout->graph;
	struct step *step = &graph->steps.items[mark->step];
	struct point end = { mark->end_ns, .step = mark->step, .stack = step->stack };
	int64_t start_ns = MAX(mark->start_ns, last_point(layout)->time_ns);
	if (span_is_on_device(step->kind)) {
		TRY(add_point(
			layout, STRETCH_QUEUED,
			(struct point){ start_ns, .step = mark->step, .stack = step->stack }));
		TRY(add_point(layout, STRETCH_WORK, end));
	} else {
		if (step->kind == SPAN_RUNNABLE)
			backdate_samples(layout, start_ns, mark->end_ns);
		TRY(add_code(layout, start_ns, step));
		if (span_is_runtime_call(step->kind))
			TRY(add_pooled(layout, STRETCH_CALL, end, step));
		else if (step->kind != SPAN_WAKE)
			TRY(add_point(layout,
				      step->kind == SPAN_WAIT  ? STRETCH_WAIT
				      : step->kind == SPAN_MPI ? STRETCH_MPI
							       : STRETCH_RUNNABLE,
				      end));
		while (has_sample(layout, mark->end_ns))
			layout->sample++;
	}
	step->point = graph_end(graph);
	return NULL;
}

static struct sample_pool *pool_of(struct layout *layout, uint32_t number)
{
	struct sample_pool *pool = &layout->pools.items[number];
	return number >= FIRST_POOL && pool->samples < POOL_SAMPLES
		       ? &layout->pools.items[pool->rest]
		       : pool;
}

static int compare_entries(const void *left, const void *right)
{
	return COMPARE(((const struct map_entry *)left)->key,
		       ((const struct map_entry *)right)->key);
}

static struct err *add_share(struct graph *graph, uint32_t stack, double part)
{
	graph->mixes.items[graph->mixes.count - 1].share_count++;
	return vec_push(&graph->shares, (struct mix_share){ stack, (float)part });
}

static struct err *make_mixes(struct layout *layout)
{
	struct graph *graph = layout->graph;
	for (uint32_t number = FIRST_POOL; number < layout->pools.count; number++) {
		struct sample_pool *own = &layout->pools.items[number],
				   *pool = pool_of(layout, number);
		pool->time_ns += pool == own ? 0 : own->time_ns;
		pool->cpu_ns += pool == own ? 0 : own->cpu_ns;
	}
	AUTO(vec_deinit) VEC(struct map_entry) entries = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&layout->pooled_ns, &position));) {
		uint32_t number = pool_of(layout, entry->key >> 32) - layout->pools.items;
		TRY(vec_push(&entries,
			     (struct map_entry){ map_key_pair(number, entry->key), entry->value }));
	}
	vec_sort(&entries, compare_entries);
	double whole_ns = 0;
	VEC_FOR(entry, &entries) {
		struct sample_pool *pool = &layout->pools.items[entry->key >> 32];
		if (!pool->mix) {
			pool->mix = graph->mixes.count;
			TRY(vec_push(&graph->mixes,
				     (struct sample_mix){ .first_share = graph->shares.count }));
			/* Samples that fall short by more than chance leave time unexplained. */
			double time_ns = (double)pool->time_ns, cpu_ns = (double)pool->cpu_ns;
			whole_ns = fmax(cpu_ns,
					time_ns - 2 * sqrt(time_ns * (double)layout->period_ns));
			if (whole_ns > cpu_ns)
				TRY(add_share(graph, 0, 1 - cpu_ns / whole_ns));
		}
		TRY(add_share(graph, (uint32_t)entry->key, (double)entry->value / whole_ns));
	}
	for (struct point *point =
		     &graph->points.items[graph->lanes.items[layout->lane].first_point];
	     point <= last_point(layout); point++)
		point->mix = point->mix ? pool_of(layout, point->mix - 1)->mix : 0;
	return NULL;
}

static int compare_marks(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;
	if (a->start_ns != b->start_ns)
		return COMPARE(a->start_ns, b->start_ns);
	/* An instant, and then the outermost. */
	if ((a->end_ns == a->start_ns) != (b->end_ns == b->start_ns))
		return COMPARE(a->end_ns, b->end_ns);
	return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : COMPARE(a->step, b->step);
}

static int compare_samples(const void *left, const void *right)
{
	return COMPARE(((const struct lane_sample *)left)->time_ns,
		       ((const struct lane_sample *)right)->time_ns);
}

/* Waits that time out and are tried again are one wait, for whatever ends the last of them. */
static void join_polls(struct graph *graph, struct lane_input *input)
{
	struct mark *later = NULL;
	for (size_t i = input->marks.count; i--;) {
		struct mark *mark = &input->marks.items[i];
		const struct step *step = &graph->steps.items[mark->step];
		if (step->kind == SPAN_WAKE || step->kind == SPAN_RUNNABLE)
			continue;
		if (!step->is_timed_out)
			later = step->kind == SPAN_WAIT ? mark : NULL;
		else if (later && graph->steps.items[later->step].stack == step->stack &&
			 later->start_ns - mark->end_ns < POLL_NS)
			later->start_ns = mark->start_ns;
		else
			later = NULL;
	}
}

static struct err *lay_out(struct graph *graph, uint32_t number, struct lane_input *input)
{
	vec_sort(&input->samples, compare_samples);
	vec_sort(&input->marks, compare_marks);
	struct graph_lane *lane = &graph->lanes.items[number];
	if (!lane->track) {
		join_polls(graph, input);
		vec_sort(&input->marks, compare_marks);
	}
	AUTO(layout_deinit)
	struct layout layout = { .graph = graph, .lane = number, .period_ns = DEFAULT_PERIOD_NS };
	if (input->samples.count) {
		layout.sample = input->samples.items;
		layout.samples_end = layout.sample + input->samples.count;
		double cpu_ns = 0;
		VEC_FOR(sample, &input->samples)
			cpu_ns += (double)sample->weight_ns;
		layout.period_ns =
			(int64_t)MIN(MAX(cpu_ns / (double)input->samples.count, 1), 1e18);
	}
	TRY(vec_resize(&layout.pools, FIRST_POOL));
	lane->first_point = graph->points.count;
	TRY(add_point(&layout, STRETCH_NONE, (struct point){ .time_ns = lane->start_ns }));
	VEC_FOR(mark, &input->marks) {
		struct step *step = &graph->steps.items[mark->step];
		const struct point *last = last_point(&layout);
		step->is_nested = mark->start_ns < last->time_ns && mark->end_ns <= last->time_ns;
		if (!step->is_nested) {
			TRY(add_step(&layout, mark));
		} else if (last->stretch != STRETCH_NONE) {
			step->point = graph_end(graph) - (step->kind == SPAN_WAKE);
			graph->hidden_work_ns += lane->track ? mark->end_ns - mark->start_ns : 0;
		}
	}
	if (!lane->track && lane->end_ns > last_point(&layout)->time_ns)
		TRY(add_code(&layout, lane->end_ns, graph->steps.items));
	lane->last_point = graph_end(graph);
	vec_deinit(&input->marks);
	vec_deinit(&input->samples);
	return make_mixes(&layout);
}

struct err *build_points(struct build *build)
{
	struct graph *graph = build->graph;
	TRY(vec_resize(&graph->mixes, 1));
	TRY(vec_resize(&graph->points, 1));
	for (uint32_t number = 1; number < graph->lanes.count; number++)
		TRY(lay_out(graph, number, &build->inputs.items[number]));
	return NULL;
}
