#include "analysis/kernels.h"

#include "analysis/gpu/launches.h"
#include "format/keys.h"
#include "model/scan.h"

struct summer {
	struct model *model;
	const struct stack_traits *traits;
	bool has_replays;
	struct work_rows rows;
	struct pool keys;
	struct pool sites;    /* of a row and a line that launches it */
	VEC(int64_t) site_ns; /* by site */
};

static void summer_deinit(struct summer *summer)
{
	vec_deinit(&summer->rows);
	pool_deinit(&summer->keys);
	pool_deinit(&summer->sites);
	vec_deinit(&summer->site_ns);
}

static bool is_pageable(const struct model *model, const struct span_row *span, const char *key)
{
	const struct attribute_row *end = model_attribute(model, span->attributes, key);
	return end && strcmp(model_text(model, end->text), "pageable") == 0;
}

static struct err *add_launcher(struct summer *summer, uint32_t number, const struct span_row *span)
{
	const struct stack_traits *stack = &summer->traits[span->stack];
	const struct place *place = stack->own ? stack->own : stack->outside_driver;
	if (!place)
		return NULL;
	uint32_t key[] = { number, place->function, place->file, place->line }, site = 0;
	TRY(pool_intern(&summer->sites, key, sizeof(key), &site));
	TRY(vec_resize(&summer->site_ns, pool_count(&summer->sites) + 1));
	struct work_row *row = &summer->rows.items[number - 1];
	if ((summer->site_ns.items[site] += span->duration_ns) >= row->launcher_ns) {
		row->launcher = place;
		row->launcher_ns = summer->site_ns.items[site];
	}
	return NULL;
}

static struct err *add(struct summer *summer, const struct span_row *span)
{
	bool is_replayed = summer->has_replays && gpu_was_replayed(summer->model, span->attributes);
	struct span_row measured = *span;
	if (is_replayed) {
		measured.duration_ns = gpu_replayed_ns(summer->model, span);
		span = &measured;
	}
	int64_t key[] = { span->kind, span->name, model_routine(summer->model, span->function),
			  is_replayed };
	uint32_t number = 0;
	TRY(pool_intern(&summer->keys, key, sizeof(key), &number));
	if (number > summer->rows.count)
		TRY(vec_push(&summer->rows, (struct work_row){ key[0], key[1], key[2], is_replayed,
							       .least_ns = INT64_MAX }));

	struct work_row *row = &summer->rows.items[number - 1];
	row->count++;
	row->total_ns += span->duration_ns;
	row->bytes += span->bytes;
	row->least_ns = MIN(row->least_ns, span->duration_ns);
	if (span->duration_ns >= row->most_ns) {
		row->most_ns = span->duration_ns;
		row->longest_start_ns = span->time_ns;
		row->longest_attributes = span->attributes;
	}
	if (span->kind == SPAN_COPY)
		row->pageable_count += is_pageable(summer->model, span, ATTRIBUTE_SOURCE) ||
				       is_pageable(summer->model, span, ATTRIBUTE_DESTINATION);
	return add_launcher(summer, number, span);
}

static int compare_rows(const void *left, const void *right)
{
	const struct work_row *a = left, *b = right;
	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : COMPARE(a->name, b->name);
}

struct err *work_sum(struct model *model, const struct stack_traits *traits,
		     struct work_rows *kernels, struct work_rows *copies)
{
	AUTO(summer_deinit) struct summer summer = { .model = model, .traits = traits };
	summer.has_replays = gpu_has_replays(model);
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_STREAM;
	for (const struct span_row *span; (span = scan_next(&scan));)
		if (span_is_on_device(span->kind))
			TRY(add(&summer, span));
	TRY(TAKE(scan.err));
	vec_sort(&summer.rows, compare_rows);
	VEC_FOR(row, &summer.rows) {
		int64_t undisturbed[] = { row->kind, row->name, row->function, false };
		if (row->is_replayed && pool_find(&summer.keys, undisturbed, sizeof(undisturbed)))
			continue;
		struct work_rows *rows = row->kind == SPAN_KERNEL ? kernels : copies;
		TRY(vec_push(rows, *row));
	}
	return NULL;
}
