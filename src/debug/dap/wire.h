/* The Debug Adapter Protocol's messages: JSON, after a header with its Content-Length. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "base/vec.h"

/* Jansson refuses more than 2048 levels of nesting. */
enum { DAP_MAX_HEADER_BYTES = 4096, DAP_MAX_BODY_BYTES = 16 << 20 };

/* Zeroed, it is at the start of a stream. Append what arrives to `bytes`. */
struct dap_reader {
	struct bytes bytes;
	size_t start;
};

/*
 * Gives the next message, or NULL if it is not whole yet. After ERR_MALFORMED the stream goes on
 * with the next message. After ERR_UNSUPPORTED nobody knows where that begins.
 */
MUST_USE struct err *dap_read(struct dap_reader *reader, json_t **message_out);

/* Any thread may write. */
struct dap_writer {
	int fd;
	pthread_mutex_t lock;
	json_int_t last_number;
	bool has_failed;
};

/* These consume their JSON. A failure shows in `has_failed`, or as the end of the input. */
void dap_write(struct dap_writer *writer, json_t *message);
void dap_write_event(struct dap_writer *writer, const char *name, json_t *body);
void dap_write_output(struct dap_writer *writer, const char *category, const char *text);

/* A JSON string of any bytes; "" for NULL. */
json_t *dap_text(const char *text);

/* For "s*" and "o*" in json_pack(): no member for NULL or an empty text. */
json_t *dap_optional_text(const char *text);
