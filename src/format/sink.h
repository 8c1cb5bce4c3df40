/*
 * The file that a recording is appended to. Several writers, on different threads, may share one.
 * After the first failed write it takes nothing more, so that the file stays a valid prefix. While
 * it is open the file is locked, which tells readers that it still grows.
 */
#pragma once

#include "base/vec.h"
#include "format/chunk.h"

struct sink;

/* Takes over `fd`, even on failure, and writes the file's header. `path` is for messages. */
MUST_USE struct err *sink_open(int fd, const char *path, struct sink **sink_out);

/* Numbers a new segment. It is open until sink_end_segment(). */
uint32_t sink_new_segment(struct sink *sink);
void sink_end_segment(struct sink *sink, uint32_t segment);

void sink_append(struct sink *sink, const struct chunk_header *header, const void *payload);

/* Makes the recording end here, incomplete. Consumes `err`; NULL does nothing. */
void sink_fail(struct sink *sink, struct err *err);

bool sink_failed(const struct sink *sink);

/* For a recording that is read once and dropped: size no longer matters. Call it before writing. */
void sink_set_fleeting(struct sink *sink);
bool sink_is_fleeting(const struct sink *sink);

/* Writes the index, which marks the recording complete, and frees the sink, even on failure. */
MUST_USE struct err *sink_close(struct sink *sink);

/* A chunk that would take the file past `size_bytes`, with its index, ends the recording. */
struct sink_limit {
	uint64_t size_bytes; /* 0 for no limit */
	/* If not 0, chunks of events that would take it past this are left out, and counted. */
	uint64_t events_bytes;
	/* NULL, or what to try first. It is called without the lock; false if it gives up. */
	bool (*make_room)(void *context, uint64_t needed_bytes, unsigned attempt);
	void *context;
};

void sink_set_limit(struct sink *sink, struct sink_limit limit);

struct sink_extent {
	uint64_t size_bytes; /* with the index that it would get now */
	/* All that were ever appended, whether or not they are still in the file. */
	uint64_t chunks, chunk_bytes;
	int64_t refused_rows;
};

struct sink_extent sink_extent(struct sink *sink);

/* The rest is for format/trim.c, which writes a shorter copy while others go on appending. */
struct sink_contents {
	int fd; /* readable; borrowed until the file is replaced */
	uint64_t chunks;
	VEC(struct chunk_header) index;
	VEC(uint32_t) open_segments;
};

/* Call it before anything is appended. Fails unless the file is a plain one. */
MUST_USE struct err *sink_allow_reading(struct sink *sink);

/* `contents` starts zeroed. */
MUST_USE struct err *sink_list(struct sink *sink, struct sink_contents *contents);
void sink_contents_deinit(struct sink_contents *contents);

/* Creates `path`, as a sink whose segments are numbered with those of `original`. */
MUST_USE struct err *sink_open_draft(struct sink *original, const char *path,
				     struct sink **draft_out);

/* Appends a chunk of the file `fd` as it is. */
void sink_copy(struct sink *sink, const struct chunk_header *header, int fd, uint64_t file_offset);

/*
 * Adds to the draft what `sink` holds after its first `position` chunks, renames it to `path`, and
 * goes on in it. Frees the draft; after a failure its file is gone, and `sink` is as before.
 */
MUST_USE struct err *sink_adopt(struct sink *sink, struct sink *draft, size_t position,
				const char *path);
