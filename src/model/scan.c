#include "model/scan.h"

#include "model/load.h"

enum { CACHE_BYTES = 96 << 20 };

static size_t cached_bytes(const struct model_chunk *chunk)
{
	return chunk->cells.capacity * sizeof(*chunk->cells.items);
}

/* Drops the older half of the cache at once, so that the search for it is rare. */
static void make_room(struct model *model)
{
	if (model->cached_bytes <= CACHE_BYTES + model->extra_cache_bytes)
		return;
	uint64_t oldest = model->uses;
	VEC_FOR(chunk, &model->chunks)
		if (chunk->cells.items && !chunk->users)
			oldest = MIN(oldest, chunk->last_use);
	uint64_t middle = oldest + (model->uses - oldest) / 2;
	VEC_FOR(chunk, &model->chunks) {
		if (chunk->users || chunk->last_use > middle)
			continue;
		model->cached_bytes -= cached_bytes(chunk);
		vec_deinit(&chunk->cells);
	}
}

struct err *model_chunk_hold(struct model *model, struct model_chunk *chunk)
{
	if (!chunk->cells.items) {
		make_room(model);
		enum table table = chunk->chunk->header.table;
		AUTO(vec_deinit) struct cells cells = { 0 };
		struct cursor tail;
		TRY(model_blame(model, reader_load(chunk->reader, chunk->chunk, &cells, &tail)));
		TRY(model_blame(model, load_ids(model, chunk, table, &cells)));
		if (schema_of(table)->is_timed)
			load_times(model, table, &cells);
		chunk->cells = cells;
		cells = (struct cells){ 0 };
		model->cached_bytes += cached_bytes(chunk);
		model->last_decoded = chunk;
	}
	chunk->users++;
	chunk->last_use = ++model->uses;
	return NULL;
}

void model_chunk_drop(struct model_chunk *chunk)
{
	if (chunk)
		chunk->users--;
}

/*
 * A pass that does not fit would push out each chunk before the next pass needs it. So once the
 * cache is nearly full it keeps what it has, and the rest go through memory that is still warm.
 */
void model_chunk_pass(struct model *model, struct model_chunk *chunk)
{
	if (!chunk || --chunk->users || chunk != model->last_decoded ||
	    model->cached_bytes < CACHE_BYTES / 8)
		return;
	/* Counts are summed by stack in one pass, and those sums are large enough. */
	bool is_read_once = chunk->chunk->header.table == TABLE_TOTALS && model_is_counted(model);
	if (!is_read_once && model->cached_bytes < CACHE_BYTES - CACHE_BYTES / 8)
		return;
	model->cached_bytes -= cached_bytes(chunk);
	vec_deinit(&chunk->cells);
}

static bool has_wanted_run(const struct scan *scan, const struct model_chunk *chunk)
{
	for (size_t i = 0; i < chunk->zoom_count; i++)
		if (scan->wants_run(scan->context, &scan->model->zoom.items[chunk->first_zoom + i]))
			return true;
	return false;
}

static bool wants_chunk(const struct scan *scan, const struct model_chunk *chunk)
{
	if (chunk->chunk->header.table != scan->table ||
	    (scan->track_kinds && !(scan->track_kinds & chunk->track_kinds)) ||
	    (scan->wants_run && !has_wanted_run(scan, chunk)))
		return false;
	if (!scan->keeps_to_window || !schema_of(scan->table)->is_timed)
		return true;
	/* Device work may run at any time after its launch. */
	bool by_launch = scan->model->follows_launches && scan->table == TABLE_SPANS;
	return intervals_overlap_ns(&scan->model->window, by_launch ? 0 : chunk->bounds.start_ns,
				    chunk->bounds.end_ns + 1) > 0;
}

static bool wants_row(const struct scan *scan, const struct event_head *head)
{
	const struct model *model = scan->model;
	if (scan->keeps_to_pid && model->pid &&
	    !model_selects(model, model_track_process(model, head->track)))
		return false;
	if (!scan->keeps_to_window)
		return true;
	return scan->table == TABLE_SPANS ? scan_selects_span(model, (const struct span_row *)head)
					  : intervals_contain(&model->window, head->time_ns);
}

static bool advance(struct scan *scan)
{
	model_chunk_pass(scan->model, TAKE(scan->chunk));
	while (!scan->err && scan->next_chunk < scan->model->chunks.count) {
		struct model_chunk *chunk = &scan->model->chunks.items[scan->next_chunk++];
		if (wants_chunk(scan, chunk) &&
		    !(scan->err = model_chunk_hold(scan->model, chunk))) {
			scan->chunk = chunk;
			scan->next_cell = 0;
			scan->columns = schema_of(scan->table)->column_count;
			scan->is_picky =
				schema_of(scan->table)->is_timed &&
				(scan->keeps_to_window || (scan->keeps_to_pid && scan->model->pid));
			return true;
		}
	}
	return false;
}

const void *scan_next(struct scan *scan)
{
	while ((scan->chunk && scan->next_cell < scan->chunk->cells.count) || advance(scan)) {
		const void *row = scan->chunk->cells.items + scan->next_cell;
		scan->next_cell += scan->columns;
		if (!scan->is_picky || wants_row(scan, row))
			return row;
	}
	return NULL;
}

void scan_deinit(struct scan *scan)
{
	model_chunk_drop(TAKE(scan->chunk));
	err_free(TAKE(scan->err));
}
