#include "analysis/gpu/metrics.h"

static struct err *add_launches(const struct model *model, const struct launch_group *group,
				struct map *positions, struct gpu_metrics *metrics)
{
	const struct attribute_row *row = NULL;
	for (int64_t id = group->attributes; id; id = row->previous) {
		row = model_row(model, TABLE_ATTRIBUTES, id);
		const char *name = model_text(model, row->key);
		/* A metric's name is its unit, two underscores and its counter. */
		if (row->text || !strstr(name, "__"))
			continue;
		if (!map_get(positions, row->key)) {
			TRY(vec_push(&metrics->all, (struct gpu_metric){ name, 0, 0, true }));
			TRY(map_put(positions, row->key, metrics->all.count));
		}
		struct gpu_metric *metric = &metrics->all.items[map_get(positions, row->key) - 1];
		int64_t scale = gpu_metric_scale(name);
		double weight = (double)(scale == 1 ? group->count : MAX(group->total_ns, 1));
		metric->value += (double)row->number * weight;
		metric->weight += weight * (double)scale;
	}
	return NULL;
}

static int compare_names(const void *left, const void *right)
{
	const struct gpu_metric *a = left, *b = right;
	return strcmp(a->name, b->name);
}

struct err *gpu_metrics_load(const struct model *model, const struct gpu_kernel *kernel,
			     struct gpu_metrics *metrics)
{
	AUTO(map_deinit) struct map positions = { 0 };
	for (size_t i = 0; i < kernel->group_count; i++)
		if (kernel->groups[i].is_replayed)
			TRY(add_launches(model, &kernel->groups[i], &positions, metrics));
	vec_sort(&metrics->all, compare_names);
	for (enum gpu_counter counter = 0; counter < GPU_COUNTER_COUNT; counter++)
		metrics->counters[counter] = NAN;
	VEC_FOR(metric, &metrics->all) {
		metric->value /= metric->weight;
		for (enum gpu_counter counter = 0; counter < GPU_COUNTER_COUNT; counter++) {
			if (strcmp(metric->name, gpu_counter_name(counter)) == 0) {
				metrics->counters[counter] = metric->value;
				metric->was_asked_for = false;
			}
		}
	}
	return NULL;
}
