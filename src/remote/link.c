#include "remote/link.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"

enum { HEADER_BYTES = 5, BEATS_IN_PATIENCE = 6, MAX_OTHERS = 6 };

static int64_t now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

void link_init(struct link *link, int in_fd, int out_fd)
{
	*link = (struct link){ in_fd, out_fd, .heard_ns = now_ns() };
	fcntl(in_fd, F_SETFL, fcntl(in_fd, F_GETFL) | O_NONBLOCK);
	fcntl(out_fd, F_SETFL, fcntl(out_fd, F_GETFL) | O_NONBLOCK);
}

void link_deinit(struct link *link)
{
	vec_deinit(&link->in);
	vec_deinit(&link->out);
}

/* Only once half is spent, so that a long queue is not moved for each write. */
static void drop_spent(struct bytes *queue, size_t *start)
{
	if (!*start || *start < queue->count / 2)
		return;
	memmove(queue->items, queue->items + *start, queue->count - *start);
	queue->count -= *start;
	*start = 0;
}

struct err *link_send_raw(struct link *link, const void *bytes, size_t size_bytes)
{
	drop_spent(&link->out, &link->out_start);
	link->sent_ns = now_ns();
	return size_bytes ? vec_append(&link->out, bytes, size_bytes) : NULL;
}

struct err *link_send(struct link *link, enum frame_kind kind, const void *bytes, size_t size_bytes)
{
	if (size_bytes > LINK_MAX_BYTES)
		return err_new(ERR_UNSUPPORTED, "a command or a list of files is longer than %d MB",
			       LINK_MAX_BYTES >> 20);
	uint8_t header[HEADER_BYTES] = { kind };
	memcpy(header + 1, &(uint32_t){ size_bytes }, sizeof(uint32_t));
	TRY(link_send_raw(link, header, sizeof(header)));
	return link_send_raw(link, bytes, size_bytes);
}

struct err *link_send_number(struct link *link, enum frame_kind kind, int32_t number)
{
	return link_send(link, kind, &number, sizeof(number));
}

bool link_is_full(const struct link *link)
{
	return link->out.count - link->out_start > (size_t)4 * LINK_PIECE_BYTES;
}

static struct err *receive(struct link *link)
{
	drop_spent(&link->in, &link->in_start);
	if (link->in.count - link->in_start > LINK_MAX_BYTES + HEADER_BYTES)
		return err_new(ERR_MALFORMED, "the other end does not speak as Warpline does");
	TRY(vec_reserve(&link->in, link->in.count + (size_t)4 * LINK_PIECE_BYTES));
	ssize_t got = read(link->in_fd, link->in.items + link->in.count,
			   link->in.capacity - link->in.count);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return NULL;
	link->is_ended = got <= 0;
	link->in.count += MAX(got, 0);
	link->heard_ns = now_ns();
	return NULL;
}

static void transmit(struct link *link)
{
	size_t waiting = link->out.count - link->out_start;
	ssize_t put = write(link->out_fd, link->out.items + link->out_start, waiting);
	/* If the other end is gone, what it said last is still to be read. */
	if (put < 0 && errno != EAGAIN && errno != EINTR)
		link->out_start += waiting;
	link->out_start += MAX(put, 0);
	if (put > 0 && !link->beats)
		link->heard_ns = now_ns();
}

struct err *link_wait(struct link *link, bool listens, struct pollfd *others, size_t count)
{
	assert(count <= MAX_OTHERS);
	if (link->is_ended && listens)
		return err_new(ERR_OS, "the connection has ended");
	int64_t beat_ns = link->patience_ns / BEATS_IN_PATIENCE;
	if (link->beats && beat_ns && now_ns() - link->sent_ns >= beat_ns)
		TRY(link_send(link, FRAME_BEAT, NULL, 0));

	bool has_output = link->out.count > link->out_start;
	struct pollfd all[MAX_OTHERS + 2] = { { listens ? link->in_fd : -1, POLLIN, 0 },
					      { has_output ? link->out_fd : -1, POLLOUT, 0 } };
	for (size_t i = 0; i < count; i++)
		all[i + 2] = (struct pollfd){ others[i].fd, others[i].events, 0 };
	if (poll(all, count + 2, beat_ns ? (int)(beat_ns / NS_PER_MS) : -1) < 0 && errno != EINTR)
		return err_os(errno, "cannot wait for the connection");
	for (size_t i = 0; i < count; i++)
		others[i].revents = all[i + 2].revents;

	if (all[1].revents)
		transmit(link);
	if (all[0].revents)
		TRY(receive(link));
	if (!listens)
		link->heard_ns = now_ns();
	if (link->patience_ns && now_ns() - link->heard_ns > link->patience_ns)
		return err_new(ERR_OS, "the connection has been silent for %" PRId64 " s",
			       link->patience_ns / NS_PER_S);
	return NULL;
}

bool link_next(struct link *link, struct frame *frame_out)
{
	while (link->in.count - link->in_start >= HEADER_BYTES) {
		const uint8_t *header = link->in.items + link->in_start;
		uint32_t size_bytes = 0;
		memcpy(&size_bytes, header + 1, sizeof(size_bytes));
		if (link->in.count - link->in_start - HEADER_BYTES < size_bytes)
			return false;
		link->in_start += HEADER_BYTES + (size_t)size_bytes;
		if (*header != FRAME_BEAT) {
			*frame_out = (struct frame){ *header, (const char *)header + HEADER_BYTES,
						     size_bytes };
			return true;
		}
	}
	return false;
}

const char *link_next_line(struct link *link)
{
	if (link->in.count == link->in_start)
		return NULL;
	char *line = (char *)link->in.items + link->in_start;
	char *end = memchr(line, '\n', link->in.count - link->in_start);
	if (!end)
		return NULL;
	*end = 0;
	link->in_start += end + 1 - line;
	return line;
}

const char *frame_word(struct frame *frame)
{
	const char *word = frame->bytes;
	const char *end = frame->size_bytes ? memchr(word, 0, frame->size_bytes) : NULL;
	if (!end)
		return NULL;
	frame->bytes = end + 1;
	frame->size_bytes -= end + 1 - word;
	return word;
}

int32_t frame_number(const struct frame *frame)
{
	int32_t number = 0;
	memcpy(&number, frame->bytes, MIN(sizeof(number), frame->size_bytes));
	return number;
}

struct err *frame_add_word(struct bytes *frame, const char *word)
{
	return vec_append(frame, word, strlen(word) + 1);
}
