/*
 * A foreign file, read once from start to end, so that a pipe will do. It may be gzipped. A
 * byte-order mark is dropped, and text that it marks as UTF-16 comes as UTF-8.
 */
#pragma once

#include <iconv.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/vec.h"

/* Past this size, a gzipped file may unpack to at most so many times its own. */
enum { INPUT_FREE_BYTES = 64 << 20, INPUT_MAX_RATIO = 500 };

struct input {
	struct cursor piece; /* the first after input_open(); empty at the end */
	bool is_cut;	     /* the gzip stream ended early */
	int64_t size_bytes;  /* of the file as it is stored; 0 for a pipe */

	gzFile file;
	int fd, copy_fd; /* the second is 0 unless input_as_file() made a copy */
	int64_t read_bytes;
	iconv_t from_utf16;
	struct bytes raw, text;
};

/* Takes over `fd`. `input` starts zeroed, and needs input_deinit() even on failure. */
MUST_USE struct err *input_open(struct input *input, int fd);

/* Replaces `piece`. */
MUST_USE struct err *input_advance(struct input *input);

/*
 * For formats that need to seek, in place of any input_advance(): gives a regular file with the
 * content, which lasts as long as the input. A pipe or gzipped file is copied to a temporary one.
 */
MUST_USE struct err *input_as_file(struct input *input, int *fd_out, uint64_t *size_bytes_out);

/* How much of the stored file has been read. */
int64_t input_done_bytes(const struct input *input);

void input_deinit(struct input *input);
