#include "record/mpi/wire.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/socket.h"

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
	if (!socket_send(fd, message.items, message.count))
		return err_os(errno, "cannot reach the node's recorder");
	return NULL;
}

enum wire_type wire_receive(int fd, struct bytes *body)
{
	struct frame frame;
	if (!socket_receive(fd, &frame, sizeof(frame)) || frame.size_bytes > MAX_BODY_BYTES)
		return 0;
	AUTO(err_release) struct err *err = vec_resize(body, frame.size_bytes);
	return !err && socket_receive(fd, body->items, body->count) ? frame.type : 0;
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
