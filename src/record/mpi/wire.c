#include "record/mpi/wire.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_BODY_BYTES = 16 << 20 };

struct frame {
	uint32_t type, size_bytes;
};

struct err *wire_send(int fd, enum wire_type type, const void *head, size_t head_bytes,
		      char *const *texts)
{
	AUTO(vec_deinit) struct bytes message = { 0 };
	TRY(vec_resize(&message, sizeof(struct frame)));
	if (head_bytes)
		TRY(vec_append(&message, head, head_bytes));
	for (; texts && *texts; texts++)
		TRY(vec_append(&message, *texts, strlen(*texts) + 1));
	*(struct frame *)message.items =
		(struct frame){ type, message.count - sizeof(struct frame) };
	for (size_t done = 0; done < message.count;) {
		ssize_t sent = TEMP_FAILURE_RETRY(
			send(fd, message.items + done, message.count - done, MSG_NOSIGNAL));
		if (sent < 0)
			return err_os(errno, "cannot reach the node's recorder");
		done += sent;
	}
	return NULL;
}

static bool receive_all(int fd, uint8_t *bytes, size_t size_bytes)
{
	for (ssize_t got; size_bytes; bytes += got, size_bytes -= got)
		if ((got = TEMP_FAILURE_RETRY(recv(fd, bytes, size_bytes, 0))) <= 0)
			return false;
	return true;
}

enum wire_type wire_receive(int fd, struct bytes *body)
{
	struct frame frame;
	if (!receive_all(fd, (uint8_t *)&frame, sizeof(frame)) || frame.size_bytes > MAX_BODY_BYTES)
		return 0;
	AUTO(err_release) struct err *err = vec_resize(body, frame.size_bytes);
	return !err && receive_all(fd, body->items, body->count) ? frame.type : 0;
}

struct err *wire_read_texts(struct cursor *body, struct wire_texts *texts)
{
	while (cursor_left(body))
		TRY(vec_push(texts, (char *)cursor_text(body)));
	return vec_push(texts, NULL);
}

int wire_peer(int fd)
{
	struct ucred peer = { 0 };
	socklen_t size_bytes = sizeof(peer);
	bool is_known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) == 0;
	return is_known && peer.uid == geteuid() ? peer.pid : 0;
}
