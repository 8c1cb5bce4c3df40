/*
 * An import's input as a stream of JSON tokens. As tracers write it, a comma may stand before a
 * closing bracket, and the text may stop anywhere. Errors name the line and column. A second
 * thread reads and parses ahead.
 */
#pragma once

#include "convert/import.h"

enum { JSON_MAX_DEPTH = 256, JSON_MAX_TOKEN_BYTES = 32 << 20, JSON_READABLE_BYTES = 32 };

enum token {
	TOKEN_KEY,
	TOKEN_STRING,
	TOKEN_NUMBER,
	TOKEN_WORD, /* true, false or null */
	TOKEN_OPEN, /* the text is the bracket */
	TOKEN_CLOSE,
};

struct json_stream {
	/*
	 * The caller's. The text holds no zero, nor ends in one, and lives only during the call.
	 * However short it is, JSON_READABLE_BYTES can be read there.
	 */
	struct err *(*take)(void *context, enum token token, const char *text, size_t length);
	void *context;

	/* The containers around the token; at the end, those that were never closed. */
	unsigned depth;

	const struct json_batch *batch;
	const struct json_token *token;
	int64_t lines; /* before its piece */
};

MUST_USE struct err *json_stream_run(struct json_stream *stream, struct import *import);

/* The line of the current token, or the last line. Costs a pass over a megabyte. */
int64_t json_stream_line(const struct json_stream *stream);
