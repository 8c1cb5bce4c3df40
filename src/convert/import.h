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

	int64_t events;		    /* those that were written */
	VEC(const char *) warnings; /* what the recording lacks */

	struct arena arena;
	struct input input;
	const struct import_format *format;
	struct sink *sink;
	struct writer *writer;
};

struct import_format {
	const char *name;
	bool (*recognises)(struct cursor start);
	/* Writes the events, FACT_START_NS and FACT_END_NS, and notes on what the format lacks. */
	struct err *(*convert)(struct import *import);
};

extern const struct import_format import_chrome, import_callgrind;

/* Takes over `fd` and tells its format. Errors here and below call the input "it". */
MUST_USE struct err *import_open(struct import *import, int fd);

/* Takes over `fd`. On failure what was written is of no use. `path` is for messages. */
MUST_USE struct err *import_run(struct import *import, int fd, const char *path);

void import_deinit(struct import *import);

/* A loss or a note for the recording, and a warning for whoever imports it. */
void import_loss(struct import *import, const char *what, const char *reason, int64_t count);
PRINTF_LIKE(4)
void import_note(struct import *import, enum note_kind kind, const char *subject,
		 const char *reason_format, ...);

static inline void import_progress(const struct import *import, enum import_stage stage,
				   int64_t done, int64_t total)
{
	if (import->on_progress)
		import->on_progress(import->context, stage, done, total);
}
