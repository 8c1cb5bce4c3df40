#include "analysis/events.h"

#include <string.h>

#include "base/mem.h"
#include "base/str.h"
#include "format/keys.h"
#include "model/scan.h"

/* `positions` goes from a metric's text to 1 + its place in `sums`. */
static struct err *list_events(const struct model *model, struct event_sums *sums,
			       struct map *positions)
{
	AUTO(map_deinit) struct map by_key = { 0 };
	VEC_FOR(fact, &model->facts) {
		const char *key = model_text(model, fact->key);
		if (!str_starts(key, FACT_EVENT))
			continue;
		if (!map_get(&by_key, fact->key)) {
			TRY(vec_push(sums, (struct event_sum){ .name = key + strlen(FACT_EVENT) }));
			struct event_sum *sum = &sums->items[sums->count - 1];
			sum->by_stack =
				mem_alloc(model_count(model, TABLE_STACKS) + 1, sizeof(int64_t));
			if (!sum->by_stack)
				return err_no_memory();
			TRY(map_put(&by_key, fact->key, sums->count));
			int64_t metric = model_find_text(model, sum->name);
			if (metric)
				TRY(map_put(positions, metric, sums->count));
		}
		sums->items[map_get(&by_key, fact->key) - 1].flags |= (unsigned)fact->number;
	}
	return NULL;
}

struct err *event_sums_make(struct model *model, struct event_sums *sums)
{
	AUTO(map_deinit) struct map positions = { 0 };
	TRY(list_events(model, sums, &positions));
	if (!positions.count)
		return NULL;
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *row; (row = scan_next(&scan));) {
		size_t position = map_get(&positions, row->metric);
		if (!position)
			continue;
		sums->items[position - 1].all += row->value;
		sums->items[position - 1].by_stack[row->stack] += row->value;
	}
	return TAKE(scan.err);
}

void event_sums_deinit(struct event_sums *sums)
{
	VEC_FOR(sum, sums)
		mem_free(sum->by_stack);
	vec_deinit(sums);
}

const struct event_sum *event_sums_find(const struct event_sums *sums, const char *name)
{
	const struct event_sum *modified = NULL;
	size_t length = strlen(name);
	VEC_FOR(sum, sums) {
		if (strcmp(sum->name, name) == 0)
			return sum;
		if (!modified && strncmp(sum->name, name, length) == 0 &&
		    (sum->name[length] == ':' || sum->name[length] == '/'))
			modified = sum;
	}
	return modified;
}
