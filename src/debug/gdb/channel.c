#include "debug/gdb/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/socket.h"

enum { READ_BYTES = 64 << 10, CLOSING_MS = 5000 };

static struct err *lost(struct channel *channel)
{
	channel->is_lost = true;
	return err_new(ERR_ELSEWHERE, "gdb has gone%s%s", *channel->last_words ? ": " : "",
		       channel->last_words);
}

static struct err *do_side_work(struct channel *channel)
{
	channel->is_in_side_work = true;
	struct err *err = channel->side_work->run(channel->side_work->context);
	channel->is_in_side_work = false;
	return err;
}

static struct err *fill(struct channel *channel, int timeout_ms, bool *has_read_out)
{
	struct bytes *input = &channel->input;
	const struct side_work *side = channel->side_work;
	struct pollfd wanted[] = { { channel->link.from_fd, POLLIN, 0 },
				   { side && side->run ? side->fd : -1, POLLIN, 0 } };
	*has_read_out = false;
	if (channel->is_lost)
		return lost(channel);
	int ready = poll(wanted, COUNT_OF(wanted), timeout_ms);
	if (ready < 0 && errno == EINTR && timeout_ms < 0 && channel->link.pid)
		kill(channel->link.pid, SIGINT);
	if (ready <= 0)
		return NULL;
	if (!wanted[0].revents && side && side->run)
		return do_side_work(channel);
	if (channel->parsed_bytes) {
		input->count -= channel->parsed_bytes;
		channel->searched_bytes -= channel->parsed_bytes;
		memmove(input->items, input->items + channel->parsed_bytes, input->count);
		channel->parsed_bytes = 0;
	}
	if (input->count > CHANNEL_MAX_LINE_BYTES) {
		snprintf(channel->last_words, sizeof(channel->last_words),
			 "it sent a line of more than 256 MB");
		return lost(channel);
	}
	TRY(vec_reserve(input, input->count + READ_BYTES));
	ssize_t got = read(wanted[0].fd, input->items + input->count, READ_BYTES);
	if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
		return lost(channel);
	input->count += (size_t)MAX(got, 0);
	*has_read_out = true;
	return NULL;
}

static void follow(struct channel *channel, const struct mi_record *record)
{
	const char *text = json_string_value(record->data);
	if (record->kind == MI_OTHER && *text != '\n')
		snprintf(channel->last_words, sizeof(channel->last_words), "%.*s",
			 (int)strcspn(text, "\n"), text);
	else if (record->kind == MI_RESULT) {
		*channel->last_words = 0;
		channel->is_running |= strcmp(record->name, "running") == 0;
	} else if (strcmp(record->name, "stopped") == 0)
		channel->is_running = false;
}

/* With a `timeout_ms` of 0, `data` is NULL if no whole line has come. */
static struct err *receive(struct channel *channel, int timeout_ms, struct mi_record *record_out)
{
	*record_out = (struct mi_record){ 0 };
	while (!record_out->data) {
		char *bytes = (char *)channel->input.items;
		size_t from = channel->searched_bytes, count = channel->input.count;
		char *end = from < count ? memchr(bytes + from, '\n', count - from) : NULL;
		if (!end) {
			bool has_read;
			channel->searched_bytes = count;
			TRY(fill(channel, timeout_ms, &has_read));
			if (!has_read && !timeout_ms)
				return NULL;
			continue;
		}
		const char *line = bytes + channel->parsed_bytes;
		channel->parsed_bytes = channel->searched_bytes = (size_t)(end + 1 - bytes);
		TRY(mi_parse(line, (size_t)(end - line), record_out));
	}
	follow(channel, record_out);
	return NULL;
}

static struct err *transmit(struct channel *channel, const char *text)
{
	return socket_send(channel->link.to_fd, text, strlen(text)) ? NULL : lost(channel);
}

static struct err *enqueue(struct channel *channel, struct mi_record *record)
{
	TRY(vec_push(&channel->queue, *record));
	record->data = NULL;
	return NULL;
}

static struct err *refusal(const json_t *result)
{
	const char *message = mi_text(result, "msg") ?: "gdb refused";
	size_t length = strlen(message);
	length -= length && message[length - 1] == '\n';
	return err_new(ERR_NOT_FOUND, "%.*s", (int)length, message);
}

/* gdb prompts for each line of a block. */
static bool is_nesting(const struct mi_record *record)
{
	const char *text = json_string_value(record->data);
	return record->kind == MI_CONSOLE && strcmp(text + strspn(text, " "), ">") == 0;
}

/* gdb logs an error's text too, so the log is shown only after a success. */
static struct err *await(struct channel *channel, FILE *out, json_t **result_out)
{
	AUTO(vec_deinit) struct bytes log = { 0 };
	for (;;) {
		AUTO(mi_record_deinit) struct mi_record record = { 0 };
		TRY(receive(channel, -1, &record));
		const char *text = json_string_value(record.data);
		size_t length = json_string_length(record.data);
		if (record.kind == MI_RESULT && record.token == channel->token) {
			if (strcmp(record.name, "error") == 0)
				return refusal(record.data);
			if (result_out)
				*result_out = TAKE(record.data);
			TRY(vec_push(&log, 0));
			if (out)
				fputs((char *)log.items, out);
			else if (log.count > 1)
				return channel_pretend(channel, "&%s",
						       channel_quote(channel, (char *)log.items));
			return NULL;
		}
		if (record.kind == MI_LOG)
			TRY(vec_append(&log, text, length));
		else if (text && out && !is_nesting(&record))
			fwrite(text, 1, length, out);
		else if (record.kind != MI_CONSOLE)
			TRY(enqueue(channel, &record));
	}
}

static struct err *converse(struct channel *channel, const char *command, const char *body,
			    FILE *out, json_t **result_out)
{
	if (channel->is_in_side_work)
		return err_new(ERR_NOT_FOUND, "gdb is busy with a call");
	const char *text = command ? arena_printf(&channel->scratch, "%" PRIu64 "%s%s\n",
						  ++channel->token, command, body)
				   : NULL;
	struct err *err = !text || channel->lacks_memory ? err_no_memory()
			  : channel->is_lost		 ? lost(channel)
							 : transmit(channel, text);
	arena_deinit(&channel->scratch);
	channel->lacks_memory = false;
	return err ?: await(channel, out, result_out);
}

const char *channel_quote(struct channel *channel, const char *text)
{
	const char *quoted = mi_quote(&channel->scratch, text);
	channel->lacks_memory |= !quoted;
	return quoted ?: "";
}

#define FORMAT(channel, format)                                                                    \
	({                                                                                         \
		va_list arguments_;                                                                \
		va_start(arguments_, format);                                                      \
		char *text_ = arena_vprintf(&(channel)->scratch, format, arguments_);              \
		va_end(arguments_);                                                                \
		text_;                                                                             \
	})

struct err *channel_ask(struct channel *channel, json_t **result_out, const char *format, ...)
{
	return converse(channel, FORMAT(channel, format), "", NULL, result_out);
}

struct err *channel_console(struct channel *channel, FILE *out, const char *format, ...)
{
	char *line = FORMAT(channel, format);
	const char *first = line ? arena_copy(&channel->scratch, line, strcspn(line, "\n")) : NULL;
	if (!first)
		return err_no_memory();
	return converse(channel,
			arena_printf(&channel->scratch, "-interpreter-exec console %s",
				     channel_quote(channel, first)),
			line + strlen(first), out, NULL);
}

struct err *channel_capture(struct channel *channel, const char *line, struct arena *arena,
			    char **text_out)
{
	char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	if (!out)
		return err_no_memory();
	struct err *err = channel_console(channel, out, "%s", line);
	bool is_kept = fclose(out) == 0 && (*text_out = arena_copy(arena, text, length));
	free(text);
	return err ?: is_kept ? NULL : err_no_memory();
}

struct err *channel_pretend(struct channel *channel, const char *format, ...)
{
	AUTO(mi_record_deinit) struct mi_record record = { 0 };
	const char *line = FORMAT(channel, format);
	if (!line)
		return err_no_memory();
	TRY(mi_parse(line, strlen(line), &record));
	follow(channel, &record);
	return enqueue(channel, &record);
}

struct err *channel_next(struct channel *channel, struct mi_record *record_out)
{
	if (channel->taken == channel->queue.count) {
		channel->taken = channel->queue.count = 0;
		return receive(channel, 0, record_out);
	}
	*record_out = channel->queue.items[channel->taken++];
	return NULL;
}

void channel_close(struct channel *channel)
{
	/* At the end of its input, gdb kills what it started and lets go of the rest. */
	shutdown(channel->link.to_fd, SHUT_WR);
	int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + CLOSING_MS * NS_PER_MS;
	for (bool has_read; !channel->is_lost && clock_read_ns(CLOCK_MONOTONIC) < end_ns;) {
		channel->input.count = channel->parsed_bytes = channel->searched_bytes = 0;
		err_free(fill(channel, 100, &has_read));
	}
	if (channel->link.pid) {
		kill(channel->link.pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(channel->link.pid, NULL, 0));
	}
	if (channel->link.from_fd != channel->link.to_fd)
		close(channel->link.from_fd);
	close(channel->link.to_fd);
	for (size_t i = channel->taken; i < channel->queue.count; i++)
		mi_record_deinit(&channel->queue.items[i]);
	vec_deinit(&channel->queue);
	vec_deinit(&channel->input);
	arena_deinit(&channel->scratch);
}
