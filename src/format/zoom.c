#include "format/zoom.h"

#include <stdlib.h>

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

struct err *zoom_summarise(enum table table, struct cells *rows, struct cells *summary)
{
	size_t columns = schema_of(table)->column_count;
	qsort(rows->items, rows->count / columns, schema_row_bytes(table),
	      table == TABLE_SPANS ? compare_spans : compare_events);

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
