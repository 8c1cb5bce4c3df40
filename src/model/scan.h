/*
 * Reads the rows of a log through the model's bounded cache of chunks:
 *
 *	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
 *	for (const struct sample_row *sample; (sample = scan_next(&scan));)
 *		…
 *	return TAKE(scan.err);
 *
 * Rows come chunk by chunk, and within a chunk by track, depth and time.
 */
#pragma once

#include "model/model.h"

struct scan {
	struct err *err;

	struct model *model;
	enum table table;
	bool keeps_to_window, keeps_to_pid;
	/* If not 0, a bit for each enum track_kind: chunks with none of them may be skipped. */
	unsigned track_kinds;
	/* If not NULL, likewise for chunks of a timed table with none of the runs that it wants. */
	bool (*wants_run)(const void *context, const struct zoom_row *run);
	const void *context;
	size_t next_chunk;
	struct model_chunk *chunk;
	size_t next_cell, columns;
	bool is_picky; /* it may leave out rows of this chunk */
};

/* Every row. */
static inline struct scan scan_all(struct model *model, enum table table)
{
	return (struct scan){ .model = model, .table = table };
}

/* The rows of the chosen process, at any time. */
static inline struct scan scan_process(struct model *model, enum table table)
{
	return (struct scan){ .model = model, .table = table, .keeps_to_pid = true };
}

/* The rows of the chosen process that start in the chosen time, or were launched in the range. */
static inline struct scan scan_selected(struct model *model, enum table table)
{
	struct scan scan = scan_process(model, table);
	scan.keeps_to_window = model->is_narrowed_in_time;
	return scan;
}

/* Whether scan_selected() gives this span of the chosen process. */
static inline bool scan_selects_span(const struct model *model, const struct span_row *span)
{
	bool by_launch = model->follows_launches && span->cause_ns;
	return !model->is_narrowed_in_time ||
	       intervals_contain(&model->window, by_launch ? span->cause_ns : span->time_ns);
}

/* The next row, valid until the next call; NULL at the end, or after setting `err`. */
const void *scan_next(struct scan *scan);

void scan_deinit(struct scan *scan);

/* Decodes a chunk into its `cells`, which stay until the matching model_chunk_drop(). */
MUST_USE struct err *model_chunk_hold(struct model *model, struct model_chunk *chunk);
void model_chunk_drop(struct model_chunk *chunk);

/* Drops a chunk that a pass over the recording is done with. */
void model_chunk_pass(struct model *model, struct model_chunk *chunk);
