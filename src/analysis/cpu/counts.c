#include "analysis/cpu/counts.h"

#include "base/mem.h"
#include "model/scan.h"

struct err *counts_find_event(const struct model *model, const struct event_sums *events,
			      const char *name, const struct event_sum **event_out)
{
	const struct event_sum *event = event_sums_find(events, name);
	if (event) {
		*event_out = event;
		return NULL;
	}
	AUTO(vec_deinit) VEC(char) names = { 0 };
	VEC_FOR(other, events) {
		TRY(vec_append(&names, ", ", names.count ? 2 : 0));
		TRY(vec_append(&names, other->name, strlen(other->name)));
	}
	TRY(vec_push(&names, 0));
	return err_new(ERR_NOT_FOUND, "%s has no event \"%s\"%s%s", model->path, name,
		       events->count ? "; it has " : "", names.items);
}

struct err *counts_make(const struct model *model, const struct event_sums *events,
			const char *name, bool folds_inlined, struct counts *counts)
{
	static const struct event_sum nothing = { .name = "instructions" };
	counts_deinit(counts);
	counts->folds_inlined = folds_inlined;
	counts->lead = events->count ? events->items : &nothing;
	if (name)
		TRY(counts_find_event(model, events, name, &counts->lead));
	size_t count = model_count(model, TABLE_STACKS) + 1;
	counts->weights = (struct weights){ .cpu_ns = mem_alloc(count, sizeof(int64_t)),
					    .gpu_ns = mem_alloc(count, sizeof(int64_t)),
					    .all_cpu_ns = counts->lead->all };
	if (!counts->weights.cpu_ns || !counts->weights.gpu_ns)
		return err_no_memory();
	if (counts->lead->by_stack)
		memcpy(counts->weights.cpu_ns, counts->lead->by_stack, count * sizeof(int64_t));
	return tally_make(model, &counts->weights, TALLY_FUNCTION, folds_inlined,
			  &counts->functions);
}

void counts_deinit(struct counts *counts)
{
	weights_deinit(&counts->weights);
	vec_deinit(&counts->functions);
	counts->lead = NULL;
}

/* A row by function shows its hottest line, which is no part of what tells it from others. */
static uint64_t key_of(const struct tally_row *row, enum tally_key key)
{
	uint64_t place = key == TALLY_FUNCTION ? 0 : map_key_pair(row->file, row->line);
	return hash_u64(map_key_pair(row->routine, row->caller)) ^ place;
}

static struct tally_row row_of(const struct model *model, int64_t id, enum tally_key key,
			       bool folds_inlined)
{
	const struct stack_row *stack = model_stack(model, id);
	struct places places = model_places(model, stack->frame);
	const struct place *leaf = &places.items[folds_inlined ? 0 : places.count - 1];
	struct tally_row row = { .routine = model_routine(model, leaf->function) };
	const struct place *shown = leaf;
	if (key == TALLY_CALLER) {
		struct places above = model_places(model, model_stack(model, stack->parent)->frame);
		shown = leaf > places.items ? leaf - 1
			: stack->parent	    ? &above.items[folds_inlined ? 0 : above.count - 1]
					    : NULL;
		row.caller = shown ? model_routine(model, shown->function) : 0;
	}
	row.file = shown ? shown->file : 0;
	row.line = shown ? shown->line : 0;
	return row;
}

struct err *counts_by_row(const struct model *model, const struct event_sums *events,
			  const struct tally *tally, enum tally_key key, bool folds_inlined,
			  int64_t **values_out)
{
	AUTO(mem_release)
	int64_t *values = mem_alloc(tally->count * events->count, sizeof(int64_t));
	AUTO(map_deinit) struct map positions = { 0 };
	if (!values)
		return err_no_memory();
	VEC_FOR(row, tally)
		TRY(map_put(&positions, key_of(row, key), row - tally->items + 1));
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		struct tally_row row = row_of(model, id, key, folds_inlined);
		size_t position = map_get(&positions, key_of(&row, key));
		for (size_t i = 0; position && i < events->count; i++)
			values[(position - 1) * events->count + i] += events->items[i].by_stack[id];
	}
	*values_out = TAKE(values);
	return NULL;
}

struct err *counts_by_thread(struct model *model, const struct event_sums *events,
			     int64_t **values_out)
{
	AUTO(mem_release)
	int64_t *values = mem_alloc(model->threads.count * events->count, sizeof(int64_t));
	AUTO(map_deinit) struct map positions = { 0 };
	if (!values)
		return err_no_memory();
	VEC_FOR(event, events)
		TRY(map_put(&positions, model_find_text(model, event->name),
			    event - events->items + 1));
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *row; (row = scan_next(&scan));) {
		const struct track_row *track = model_track(model, row->track);
		const struct thread_info *thread = model_thread(model, track->process, track->tid);
		size_t position = map_get(&positions, row->metric);
		if (thread && position && row->metric)
			values[(thread - model->threads.items) * events->count + position - 1] +=
				row->value;
	}
	TRY(TAKE(scan.err));
	*values_out = TAKE(values);
	return NULL;
}
