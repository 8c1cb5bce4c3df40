#include "export/weights.h"

#include "analysis/gpu/launches.h"
#include "analysis/waits/absences.h"
#include "export/sweep.h"

struct open_range {
	int64_t stack, since_ns;
};

struct weigher {
	struct export *export;
	struct err *(*visit)(void *context, const struct weight *);
	void *context;
	struct map labelled; /* by stack and text: that stack with that label on top */
	uint32_t no_stack, off_cpu, reasons[REASON_CAUSES + WAIT_CAUSES]; /* → STRINGS */
	VEC(struct open_range) ranges;					  /* by lane */
};

static void weigher_deinit(struct weigher *weigher)
{
	map_deinit(&weigher->labelled);
	vec_deinit(&weigher->ranges);
}

static struct err *push_label(struct weigher *weigher, uint32_t name, int64_t *stack)
{
	uint64_t key = map_key_pair(*stack, name);
	int64_t known = (int64_t)map_get(&weigher->labelled, key), frame = 0;
	if (known) {
		*stack = known;
		return NULL;
	}
	TRY(model_add_label(weigher->export->model, name, &frame));
	TRY(model_add_stack(weigher->export->model, *stack, frame, stack));
	return map_put(&weigher->labelled, key, *stack);
}

static struct err *pass(struct weigher *weigher, uint32_t row, int64_t time_ns, int64_t stack,
			int64_t value)
{
	if (!value)
		return NULL;
	if (!stack)
		TRY(push_label(weigher, weigher->no_stack, &stack));
	return weigher->visit(weigher->context, &(struct weight){ time_ns, value, row, stack });
}

static struct err *weigh_samples(struct weigher *weigher)
{
	const uint32_t *rows = weigher->export->rows.of_track.items;
	AUTO(scan_deinit) struct scan scan = scan_selected(weigher->export->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));)
		TRY(pass(weigher, rows[sample->track], sample->time_ns, sample->stack,
			 sample->weight_ns));
	return TAKE(scan.err);
}

static struct err *weigh_absence(void *context, const struct absence *absence)
{
	struct weigher *weigher = context;
	int64_t stack = absence->stack;
	TRY(push_label(weigher, weigher->off_cpu, &stack));
	if (absence->reason)
		TRY(push_label(weigher, weigher->reasons[absence->reason], &stack));
	return pass(weigher, weigher->export->rows.of_thread.items[absence->thread],
		    absence->start_ns, stack, absence->time_ns);
}

static struct err *weigh_wall(struct weigher *weigher)
{
	struct model *model = weigher->export->model;
	TRY(model_add_text(model, "[off CPU]", &weigher->off_cpu));
	for (uint32_t reason = REASON_RUNNABLE; reason < COUNT_OF(weigher->reasons); reason++)
		TRY(model_add_text(model, absence_label(reason).text, &weigher->reasons[reason]));
	TRY(weigh_samples(weigher));
	return absences_visit(model, weigh_absence, weigher);
}

static struct err *weigh_device_work(struct weigher *weigher)
{
	struct model *model = weigher->export->model;
	bool has_replays = gpu_has_replays(model);
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_STREAM;
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (!span_is_on_device(span->kind))
			continue;
		int64_t stack = span->stack;
		if (!stack)
			TRY(push_label(weigher, weigher->no_stack, &stack));
		TRY(push_label(weigher, span->name, &stack));
		TRY(pass(weigher, weigher->export->rows.of_track.items[span->track], span->time_ns,
			 stack, gpu_work_ns(model, has_replays, span)));
	}
	return TAKE(scan.err);
}

/* Passes the time since the lane's last change, which belongs to its innermost range. */
static struct err *settle_range(struct weigher *weigher, const struct lane *lane, int64_t now_ns)
{
	if (lane->position >= weigher->ranges.count)
		TRY(vec_resize(&weigher->ranges, lane->position + 1));
	struct open_range *open = &weigher->ranges.items[lane->position];
	int64_t since_ns = open->since_ns;
	open->since_ns = now_ns;
	return open->stack ? pass(weigher, lane->row, since_ns, open->stack, now_ns - since_ns)
			   : NULL;
}

static struct err *begin_range(void *context, struct lane *lane, const struct edge *edge)
{
	struct weigher *weigher = context;
	TRY(settle_range(weigher, lane, edge->time_ns));
	return push_label(weigher, edge->slice->name, &weigher->ranges.items[lane->position].stack);
}

static struct err *end_range(void *context, struct lane *lane, const struct edge *edge)
{
	struct weigher *weigher = context;
	TRY(settle_range(weigher, lane, edge->time_ns));
	int64_t *stack = &weigher->ranges.items[lane->position].stack;
	*stack = model_stack(weigher->export->model, *stack)->parent;
	return NULL;
}

static struct err *weigh_event(struct weigher *weigher, uint32_t name)
{
	const uint32_t *rows = weigher->export->rows.of_track.items;
	AUTO(scan_deinit) struct scan scan = scan_selected(weigher->export->model, TABLE_TOTALS);
	for (const struct total_row *total; (total = scan_next(&scan));)
		if (total->metric == name)
			TRY(pass(weigher, rows[total->track], total->time_ns, total->stack,
				 total->value));
	return TAKE(scan.err);
}

static struct err *weigh_cost(struct weigher *weigher, uint32_t name)
{
	struct model *model = weigher->export->model;
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_COSTS);
	for (const struct cost_row *cost; (cost = scan_next(&scan));) {
		if (cost->metric != name)
			continue;
		int64_t stack = 0;
		TRY(model_add_stack(model, 0, cost->frame, &stack));
		TRY(pass(weigher, weigher->export->rows.of_run, 0, stack, cost->value));
	}
	return TAKE(scan.err);
}

struct err *weights_visit(struct export *export, const struct measure *measure,
			  struct err *(*visit)(void *context, const struct weight *), void *context)
{
	AUTO(weigher_deinit)
	struct weigher weigher = { .export = export, .visit = visit, .context = context };
	TRY(model_add_text(export->model, "[no stack]", &weigher.no_stack));
	switch (measure->metric) {
	case METRIC_WALL:
		return weigh_wall(&weigher);
	case METRIC_GPU:
		return weigh_device_work(&weigher);
	case METRIC_RANGES:
		return sweep_run(export, &(struct sweep){ .context = &weigher,
							  .span_kinds = 1 << SPAN_RANGE,
							  .begin = begin_range,
							  .end = end_range });
	case METRIC_EVENT:
		return weigh_event(&weigher, measure->name);
	case METRIC_COST:
		return weigh_cost(&weigher, measure->name);
	default:
		return weigh_samples(&weigher);
	}
}

static struct err *add_to_sum(void *context, const struct weight *weight)
{
	struct stack_sums *sums = context;
	if (weight->stack >= sums->count)
		TRY(vec_resize(sums, weight->stack + 1));
	sums->items[weight->stack] += weight->value;
	return NULL;
}

struct err *weights_by_stack(struct export *export, const struct measure *measure,
			     struct stack_sums *sums)
{
	sums->count = 0;
	return weights_visit(export, measure, add_to_sum, sums);
}
