/* Copies the wanted lines of source files into the recording, each once for a module. */
#pragma once

#include "base/map.h"
#include "record/image.h"

/* A longer line is cut; a larger file is not read. */
enum { SOURCE_MAX_LINE_BYTES = 240, SOURCE_MAX_FILE_BYTES = 64 << 20 };

struct source_file {
	const struct image *image;
	const char *path;
	bool is_missing;
	int64_t modified_ns; /* 0 until it has been read */
	uint64_t samples;    /* for the notes */
};

/* A zeroed struct is empty. */
struct sources {
	bool is_off; /* files are numbered, but never read */
	struct pool paths;
	struct map numbers;	       /* of files, by image and path */
	VEC(struct source_file) files; /* by their number less 1 */
	struct map known_lines;	       /* by file and line */
	VEC(uint64_t) wanted;	       /* keys of `known_lines` that are not yet written */
};

/* Numbers a file from 1. A NULL path gives 0. */
MUST_USE struct err *sources_find(struct sources *sources, const struct image *image,
				  const char *path, uint32_t *number_out);

/* Asks for a line and `context` lines on each side. Does nothing for a NULL path or line 0. */
MUST_USE struct err *sources_want(struct sources *sources, const struct image *image,
				  const char *path, uint32_t line, uint32_t context);

/* Reads the files, and writes the lines that were asked for since the last call. */
MUST_USE struct err *sources_write(struct sources *sources, struct writer *writer);

void sources_deinit(struct sources *sources);
