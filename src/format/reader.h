/* Finds and decodes the chunks of a recording. Ids in the rows are their segment's own. */
#pragma once

#include "format/block.h"
#include "format/chunk.h"
#include "format/schema.h"

struct chunk {
	struct chunk_header header;
	uint64_t file_offset;
};

struct reader {
	int fd;
	bool is_complete;	  /* the recorder closed it */
	VEC(struct chunk) chunks; /* in file order; only of tables that this version knows */
	struct block_codec codec;
	struct bytes packed;
};

/*
 * Takes over `fd`, even on failure. A file cut anywhere past its header opens, with the chunks that
 * are whole. Messages continue a sentence that starts with the file's name.
 */
MUST_USE struct err *reader_open(int fd, struct reader *reader_out);
void reader_close(struct reader *reader);

/* Replaces `cells`. For STRINGS they are lengths, and `*tail_out` is the texts, until the next
 * call. */
MUST_USE struct err *reader_load(struct reader *reader, const struct chunk *chunk,
				 struct cells *cells, struct cursor *tail_out);

/* Replaces `cells` with the rows of a timed chunk's summary. */
MUST_USE struct err *reader_load_zoom(struct reader *reader, const struct chunk *chunk,
				      struct cells *cells);

/* The error for a chunk whose content is wrong. Consumes `cause`. */
MUST_USE struct err *reader_damaged(const struct chunk *chunk, struct err *cause);
