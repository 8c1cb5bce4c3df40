#include "convert/lines.h"

#include <ctype.h>

static struct cursor trimmed(const uint8_t *at, size_t length)
{
	/* `cat` of files from Windows leaves a byte-order mark at the start of each. */
	if (length >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0) {
		at += 3;
		length -= 3;
	}
	while (length && isspace(at[length - 1]))
		length--;
	return cursor_over(at, length);
}

struct err *lines_next(struct lines *lines, char **line_out)
{
	struct cursor *piece = &lines->input->piece;
	struct bytes *text = &lines->text;
	text->count = 0;
	lines->number++;
	const uint8_t *end = NULL;
	while (!end) {
		if (!cursor_left(piece))
			TRY(input_advance(lines->input));
		size_t left = cursor_left(piece);
		if (!left)
			break;
		end = memchr(piece->at, '\n', left);
		size_t length = end ? (size_t)(end - piece->at) : left;
		if (text->count + length > LINES_MAX_BYTES)
			return err_new(ERR_UNSUPPORTED, "it is longer than %d MiB",
				       LINES_MAX_BYTES >> 20);
		TRY(vec_append(text, piece->at, length));
		piece->at += length + (end != NULL);
	}
	if (!end && !text->count) {
		*line_out = NULL;
		return NULL;
	}
	lines->is_unended = !end;
	TRY(vec_push(text, 0));
	if (memchr(text->items, 0, text->count - 1))
		return err_new(ERR_MALFORMED, "it holds a zero byte, and so is not text");
	struct cursor line = trimmed(text->items, text->count - 1);
	text->items[line.end - text->items] = 0;
	*line_out = (char *)text->items + (line.at - text->items);
	return NULL;
}

void lines_deinit(struct lines *lines)
{
	vec_deinit(&lines->text);
}

bool lines_peek(struct cursor *start, struct cursor *line_out)
{
	while (cursor_left(start)) {
		const uint8_t *at = start->at, *end = memchr(at, '\n', cursor_left(start));
		start->at = end ? end + 1 : start->end;
		struct cursor line = trimmed(at, start->at - at);
		if (cursor_left(&line) && *line.at != '#') {
			*line_out = line;
			return !memchr(at, 0, start->at - at);
		}
	}
	return false;
}
