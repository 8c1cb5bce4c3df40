#include "analysis/kernels.h"

#include "analysis/gpu/launches.h"
#include "base/mem.h"
#include "format/keys.h"
#include "model/scan.h"

enum { MEMOS = 1024 };

struct work_memo {
	int64_t kind, name, function, stack;
	bool is_replayed;
	uint32_t row, site; /* from 1; the site is 0 without a launcher */
};

void work_summer_deinit(struct work_summer *summer)
{
	vec_deinit(&summer->rows);
	pool_deinit(&summer->keys);
	pool_deinit(&summer->sites);
	vec_deinit(&summer->site_ns);
	mem_free(TAKE(summer->memos));
}

static bool is_pageable(const struct model *model, const struct span_row *span, const char *key)
{
	const struct attribute_row *end = model_attribute(model, span->attributes, key);
	return end && strcmp(model_text(model, end->text), "pageable") == 0;
}

static const struct place *launcher_of(const struct work_summer *summer, int64_t stack)
{
	const struct stack_traits *traits = &summer->traits[stack];
	return traits->own ? traits->own : traits->outside_driver;
}

static struct err *find_row(struct work_summer *summer, const struct span_row *span,
			    bool is_replayed, struct work_memo *memo)
{
	*memo = (struct work_memo){ span->kind, span->name, span->function, span->stack,
				    .is_replayed = is_replayed };
	int64_t key[] = { span->kind, span->name, model_routine(summer->model, span->function),
			  is_replayed };
	TRY(pool_intern(&summer->keys, key, sizeof(key), &memo->row));
	if (memo->row > summer->rows.count)
		TRY(vec_push(&summer->rows, (struct work_row){ key[0], key[1], key[2], is_replayed,
							       .least_ns = INT64_MAX }));
	const struct place *place = launcher_of(summer, span->stack);
	if (!place)
		return NULL;
	uint32_t site[] = { memo->row, place->function, place->file, place->line };
	TRY(pool_intern(&summer->sites, site, sizeof(site), &memo->site));
	return vec_resize(&summer->site_ns, pool_count(&summer->sites) + 1);
}

struct err *work_summer_add(struct work_summer *summer, const struct span_row *span)
{
	bool is_replayed = summer->has_replays && gpu_was_replayed(summer->model, span->attributes);
	struct span_row measured;
	if (is_replayed) {
		measured = *span;
		measured.duration_ns = gpu_replayed_ns(summer->model, span);
		span = &measured;
	}
	summer->weights->gpu_ns[span->stack] += span->duration_ns;
	summer->weights->all_gpu_ns += span->duration_ns;
	if (!summer->memos && !(summer->memos = mem_alloc(MEMOS, sizeof(*summer->memos))))
		return err_no_memory();
	struct work_memo *memo =
		&summer->memos[hash_u64(map_key_pair(span->stack, span->name)) % MEMOS];
	if (memo->kind != span->kind || memo->name != span->name ||
	    memo->function != span->function || memo->stack != span->stack ||
	    memo->is_replayed != is_replayed)
		TRY(find_row(summer, span, is_replayed, memo));

	struct work_row *row = &summer->rows.items[memo->row - 1];
	row->count++;
	row->total_ns += span->duration_ns;
	row->bytes += span->bytes;
	row->least_ns = MIN(row->least_ns, span->duration_ns);
	if (span->duration_ns >= row->most_ns) {
		row->most_ns = span->duration_ns;
		row->longest_start_ns = span->time_ns;
	}
	if (span->kind == SPAN_COPY)
		row->pageable_count += is_pageable(summer->model, span, ATTRIBUTE_SOURCE) ||
				       is_pageable(summer->model, span, ATTRIBUTE_DESTINATION);
	if (memo->site &&
	    (summer->site_ns.items[memo->site] += span->duration_ns) >= row->launcher_ns) {
		row->launcher = launcher_of(summer, span->stack);
		row->launcher_ns = summer->site_ns.items[memo->site];
	}
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct work_row *a = left, *b = right;
	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : COMPARE(a->name, b->name);
}

struct err *work_summer_add_all(struct work_summer *summer)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(summer->model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_STREAM;
	for (const struct span_row *span; (span = scan_next(&scan));)
		if (span_is_on_device(span->kind))
			TRY(work_summer_add(summer, span));
	return TAKE(scan.err);
}

struct err *work_summer_finish(struct work_summer *summer, struct work_rows *kernels,
			       struct work_rows *copies)
{
	vec_sort(&summer->rows, compare_rows);
	VEC_FOR(row, &summer->rows) {
		int64_t undisturbed[] = { row->kind, row->name, row->function, false };
		if (row->is_replayed && pool_find(&summer->keys, undisturbed, sizeof(undisturbed)))
			continue;
		struct work_rows *rows = row->kind == SPAN_KERNEL ? kernels : copies;
		TRY(vec_push(rows, *row));
	}
	return NULL;
}
