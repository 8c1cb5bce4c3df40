#include "analysis/event_rows.h"

#include "analysis/cpu/counts.h"
#include "base/mem.h"

/* A row by function shows its hottest line, which is no part of what tells it from others. */
static struct err *intern(struct pool *keys, const struct tally_row *row, enum tally_key key)
{
	bool has_line = key != TALLY_FUNCTION;
	uint32_t words[] = { row->routine, row->caller, has_line ? row->file : 0,
			     has_line ? row->line : 0 };
	return pool_intern(keys, words, sizeof(words), &(uint32_t){ 0 });
}

static struct err *append_timeless(const struct model *model, const struct event_sums *events,
				   enum tally_key key, bool folds_inlined, struct tally *tally)
{
	AUTO(pool_deinit) struct pool keys = { 0 };
	VEC_FOR(row, tally)
		TRY(intern(&keys, row, key));
	AUTO(mem_release) int64_t *zeroes = mem_alloc(model_count(model, TABLE_STACKS) + 1, 8);
	if (!zeroes)
		return err_no_memory();
	VEC_FOR(event, events) {
		AUTO(vec_deinit) struct tally counted = { 0 };
		TRY(tally_make(model,
			       &(struct weights){ .cpu_ns = event->by_stack, .gpu_ns = zeroes },
			       key, folds_inlined, &counted));
		VEC_FOR(row, &counted) {
			uint32_t known = pool_count(&keys);
			if (row->self_ns)
				TRY(intern(&keys, row, key));
			row->self_ns = row->total_ns = 0;
			if (pool_count(&keys) > known)
				TRY(vec_push(tally, *row));
		}
	}
	return NULL;
}

struct ranked_row {
	int64_t value;
	size_t position;
	struct tally_row row;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;
	return a->value != b->value ? COMPARE(b->value, a->value)
				    : COMPARE(a->position, b->position);
}

struct err *event_rows_add(const struct model *model, const struct event_sums *events,
			   const struct event_sum *order, enum tally_key key, bool folds_inlined,
			   struct tally *tally, int64_t **values_out)
{
	TRY(append_timeless(model, events, key, folds_inlined, tally));
	if (order) {
		AUTO(mem_release) int64_t *values = NULL;
		AUTO(vec_deinit) VEC(struct ranked_row) ranked = { 0 };
		TRY(counts_by_row(model, events, tally, key, folds_inlined, &values));
		for (size_t i = 0; i < tally->count; i++) {
			int64_t value = values[i * events->count + (order - events->items)];
			TRY(vec_push(&ranked, (struct ranked_row){ value, i, tally->items[i] }));
		}
		vec_sort(&ranked, compare_ranked);
		for (size_t i = 0; i < ranked.count; i++)
			tally->items[i] = ranked.items[i].row;
	}
	return counts_by_row(model, events, tally, key, folds_inlined, values_out);
}
