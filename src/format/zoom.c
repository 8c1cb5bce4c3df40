#include "format/zoom.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/mem.h"

static int compare_events(const void *left, const void *right)
{
	const struct event_head *a = left, *b = right;
	return a->track != b->track ? COMPARE(a->track, b->track) : COMPARE(a->time_ns, b->time_ns);
}

static int compare_spans(const void *left, const void *right)
{
	const struct span_row *a = left, *b = right;
	if (a->track == b->track && a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	return compare_events(left, right);
}

static struct zoom_row summarise_one(enum table table, const void *row)
{
	const struct event_head *head = row;
	struct zoom_row zoom = { .time_ns = head->time_ns, .track = head->track, .rows = 1 };
	if (table == TABLE_SPANS) {
		const struct span_row *span = row;
		zoom.total = zoom.peak = zoom.duration_ns = span->duration_ns;
		zoom.depth = span->depth;
		zoom.kind = span->kind;
		zoom.name = span->name;
		zoom.stack = span->stack;
	} else if (table == TABLE_SAMPLES) {
		const struct sample_row *sample = row;
		zoom.total = zoom.peak = sample->weight_ns;
		zoom.stack = sample->stack;
	} else if (table == TABLE_TOTALS) {
		zoom.total = zoom.peak = ((const struct total_row *)row)->value;
	} else if (table == TABLE_OPERATIONS) {
		zoom.duration_ns = ((const struct operation_row *)row)->duration_ns;
	} else {
		zoom.total = zoom.peak = ((const struct counter_row *)row)->value;
	}
	return zoom;
}

/* Unsigned sums: rows may hold anything that a measured program wrote into its ring. */
static void absorb(enum table table, struct zoom_row *zoom, const struct zoom_row *next)
{
	int64_t reach_ns = (int64_t)((uint64_t)next->time_ns - zoom->time_ns + next->duration_ns);
	zoom->duration_ns = MAX(zoom->duration_ns, reach_ns);
	zoom->rows++;
	if (table == TABLE_COUNTERS)
		zoom->total = MIN(zoom->total, next->total);
	else
		zoom->total = (int64_t)((uint64_t)zoom->total + next->total);
	if (next->peak > zoom->peak) {
		zoom->peak = next->peak;
		zoom->kind = next->kind;
		zoom->name = next->name;
		zoom->stack = next->stack;
	}
}

/* Rows that follow each other in order, on one track and depth. */
struct stretch {
	const int64_t *first, *last;
	int (*compare)(const void *, const void *);
};

static int compare_stretches(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;
	int order = a->compare(a->first, b->first);
	return order ? order : COMPARE(a->first, b->first);
}

static bool continues(enum table table, const void *left, const void *right)
{
	const struct event_head *a = left, *b = right;
	return a->track == b->track && a->time_ns <= b->time_ns &&
	       (table != TABLE_SPANS ||
		((const struct span_row *)left)->depth == ((const struct span_row *)right)->depth);
}

/* The rows of one track and depth. */
struct lane {
	struct stretch rows;
	size_t number, count;
};

/*
 * Rows of many tracks that come in order of time need only be dealt out. Leaves `*is_done` false,
 * and the rows as they were, if they do not.
 */
static struct err *deal(enum table table, int (*compare)(const void *, const void *),
			const struct cells *rows, struct cells *sorted, bool *is_done)
{
	size_t columns = schema_of(table)->column_count, count = rows->count / columns;
	AUTO(map_deinit) struct map numbers = { 0 };
	AUTO(vec_deinit) VEC(struct lane) lanes = { 0 };
	AUTO(mem_release) uint32_t *lane_of = mem_resize(NULL, 2 * count, sizeof(uint32_t));
	if (!lane_of)
		return err_no_memory();
	for (size_t i = 0; i < count; i++) {
		const int64_t *row = rows->items + i * columns;
		const struct span_row *span = (const struct span_row *)row;
		uint64_t key = map_key_pair(((const struct event_head *)row)->track,
					    table == TABLE_SPANS ? span->depth : 0);
		size_t number = map_get(&numbers, key);
		if (!number || !lanes.items) {
			TRY(vec_push(&lanes,
				     (struct lane){ { row, row, compare }, lanes.count, 0 }));
			TRY(map_put(&numbers, key, number = lanes.count));
		}
		struct lane *lane = &lanes.items[lane_of[i] = number - 1];
		if (!continues(table, lane->rows.last, row))
			return NULL;
		lane->rows.last = row;
		lane->count++;
	}
	vec_sort(&lanes, compare_stretches);
	uint32_t *next = lane_of + count, taken = 0;
	VEC_FOR(lane, &lanes) {
		next[lane->number] = taken;
		taken += lane->count;
	}
	TRY(vec_reserve(sorted, rows->count));
	sorted->count = rows->count;
	for (size_t i = 0; i < count; i++)
		memcpy(sorted->items + next[lane_of[i]]++ * columns, rows->items + i * columns,
		       columns * sizeof(*rows->items));
	*is_done = true;
	return NULL;
}

/* Busy threads write in long stretches, which need only be put one after the other. */
static struct err *sort(enum table table, struct cells *rows, struct cells *spare)
{
	enum { LEAST_MEAN_ROWS = 8 };
	size_t columns = schema_of(table)->column_count, count = rows->count / columns;
	int (*compare)(const void *, const void *) =
		table == TABLE_SPANS ? compare_spans : compare_events;
	AUTO(vec_deinit) VEC(struct stretch) stretches = { 0 };
	bool are_apart = true;
	for (size_t i = 0; i < count && are_apart; i++) {
		const int64_t *row = rows->items + i * columns;
		if (i && continues(table, row - columns, row))
			stretches.items[stretches.count - 1].last = row;
		else
			TRY(vec_push(&stretches, (struct stretch){ row, row, compare }));
		are_apart = stretches.count <= count / LEAST_MEAN_ROWS;
	}
	if (are_apart)
		vec_sort(&stretches, compare_stretches);
	for (size_t i = 1; i < stretches.count && are_apart; i++)
		are_apart = compare(stretches.items[i - 1].last, stretches.items[i].first) < 0;
	if (are_apart && stretches.count <= 1)
		return NULL;

	bool is_in_spare = are_apart;
	spare->count = 0;
	if (are_apart) {
		TRY(vec_reserve(spare, rows->count));
		VEC_FOR(stretch, &stretches)
			TRY(vec_append(spare, stretch->first,
				       stretch->last + columns - stretch->first));
	} else {
		TRY(deal(table, compare, rows, spare, &is_in_spare));
	}
	if (!is_in_spare) {
		qsort(rows->items, count, columns * sizeof(*rows->items), compare);
		return NULL;
	}
	struct cells unsorted = *rows;
	*rows = *spare;
	*spare = unsorted;
	return NULL;
}

struct err *zoom_summarise(enum table table, struct cells *rows, struct cells *summary)
{
	size_t columns = schema_of(table)->column_count;
	TRY(sort(table, rows, summary));

	summary->count = 0;
	size_t zoom_columns = schema_of(TABLE_ZOOM)->column_count;
	struct zoom_row *last = NULL;
	for (size_t at = 0; at < rows->count; at += columns) {
		struct zoom_row next = summarise_one(table, rows->items + at);
		if (last && last->track == next.track && last->depth == next.depth &&
		    last->rows < ZOOM_ROWS) {
			absorb(table, last, &next);
			continue;
		}
		TRY(vec_append(summary, &next, zoom_columns));
		last = (struct zoom_row *)(summary->items + summary->count - zoom_columns);
	}
	return NULL;
}
