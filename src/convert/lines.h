/* An input as lines of text. Start with `input`, which is open, and zeroes. */
#pragma once

#include "convert/input.h"

enum { LINES_MAX_BYTES = 16 << 20 };

struct lines {
	struct input *input;
	int64_t number;	 /* of the present line, from 1 */
	bool is_unended; /* the input stops within it */
	struct bytes text;
};

/*
 * The next line, which the caller may change, without the blanks at its end; NULL after the last.
 * Errors call the line "it".
 */
MUST_USE struct err *lines_next(struct lines *lines, char **line_out);

void lines_deinit(struct lines *lines);

/* For telling formats apart: takes the next line that is neither blank nor starts with "#". */
bool lines_peek(struct cursor *start, struct cursor *line_out);
