/* Finds and decodes the chunks of a recording. Ids in the rows are their segment's own. */
#pragma once

#include "base/arena.h"
#include "format/block.h"
#include "format/chunk.h"
#include "format/schema.h"

struct chunk {
	struct chunk_header header;
	uint64_t file_offset;
	uint32_t part; /* a position in `reader.parts` */
};

/* What one recorder wrote. A folder and a merged file have several, and any other file one. */
struct reader_part {
	const char *name;  /* of its file; "" if it is the whole recording */
	const char *fault; /* continues a sentence that starts with the name; "" if it is whole */
	const char *path;  /* in a folder, the file that holds it; else NULL */
	bool is_growing;   /* its recorder still has it open */
	int held_fd;	   /* if above 0, that file as it was listed: it may be replaced since */
};

enum { READER_MAX_PARTS = 1 << 17, READER_MAX_RUNS = 1000 };

struct reader {
	int fd;
	bool is_complete;	  /* the recorder of every part closed it */
	bool is_growing;	  /* that of some part has yet to */
	VEC(struct chunk) chunks; /* in file order; only of tables that this version knows */
	VEC(struct reader_part) parts;
	/* Of a repeated recording, else empty. All else here is of the one run at `run`. */
	VEC(struct run_mark) runs;
	size_t run;
	uint64_t end_offset;   /* of the last whole chunk */
	const char *open_path; /* of a folder's files, only this one is open, as `fd` */
	struct arena arena;
	struct block_codec codec;
	struct bytes packed;
};

/*
 * Takes over `fd`, even on failure. A file cut anywhere past its header opens, with the chunks that
 * are whole. Messages continue a sentence that starts with the file's name.
 */
MUST_USE struct err *reader_open(int fd, struct reader *reader_out);

/* The same for a chosen run, from 1. With 0, as above, it is the one of median wall time. */
MUST_USE struct err *reader_open_run(int fd, size_t run, struct reader *reader_out);

/* The same, by name. Sets `*is_absent_out` if the file cannot be opened at all. */
MUST_USE struct err *reader_open_path(const char *path, size_t run, bool *is_absent_out,
				      struct reader *reader_out);

void reader_close(struct reader *reader);

/* Replaces `packed` with a chunk's blocks as they are in the file, if their checksums hold. */
MUST_USE struct err *reader_load_packed(struct reader *reader, const struct chunk *chunk);

/* Replaces `cells`. For STRINGS they are lengths, and `*tail_out` is the texts, until the next
 * call. */
MUST_USE struct err *reader_load(struct reader *reader, const struct chunk *chunk,
				 struct cells *cells, struct cursor *tail_out);

/* Replaces `cells` with the rows of a timed chunk's summary. */
MUST_USE struct err *reader_load_zoom(struct reader *reader, const struct chunk *chunk,
				      struct cells *cells);

/* The error for a chunk whose content is wrong. Consumes `cause`. */
MUST_USE struct err *reader_damaged(const struct chunk *chunk, struct err *cause);
