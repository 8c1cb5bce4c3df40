#include "convert/json_stream.h"

#include <ctype.h>
#include <inttypes.h>

enum { QUOTED_BYTES = 24 };

static int pass(struct json_stream *stream, enum token token, const void *text, size_t length)
{
	stream->has_token = true;
	return stream->is_muted ||
	       !(stream->err = stream->take(stream->context, token, text, length));
}

static int open_container(struct json_stream *stream, const char *bracket)
{
	if (stream->is_muted)
		return true;
	if (stream->depth == JSON_MAX_DEPTH) {
		stream->err = err_new(ERR_UNSUPPORTED, "the JSON is nested more than %d deep",
				      JSON_MAX_DEPTH);
		return false;
	}
	int goes_on = pass(stream, TOKEN_OPEN, bracket, 1);
	stream->brackets[stream->depth++] = *bracket;
	return goes_on;
}

static int close_container(struct json_stream *stream, const char *bracket)
{
	stream->depth--;
	return pass(stream, TOKEN_CLOSE, bracket, 1);
}

static int on_null(void *stream)
{
	return pass(stream, TOKEN_WORD, "null", 4);
}

static int on_boolean(void *stream, int is_true)
{
	return pass(stream, TOKEN_WORD, is_true ? "true" : "false", is_true ? 4 : 5);
}

static int on_number(void *stream, const char *text, size_t length)
{
	return pass(stream, TOKEN_NUMBER, text, length);
}

static int on_string(void *stream, const unsigned char *text, size_t length)
{
	return pass(stream, TOKEN_STRING, text, length);
}

static int on_key(void *stream, const unsigned char *text, size_t length)
{
	return pass(stream, TOKEN_KEY, text, length);
}

static int on_object(void *stream)
{
	return open_container(stream, "{");
}

static int on_object_end(void *stream)
{
	return close_container(stream, "}");
}

static int on_array(void *stream)
{
	return open_container(stream, "[");
}

static int on_array_end(void *stream)
{
	return close_container(stream, "]");
}

/* A new parser that stands after a value in the containers that are open. */
static struct err *start_parser(struct json_stream *stream)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_object_end,
		.yajl_start_array = on_array,
		.yajl_end_array = on_array_end,
	};
	if (stream->parser)
		yajl_free(stream->parser);
	if (!(stream->parser = yajl_alloc(&callbacks, NULL, stream)))
		return err_no_memory();
	/* Names are bytes; whoever shows one escapes what is not UTF-8. */
	yajl_config(stream->parser, yajl_dont_validate_strings, 1);
	stream->is_muted = true;
	for (unsigned i = 0; stream->depth && i <= stream->depth; i++) {
		const char *text = i == stream->depth		? "0 "
				   : stream->brackets[i] == '[' ? "["
								: "{\"\":";
		yajl_parse(stream->parser, (const uint8_t *)text, strlen(text));
	}
	stream->is_muted = false;
	return NULL;
}

/* The fixed inner loop is one that compilers vectorise. */
static int64_t count_lines(const uint8_t *at, const uint8_t *end)
{
	int64_t lines = 0;
	for (; end - at >= 128; at += 128) {
		uint8_t found = 0;
		for (int i = 0; i < 128; i++)
			found += at[i] == '\n';
		lines += found;
	}
	for (; at < end; at++)
		lines += *at == '\n';
	return lines;
}

static const uint8_t *position(const struct json_stream *stream)
{
	if (!stream->fed)
		return stream->piece.at;
	size_t consumed = yajl_get_bytes_consumed(stream->parser);
	return stream->fed + MIN(consumed, (size_t)(stream->piece.end - stream->fed));
}

int64_t json_stream_line(const struct json_stream *stream)
{
	return 1 + stream->lines + count_lines(stream->piece.at, position(stream));
}

static int64_t column_at(const struct json_stream *stream, const uint8_t *at)
{
	const uint8_t *newline = memrchr(stream->piece.at, '\n', at - stream->piece.at);
	return newline ? at - newline - 1 : stream->column + (at - stream->piece.at);
}

static uint8_t byte_before(const struct json_stream *stream, const uint8_t *at)
{
	while (at > stream->piece.at)
		if (!isspace(*--at))
			return *at;
	return stream->last_byte;
}

static bool stopped_at_spare_comma(const struct json_stream *stream, const uint8_t *after)
{
	return stream->depth && after > stream->fed &&
	       after[-1] == (stream->brackets[stream->depth - 1] == '[' ? ']' : '}') &&
	       byte_before(stream, after - 1) == ',';
}

static struct err *syntax_error(const struct json_stream *stream)
{
	uint8_t *message = yajl_get_error(stream->parser, false, NULL, 0);
	if (!message)
		return err_no_memory();
	const char *cause = strstr((char *)message, ": ");
	cause = cause ? cause + 2 : (char *)message;
	const uint8_t *at = position(stream), *from = at, *to = at;
	while (from > stream->piece.at && at - from < QUOTED_BYTES && from[-1] >= ' ')
		from--;
	while (to < stream->piece.end && to - at < QUOTED_BYTES / 2 && *to >= ' ')
		to++;
	struct err *err = err_new(ERR_MALFORMED, "not JSON near `%.*s` (%.*s)", (int)(to - from),
				  (const char *)from, (int)strcspn(cause, ".\n"), cause);
	yajl_free_error(stream->parser, message);
	return err;
}

static struct err *parse_piece(struct json_stream *stream)
{
	stream->fed = stream->piece.at;
	while (yajl_parse(stream->parser, stream->fed, stream->piece.end - stream->fed) !=
	       yajl_status_ok) {
		const uint8_t *at = position(stream);
		if (stream->err || !stopped_at_spare_comma(stream, at))
			return err_wrap(stream->err ? TAKE(stream->err) : syntax_error(stream),
					"line %" PRId64 ", column %" PRId64,
					json_stream_line(stream), MAX(column_at(stream, at), 1));
		TRY(start_parser(stream));
		stream->fed = at - 1;
	}
	stream->lines += count_lines(stream->piece.at, stream->piece.end);
	stream->column = column_at(stream, stream->piece.end);
	stream->last_byte = byte_before(stream, stream->piece.end);
	stream->fed = NULL;
	return NULL;
}

static struct err *parse_all(struct json_stream *stream, struct import *import)
{
	TRY(start_parser(stream));
	struct input *input = &import->input;
	for (size_t quiet_bytes = 0; cursor_left(&input->piece);) {
		stream->piece = input->piece;
		stream->has_token = false;
		TRY(parse_piece(stream));
		quiet_bytes = stream->has_token ? 0 : quiet_bytes + cursor_left(&input->piece);
		if (quiet_bytes >= JSON_MAX_TOKEN_BYTES)
			return err_new(ERR_UNSUPPORTED,
				       "line %" PRId64 ": a value is longer than %d MiB",
				       json_stream_line(stream), JSON_MAX_TOKEN_BYTES >> 20);
		import_progress(import, IMPORT_READING, input_done_bytes(input), input->size_bytes);
		TRY(input_advance(input));
	}
	return NULL;
}

struct err *json_stream_run(struct json_stream *stream, struct import *import)
{
	struct err *err = parse_all(stream, import);
	if (stream->parser)
		yajl_free(TAKE(stream->parser));
	stream->fed = NULL;
	return err;
}
