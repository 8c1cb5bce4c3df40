/* Turns another tool's file into a recording. A new format is one entry in import.c. */
#pragma once

#include "base/arena.h"
#include "convert/input.h"
#include "format/writer.h"

enum import_stage { IMPORT_READING, IMPORT_WRITING };

struct import {
	/* The caller's. `total` is 0 if unknown; reading counts bytes, and writing events. */
	const char *name; /* of the input, as the recording will show it */
	void (*on_progress)(void *context, enum import_stage stage, int64_t done, int64_t total);
	void *context;
	bool is_fleeting; /* the recording is read once and dropped */

	int64_t events;		    /* those that were written */
	VEC(const char *) warnings; /* what the recording lacks */

	struct arena arena;
	const char *path; /* of the file that was opened; NULL for standard input */
	struct input input;
	const struct import_format *format;
	struct sink *sink;
	struct writer *writer;
	size_t unflushed_bytes;
};

struct import_format {
	const char *name;
	bool (*recognises)(struct cursor start);
	/* Writes the events, FACT_START_NS and FACT_END_NS, and notes on what the format lacks. */
	struct err *(*convert)(struct import *import);
};

extern const struct import_format import_chrome, import_callgrind, import_folded, import_pprof,
	import_perf_data, import_perf_script, import_nsys, import_otf2;

/* The file by which a folder from OTF2 or `perf record --threads` is opened, or NULL. Free it. */
MUST_USE char *import_find_in_folder(const char *folder);

/*
 * Takes over `fd`, which is the file at `path` unless that is NULL, and tells its format. Errors
 * here and below call the input "it".
 */
MUST_USE struct err *import_open(struct import *import, int fd, const char *path);

/* Takes over `fd`. On failure what was written is of no use. `path` is for messages. */
MUST_USE struct err *import_run(struct import *import, int fd, const char *path);

void import_deinit(struct import *import);

/* The subject of a note starts so if the file ends early. */
#define IMPORT_THE_REST "the rest of the "

/* A loss or a note for the recording, and a warning for whoever imports it. */
void import_loss(struct import *import, const char *what, const char *reason, int64_t count);
PRINTF_LIKE(4)
void import_note(struct import *import, enum note_kind kind, const char *subject,
		 const char *reason_format, ...);

/*
 * Counts about `size_bytes` of the input as written with `writer`. Now and then it flushes that,
 * which keeps memory flat, and shows progress. Keep no id across it without writer_is_current().
 */
void import_pace(struct import *import, struct writer *writer, size_t size_bytes);

/* Says that the recording has totals and no time, and gives the one track that they can go on. */
int64_t import_counted_track(struct import *import);

/* Names a metric of the totals as an event. `flags` is of enum event_flag. */
MUST_USE struct err *import_event(struct writer *writer, const char *name, unsigned flags);

/* Adds the size of `value` to `*sum`, and fails if a reader's sums could overflow. */
MUST_USE struct err *import_add_up(int64_t *sum, int64_t value);

static inline void import_progress(const struct import *import, enum import_stage stage,
				   int64_t done, int64_t total)
{
	if (import->on_progress)
		import->on_progress(import->context, stage, done, total);
}
