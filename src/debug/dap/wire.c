#include "debug/dap/wire.h"

#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "present/text.h"

static struct err *parse_header(const char *header, size_t header_bytes, size_t *body_bytes_out)
{
	static const char name[] = "Content-Length:";
	char text[DAP_MAX_HEADER_BYTES + 1], *rest = text;
	snprintf(text, sizeof(text), "%.*s", (int)header_bytes, header);
	for (char *line; (line = strsep(&rest, "\r\n"));) {
		if (strncasecmp(line, name, strlen(name)) != 0)
			continue;
		char *digits = line + strlen(name) + strspn(line + strlen(name), " \t"),
		     *end = NULL;
		unsigned long long size = strtoull(digits, &end, 10);
		if (*digits < '0' || *digits > '9' || end[strspn(end, " \t")])
			break;
		if (size > DAP_MAX_BODY_BYTES)
			return err_new(ERR_UNSUPPORTED,
				       "a message is longer than the limit of %d MB",
				       DAP_MAX_BODY_BYTES >> 20);
		*body_bytes_out = size;
		return NULL;
	}
	return err_new(ERR_UNSUPPORTED,
		       "a message has no Content-Length; this is not the Debug Adapter Protocol");
}

static struct err *await_more(struct dap_reader *reader)
{
	if (reader->start)
		memmove(reader->bytes.items, reader->bytes.items + reader->start,
			reader->bytes.count -= reader->start);
	reader->start = 0;
	return NULL;
}

struct err *dap_read(struct dap_reader *reader, json_t **message_out)
{
	*message_out = NULL;
	size_t left = reader->bytes.count - reader->start, body_bytes = 0;
	if (!left)
		return await_more(reader);
	const char *header = (const char *)reader->bytes.items + reader->start;
	const char *end = memmem(header, MIN(left, DAP_MAX_HEADER_BYTES), "\r\n\r\n", 4);
	if (!end && left >= DAP_MAX_HEADER_BYTES)
		return err_new(ERR_UNSUPPORTED, "a message's header is longer than %d bytes",
			       DAP_MAX_HEADER_BYTES);
	if (!end)
		return await_more(reader);
	TRY(parse_header(header, end - header, &body_bytes));
	size_t header_bytes = end + 4 - header;
	if (left - header_bytes < body_bytes)
		return await_more(reader);

	reader->start += header_bytes + body_bytes;
	json_error_t error;
	json_auto_t *message = json_loadb(header + header_bytes, body_bytes, 0, &error);
	if (!json_is_object(message))
		return err_new(ERR_MALFORMED, "a message is not a JSON object%s%s",
			       message ? "" : ": ", message ? "" : error.text);
	*message_out = TAKE(message);
	return NULL;
}

void dap_write(struct dap_writer *writer, json_t *message)
{
	pthread_mutex_lock(&writer->lock);
	json_object_set_new(message, "seq", json_integer(++writer->last_number));
	char *body = json_dumps(message, JSON_COMPACT);
	AUTO(mem_release)
	char *text = body ? mem_printf("Content-Length: %zu\r\n\r\n%s", strlen(body), body) : NULL;
	AUTO(err_release)
	struct err *err = text ? io_write(writer->fd, text, strlen(text)) : err_no_memory();
	if (err)
		__atomic_store_n(&writer->has_failed, true, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&writer->lock);
	free(body);
	json_decref(message);
}

void dap_write_event(struct dap_writer *writer, const char *name, json_t *body)
{
	dap_write(writer, json_pack("{ss ss so*}", "type", "event", "event", name, "body", body));
}

void dap_write_output(struct dap_writer *writer, const char *category, const char *text)
{
	dap_write_event(writer, "output",
			json_pack("{ss so}", "category", category, "output", dap_text(text)));
}

json_t *dap_optional_text(const char *text)
{
	return text && *text ? text_json(text) : NULL;
}

json_t *dap_text(const char *text)
{
	return text && *text ? text_json(text) : json_string("");
}
