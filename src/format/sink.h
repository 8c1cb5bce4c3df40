/*
 * The file that a recording is appended to. Several writers, on different threads, may share one.
 * After the first failed write it takes nothing more, so that the file stays a valid prefix.
 */
#pragma once

#include "base/err.h"

struct sink;
struct chunk_header;

/* Takes over `fd`, even on failure, and writes the file's header. `path` is for messages. */
MUST_USE struct err *sink_open(int fd, const char *path, struct sink **sink_out);

/* Numbers a new segment. */
uint32_t sink_new_segment(struct sink *sink);

void sink_append(struct sink *sink, const struct chunk_header *header, const void *payload);

/* Makes the recording end here, incomplete. Consumes `err`; NULL does nothing. */
void sink_fail(struct sink *sink, struct err *err);

bool sink_failed(const struct sink *sink);

/* Writes the index, which marks the recording complete, and frees the sink, even on failure. */
MUST_USE struct err *sink_close(struct sink *sink);
