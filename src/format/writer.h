/*
 * Turns rows into chunks. A writer belongs to one thread and has dictionaries of its own; a reader
 * joins equal dictionary rows of different writers and segments.
 *
 * Nothing here returns an error: a failure ends the recording through sink_fail(), and later calls
 * do nothing and give id 0.
 *
 * To keep memory flat, writer_flush() starts a new segment when the dictionaries have grown large.
 * An id from the segment before may still be used in any row, and is carried over. An older one
 * reads as 0 and is counted as a loss, so whoever keeps an id across flushes renews it as soon as
 * writer_is_current() says no.
 */
#pragma once

#include "format/schema.h"
#include "format/sink.h"

struct writer;

/* Longer texts are cut to this length. */
enum { WRITER_MAX_TEXT_BYTES = 1 << 16 };

/* The size of the dictionaries at which a flush starts a new segment. */
enum { WRITER_SEGMENT_BYTES = 4 << 20 };

MUST_USE struct err *writer_new(struct sink *sink, struct writer **writer_out);

/* Flushes first. Accepts NULL. */
void writer_free(struct writer *writer);

/* NULL and "" give 0. */
int64_t writer_text(struct writer *writer, const char *text);
int64_t writer_text_bytes(struct writer *writer, const char *text, size_t size_bytes);

/* The id of a dictionary row. */
int64_t writer_intern(struct writer *writer, enum table table, const void *row);

/* Appends a row to a log, in any order of time. */
void writer_add(struct writer *writer, enum table table, const void *row);

/* From now on, leaves out the rows of logs for which `drops` says true. NULL ends that. */
void writer_filter(struct writer *writer,
		   bool (*drops)(void *context, enum table table, const void *row), void *context);

/* Writes everything that was added. Call it at least once a second while measuring. */
void writer_flush(struct writer *writer);

/* False for 0 and for ids of earlier segments. */
bool writer_is_current(const struct writer *writer, int64_t id);

/* The same row of `table` in the current segment; 0 if `id` is older than the segment before. */
int64_t writer_renew(struct writer *writer, enum table table, int64_t id);

/* From now on, adds up samples, totals and counters as format/fold.h says. */
void writer_fold(struct writer *writer);

/* Then each flush ends a period, for a recording whose start will be dropped. */
void writer_keep_periods_short(struct writer *writer);

/* Copies the dictionary row that a current id names. Other ids give zeroes. Not for texts. */
void writer_read(const struct writer *writer, enum table table, int64_t id, void *row_out);

/* In place of WRITER_SEGMENT_BYTES. */
void writer_limit_segment(struct writer *writer, size_t memory_bytes);

/* Makes the next flush start a new segment. */
void writer_end_segment_soon(struct writer *writer);

/* Shorthands. `process` and `previous` are ids, or 0. */
int64_t writer_stack(struct writer *writer, int64_t parent, int64_t frame);
struct stack_row writer_stack_row(struct writer *writer, int64_t stack); /* zeroes if expired */
int64_t writer_marker_frame(struct writer *writer, const char *marker);
int64_t writer_attribute_number(struct writer *writer, int64_t previous, const char *key,
				int64_t number);
int64_t writer_attribute_text(struct writer *writer, int64_t previous, const char *key,
			      const char *text);
void writer_fact(struct writer *writer, int64_t process, const char *key, const char *text,
		 int64_t number);
void writer_note(struct writer *writer, enum note_kind kind, int64_t process, const char *subject,
		 const char *reason, const char *remedy);
void writer_loss(struct writer *writer, int64_t process, const char *what, const char *reason,
		 int64_t count);

/* From now on, other threads pack full chunks: for millions of rows a second, at more memory. */
void writer_pack_aside(struct writer *writer);
