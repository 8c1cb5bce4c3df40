#include "export/measures.h"

#include "analysis/cpu/counts.h"
#include "format/gpu_metrics.h"
#include "format/wait_keys.h"
#include "model/scan.h"

static struct err *add(struct export *export, enum metric metric, const char *name, bool is_time)
{
	struct measure measure = { metric, .is_time = is_time };
	TRY(model_add_text(export->model, name, &measure.name));
	return vec_push(&export->measures, measure);
}

static struct err *add_time(struct export *export, enum metric metric)
{
	return add(export, metric, export_metrics[metric], true);
}

static struct err *add_event(struct export *export, const struct event_sum *event)
{
	return add(export, METRIC_EVENT, event->name, event->flags & EVENT_IS_TIME);
}

/* Adds the metric of this name if the costs have it; with NULL, all of theirs but the first. */
static struct err *add_costs(struct export *export, const char *name)
{
	struct model *model = export->model;
	int64_t wanted = name ? model_find_text(model, name) : 0;
	AUTO(map_deinit) struct map seen = { 0 };
	VEC_FOR(measure, &export->measures)
		TRY(map_put(&seen, measure->name, 1));
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_COSTS);
	for (const struct cost_row *row; (row = scan_next(&scan));) {
		if (!row->metric || (name && row->metric != wanted) || map_get(&seen, row->metric))
			continue;
		TRY(map_put(&seen, row->metric, 1));
		TRY(vec_push(&export->measures,
			     (struct measure){ METRIC_COST, row->metric, false }));
	}
	return TAKE(scan.err);
}

static struct err *choose_event(struct export *export, const char *name)
{
	AUTO(event_sums_deinit) struct event_sums events = { 0 };
	TRY(event_sums_make(export->model, &events));
	if (!event_sums_find(&events, name))
		TRY(add_costs(export, name));
	if (export->measures.count)
		return NULL;
	const struct event_sum *event = NULL;
	TRY(counts_find_event(export->model, &events, name, &event));
	return add_event(export, event);
}

static struct err *add_events(struct export *export)
{
	AUTO(event_sums_deinit) struct event_sums events = { 0 };
	TRY(event_sums_make(export->model, &events));
	VEC_FOR(event, &events)
		TRY(add_event(export, event));
	return NULL;
}

/* The first count stands in for the time of the processor that it is about. */
static struct err *choose_counts(struct export *export, enum metric metric)
{
	const struct model *model = export->model;
	bool is_emulated = model_is_emulated(model);
	if (metric != METRIC_ANY && metric != (is_emulated ? METRIC_GPU : METRIC_CPU))
		return err_new(ERR_NOT_FOUND,
			       "%s has counts and no times; --event chooses among them",
			       model->path);
	TRY(is_emulated ? add(export, METRIC_COST, GPU_COST_WARPS, false) : add_events(export));
	if (!export->measures.count)
		return choose_event(export, "instructions");
	if (metric != METRIC_ANY)
		export->measures.count = 1;
	return is_emulated && metric == METRIC_ANY ? add_costs(export, NULL) : NULL;
}

static bool has_ranges(const struct model *model)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_TRACKS); id++)
		if (model_track(model, id)->kind == TRACK_RANGES)
			return true;
	return false;
}

static struct err *choose_all(struct export *export)
{
	const struct model *model = export->model;
	bool has_cpu = !model_lacks_cpu_time(model);
	if (has_cpu)
		TRY(add_time(export, METRIC_CPU));
	if (has_cpu && model_fact(model, FACT_WAITS))
		TRY(add_time(export, METRIC_WALL));
	if (model_has_streams(model))
		TRY(add_time(export, METRIC_GPU));
	if (has_ranges(model) || !export->measures.count)
		TRY(add_time(export, METRIC_RANGES));
	return add_events(export);
}

struct err *measures_choose(struct export *export, enum metric metric, const char *event)
{
	const struct model *model = export->model;
	const struct export_format *format = export->format;
	bool is_timeless = model_is_counted(model) || model_is_emulated(model);
	if (format->is_timeline && is_timeless)
		return err_new(
			ERR_NOT_FOUND,
			"%s has counts and no times, and %s is a timeline; pprof, callgrind, "
			"speedscope and firefox can hold counts",
			model->path, format->name);
	if (event)
		return choose_event(export, event);
	if (is_timeless)
		return choose_counts(export, metric);
	if (metric == METRIC_ANY)
		return choose_all(export);
	if (metric <= METRIC_WALL && model_lacks_cpu_time(model))
		return err_new(ERR_NOT_FOUND,
			       "%s was imported from a trace without CPU samples; only --metric "
			       "gpu and --metric ranges apply",
			       model->path);
	return add_time(export, metric);
}
