/* The steps of opening a model. For src/model alone. */
#pragma once

#include "model/model.h"

/* For each dictionary, the model's id for each of the segment's own. */
struct segment {
	VEC(uint32_t) ids[TABLE_COUNT];
	uint32_t part;
};

/* Joins the dictionaries of a reader to the model's, and lists its other chunks. */
MUST_USE struct err *load_dictionaries(struct model *model, struct reader *reader);
void unload_dictionaries(struct model *model);

/* Gives rows from a chunk the model's ids. */
MUST_USE struct err *load_ids(struct model *model, const struct model_chunk *chunk,
			      enum table table, struct cells *cells);

/* Appends all rows of a log to a vector of its row type. */
MUST_USE struct err *load_log(struct model *model, enum table table, void *rows);

/* Reads the facts, and lists the parts with their times still raw. */
MUST_USE struct err *load_parts(struct model *model);

/* Adds the notes about files that are cut, unreadable or of no job. */
MUST_USE struct err *note_parts(struct model *model);

/* Reads the clock syncs and zoom summaries, and sets the time axis. Needs the facts. */
MUST_USE struct err *load_axis(struct model *model);

/* Puts the times in rows of a timed table, or of TABLE_ZOOM, on the axis. */
void load_times(const struct model *model, enum table table, struct cells *cells);

/* Adds a note that follows from the recording. */
MUST_USE struct err *load_note(struct model *model, enum note_kind kind, const char *subject,
			       const char *reason, const char *remedy);

MUST_USE struct err *load_places(struct model *model);
MUST_USE struct err *load_tasks(struct model *model);

/* Starts a reader's message with the file's name. Consumes `err`; NULL stays NULL. */
MUST_USE struct err *model_blame(const struct model *model, struct err *err);

/* Leaves `shifts` empty if no message of the open model arrives before it was sent. */
MUST_USE struct err *shifts_find(struct model *model, struct shifts *shifts);

/* `time_ns` is on the clock that all others lead to. */
int64_t shifts_apply(const struct shifts *shifts, int64_t host, int64_t time_ns);
void shifts_deinit(struct shifts *shifts);
