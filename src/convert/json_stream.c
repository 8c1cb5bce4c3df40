#include "convert/json_stream.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <yajl/yajl_parse.h>

/* Enough batches that parsing goes on while the taker stops to sort. */
enum { QUOTED_BYTES = 24, BATCHES = 6 };

/* In one word, since all of them cross from one core's cache to the other's. */
struct json_token {
	uint64_t word;
};

enum { TEXT_BITS = 26, TEXT_MASK = (1 << TEXT_BITS) - 1, TOKEN_BITS = 3 };

static inline struct json_token token_of(uint64_t offset, uint64_t length, uint64_t depth,
					 enum token token)
{
	return (struct json_token){ offset | length << TEXT_BITS |
				    (depth << TOKEN_BITS | token) << 2 * TEXT_BITS };
}

static inline size_t offset_of(struct json_token token)
{
	return token.word & TEXT_MASK;
}

/* What one piece of the input holds. Aligned, so that two threads share no cache line. */
struct json_batch {
	_Alignas(128) struct bytes
		text; /* the piece, then the texts that are not spelled out in it */
	VEC(struct json_token) tokens;
	size_t piece_bytes;
	int64_t lines, done_bytes; /* up to its end */
	struct err *err;	   /* what came after its tokens */
};

/* The second thread's. */
struct parser {
	struct input *input;
	struct json_batch *batch;
	yajl_handle yajl;
	struct err *err;
	unsigned depth;
	char brackets[JSON_MAX_DEPTH];
	bool is_muted;
	struct cursor piece;
	const uint8_t *fed;    /* where in the piece `yajl` started */
	int64_t lines, column; /* before the piece */
	uint8_t last_byte;     /* before the piece, and not a space */
	size_t quiet_bytes;    /* since the last token */
};

static const uint8_t *position(const struct parser *parser)
{
	size_t consumed = yajl_get_bytes_consumed(parser->yajl);
	return parser->fed + MIN(consumed, (size_t)(parser->piece.end - parser->fed));
}

static __attribute__((noinline)) int pass_slowly(struct parser *parser, enum token token,
						 const void *text, size_t length)
{
	if (parser->is_muted)
		return true;
	struct json_batch *batch = parser->batch;
	size_t offset = (uintptr_t)text - (uintptr_t)parser->piece.at;
	if (offset >= batch->piece_bytes) {
		/* Only an escape can spell a zero byte. */
		length = strnlen(text, MIN(length, JSON_MAX_TOKEN_BYTES));
		offset = batch->text.count;
		if ((parser->err = vec_append(&batch->text, text, length)))
			return false;
	}
	struct err *err = vec_push(&batch->tokens, token_of(offset, length, parser->depth, token));
	if (err)
		parser->err = err;
	return !err;
}

static inline int pass(struct parser *parser, enum token token, const void *text, size_t length)
{
	struct json_batch *batch = parser->batch;
	size_t offset = (uintptr_t)text - (uintptr_t)parser->piece.at;
	if (offset >= batch->piece_bytes || batch->tokens.count == batch->tokens.capacity ||
	    parser->is_muted)
		return pass_slowly(parser, token, text, length);
	batch->tokens.items[batch->tokens.count++] = token_of(offset, length, parser->depth, token);
	return true;
}

static int open_container(void *context)
{
	struct parser *parser = context;
	if (parser->is_muted)
		return true;
	if (parser->depth == JSON_MAX_DEPTH) {
		parser->err = err_new(ERR_UNSUPPORTED, "the JSON is nested more than %d deep",
				      JSON_MAX_DEPTH);
		return false;
	}
	const uint8_t *bracket = position(parser) - 1;
	int goes_on = pass(parser, TOKEN_OPEN, bracket, 1);
	parser->brackets[parser->depth++] = (char)*bracket;
	return goes_on;
}

static int close_container(void *context)
{
	struct parser *parser = context;
	parser->depth--;
	return pass(parser, TOKEN_CLOSE, position(parser) - 1, 1);
}

static int on_null(void *parser)
{
	return pass(parser, TOKEN_WORD, "null", 4);
}

static int on_boolean(void *parser, int is_true)
{
	return pass(parser, TOKEN_WORD, is_true ? "true" : "false", is_true ? 4 : 5);
}

static int on_number(void *parser, const char *text, size_t length)
{
	return pass(parser, TOKEN_NUMBER, text, length);
}

static int on_string(void *parser, const unsigned char *text, size_t length)
{
	return pass(parser, TOKEN_STRING, text, length);
}

static int on_key(void *parser, const unsigned char *text, size_t length)
{
	return pass(parser, TOKEN_KEY, text, length);
}

/* Starts YAJL afresh, after a value in the containers that are open. */
static struct err *start_parser(struct parser *parser)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = open_container,
		.yajl_map_key = on_key,
		.yajl_end_map = close_container,
		.yajl_start_array = open_container,
		.yajl_end_array = close_container,
	};
	if (parser->yajl)
		yajl_free(parser->yajl);
	if (!(parser->yajl = yajl_alloc(&callbacks, NULL, parser)))
		return err_no_memory();
	/* Names are bytes; whoever shows one escapes what is not UTF-8. */
	yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
	parser->is_muted = true;
	for (unsigned i = 0; parser->depth && i <= parser->depth; i++) {
		const char *text = i == parser->depth		? "0 "
				   : parser->brackets[i] == '[' ? "["
								: "{\"\":";
		yajl_parse(parser->yajl, (const uint8_t *)text, strlen(text));
	}
	parser->is_muted = false;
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

static int64_t column_at(const struct parser *parser, const uint8_t *at)
{
	const uint8_t *newline = memrchr(parser->piece.at, '\n', at - parser->piece.at);
	return newline ? at - newline - 1 : parser->column + (at - parser->piece.at);
}

static uint8_t byte_before(const struct parser *parser, const uint8_t *at)
{
	while (at > parser->piece.at)
		if (!isspace(*--at))
			return *at;
	return parser->last_byte;
}

static bool stopped_at_spare_comma(const struct parser *parser, const uint8_t *after)
{
	return parser->depth && after > parser->fed &&
	       after[-1] == (parser->brackets[parser->depth - 1] == '[' ? ']' : '}') &&
	       byte_before(parser, after - 1) == ',';
}

static struct err *syntax_error(const struct parser *parser)
{
	uint8_t *message = yajl_get_error(parser->yajl, false, NULL, 0);
	if (!message)
		return err_no_memory();
	const char *cause = strstr((char *)message, ": ");
	cause = cause ? cause + 2 : (char *)message;
	const uint8_t *at = position(parser), *from = at, *to = at;
	while (from > parser->piece.at && at - from < QUOTED_BYTES && from[-1] >= ' ')
		from--;
	while (to < parser->piece.end && to - at < QUOTED_BYTES / 2 && *to >= ' ')
		to++;
	struct err *err = err_new(ERR_MALFORMED, "not JSON near `%.*s` (%.*s)", (int)(to - from),
				  (const char *)from, (int)strcspn(cause, ".\n"), cause);
	yajl_free_error(parser->yajl, message);
	return err;
}

static struct err *parse_piece(struct parser *parser)
{
	parser->fed = parser->piece.at;
	while (yajl_parse(parser->yajl, parser->fed, parser->piece.end - parser->fed) !=
	       yajl_status_ok) {
		const uint8_t *at = position(parser);
		if (parser->err || !stopped_at_spare_comma(parser, at))
			return err_wrap(parser->err ? TAKE(parser->err) : syntax_error(parser),
					"line %" PRId64 ", column %" PRId64,
					1 + parser->lines + count_lines(parser->piece.at, at),
					MAX(column_at(parser, at), 1));
		TRY(start_parser(parser));
		parser->fed = at - 1;
	}
	parser->lines += count_lines(parser->piece.at, parser->piece.end);
	parser->column = column_at(parser, parser->piece.end);
	parser->last_byte = byte_before(parser, parser->piece.end);
	return NULL;
}

static struct err *parse_next(struct parser *parser, struct json_batch *batch)
{
	batch->text.count = batch->tokens.count = batch->piece_bytes = 0;
	TRY(parser->yajl ? input_advance(parser->input) : start_parser(parser));
	parser->piece = parser->input->piece;
	batch->piece_bytes = cursor_left(&parser->piece);
	TRY(vec_append(&batch->text, parser->piece.at, batch->piece_bytes));
	TRY(parse_piece(parser));
	TRY(vec_reserve(&batch->text, batch->text.count + JSON_READABLE_BYTES));
	batch->lines = parser->lines;
	batch->done_bytes = input_done_bytes(parser->input);
	parser->quiet_bytes = batch->tokens.count ? 0 : parser->quiet_bytes + batch->piece_bytes;
	if (parser->quiet_bytes >= JSON_MAX_TOKEN_BYTES)
		return err_new(ERR_UNSUPPORTED, "line %" PRId64 ": a value is longer than %d MiB",
			       1 + parser->lines, JSON_MAX_TOKEN_BYTES >> 20);
	return NULL;
}

/* Each batch passes from one thread to the other and back. The semaphores order their accesses. */
struct ring {
	struct json_batch batches[BATCHES];
	struct parser parser;
	sem_t empty, full;
	atomic_bool is_stopping;
};

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0)
		continue;
}

static bool is_last(const struct json_batch *batch)
{
	return !batch->piece_bytes || batch->err;
}

static void *fill_batches(void *context)
{
	struct ring *ring = context;
	bool has_ended = false;
	for (size_t i = 0; !has_ended; i++) {
		await(&ring->empty);
		if (ring->is_stopping)
			break;
		struct json_batch *batch = ring->parser.batch = &ring->batches[i % BATCHES];
		batch->err = parse_next(&ring->parser, batch);
		has_ended = is_last(batch);
		sem_post(&ring->full);
	}
	return NULL;
}

int64_t json_stream_line(const struct json_stream *stream)
{
	const struct json_batch *batch = stream->batch;
	if (!batch)
		return 1 + stream->lines;
	/* A text that was copied has no place in the piece; the token before it has to do. */
	const struct json_token *token = stream->token;
	while (token > batch->tokens.items && offset_of(*token) >= batch->piece_bytes)
		token--;
	size_t offset = offset_of(*token) < batch->piece_bytes ? offset_of(*token) : 0;
	return 1 + stream->lines + count_lines(batch->text.items, batch->text.items + offset);
}

static struct err *take_batch(struct json_stream *stream, const struct json_batch *batch)
{
	stream->batch = batch;
	const char *text = (const char *)batch->text.items;
	for (size_t i = 0, count = batch->tokens.count; i < count; i++) {
		stream->token = &batch->tokens.items[i];
		uint64_t word = stream->token->word;
		stream->depth = word >> (2 * TEXT_BITS + TOKEN_BITS);
		struct err *err =
			stream->take(stream->context, (word >> 2 * TEXT_BITS) % (1 << TOKEN_BITS),
				     text + (word & TEXT_MASK), word >> TEXT_BITS & TEXT_MASK);
		if (err)
			return err_wrap(err, "line %" PRId64, json_stream_line(stream));
	}
	stream->lines = batch->lines;
	return NULL;
}

static struct err *take_batches(struct json_stream *stream, struct import *import,
				struct ring *ring)
{
	for (size_t i = 0;; i++) {
		await(&ring->full);
		struct json_batch *batch = &ring->batches[i % BATCHES];
		if (is_last(batch)) {
			stream->depth = ring->parser.depth;
			return TAKE(batch->err);
		}
		TRY(take_batch(stream, batch));
		import_progress(import, IMPORT_READING, batch->done_bytes,
				import->input.size_bytes);
		sem_post(&ring->empty);
	}
}

struct err *json_stream_run(struct json_stream *stream, struct import *import)
{
	struct ring ring = { .parser.input = &import->input };
	sem_init(&ring.empty, false, BATCHES);
	sem_init(&ring.full, false, 0);
	pthread_t thread;
	int number = pthread_create(&thread, NULL, fill_batches, &ring);
	if (number)
		return err_os(number, "cannot start a thread");
	struct err *err = take_batches(stream, import, &ring);
	ring.is_stopping = true;
	sem_post(&ring.empty);
	pthread_join(thread, NULL);
	stream->batch = NULL;
	for (size_t i = 0; i < BATCHES; i++) {
		vec_deinit(&ring.batches[i].text);
		vec_deinit(&ring.batches[i].tokens);
		err_free(ring.batches[i].err);
	}
	if (ring.parser.yajl)
		yajl_free(ring.parser.yajl);
	return err;
}
