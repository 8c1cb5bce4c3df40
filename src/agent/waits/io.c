/* Calls that read, write and close descriptors. */
#include <dirent.h>
#include <stdio.h>
#include <sys/socket.h>

#include "agent/waits/files.h"
#include "agent/waits/wrap.h"

/* `counted` is what went through, given `result`. */
#define WRAP_COUNTED(name, call, way, size, counted, parameters, arguments)                        \
	WRAP(ssize_t, name, int fd, UNPACK parameters)                                             \
	{                                                                                          \
		struct transfer transfer;                                                          \
		files_begin(&transfer, call, fd, way, size);                                       \
		ssize_t result = REAL(name)(fd, UNPACK arguments);                                 \
		files_end(&transfer, call, way, counted);                                          \
		return result;                                                                     \
	}
#define WRAP_TRANSFER(name, call, way, size, parameters, arguments)                                \
	WRAP_COUNTED(name, call, way, size, result, parameters, arguments)

#define WRAP_PLAIN(name, way)                                                                      \
	WRAP_TRANSFER(name, #name, way, size, (void *data, size_t size), (data, size))
WRAP_PLAIN(read, WAY_READ)
WRAP_PLAIN(write, WAY_WRITE)

#define WRAP_AT(name, way)                                                                         \
	WRAP_TRANSFER(name, #name, way, size, (void *data, size_t size, off_t at), (data, size, at))
WRAP_AT(pread, WAY_READ)
WRAP_AT(pread64, WAY_READ)
WRAP_AT(pwrite, WAY_WRITE)
WRAP_AT(pwrite64, WAY_WRITE)

/* The parts are not read here: a bad pointer must give EFAULT. */
#define WRAP_PARTS(verb, way)                                                                      \
	WRAP_TRANSFER(verb##v, #verb "v", way, 0, (void *parts, int count), (parts, count))        \
	WRAP_TRANSFER(p##verb##v, "p" #verb "v", way, 0, (void *parts, int count, off_t at),       \
		      (parts, count, at))                                                          \
	WRAP_TRANSFER(p##verb##v64, "p" #verb "v", way, 0, (void *parts, int count, off_t at),     \
		      (parts, count, at))                                                          \
	WRAP_TRANSFER(p##verb##v2, "p" #verb "v2", way, 0,                                         \
		      (void *parts, int count, off_t at, int flags), (parts, count, at, flags))    \
	WRAP_TRANSFER(p##verb##v64v2, "p" #verb "v2", way, 0,                                      \
		      (void *parts, int count, off_t at, int flags), (parts, count, at, flags))
WRAP_PARTS(read, WAY_READ)
WRAP_PARTS(write, WAY_WRITE)

#define WRAP_RECEIVE(name, call, size, parameters, arguments)                                      \
	WRAP_COUNTED(name, call, WAY_READ, size, flags &MSG_PEEK ? MIN(result, 0) : result,        \
		     parameters, arguments)
WRAP_RECEIVE(recv, "recv", size, (void *data, size_t size, int flags), (data, size, flags))
WRAP_RECEIVE(recvfrom, "recvfrom", size,
	     (void *data, size_t size, int flags, void *from, void *from_size),
	     (data, size, flags, from, from_size))
WRAP_RECEIVE(recvmsg, "recvmsg", 0, (void *message, int flags), (message, flags))
WRAP_TRANSFER(send, "send", WAY_WRITE, size, (void *data, size_t size, int flags),
	      (data, size, flags))
WRAP_TRANSFER(sendto, "sendto", WAY_WRITE, size,
	      (void *data, size_t size, int flags, void *to, socklen_t to_size),
	      (data, size, flags, to, to_size))
WRAP_TRANSFER(sendmsg, "sendmsg", WAY_WRITE, 0, (void *message, int flags), (message, flags))

static ssize_t sum_messages(const struct mmsghdr *messages, int count)
{
	ssize_t bytes = MIN(count, 0);
	for (int i = 0; i < count; i++)
		bytes += messages[i].msg_len;
	return bytes;
}

WRAP_COUNTED(recvmmsg, "recvmmsg", WAY_READ, 0, sum_messages(messages, (int)result),
	     (struct mmsghdr * messages, unsigned count, int flags, void *time),
	     (messages, count, flags, time))
WRAP_COUNTED(sendmmsg, "sendmmsg", WAY_WRITE, 0, sum_messages(messages, (int)result),
	     (struct mmsghdr * messages, unsigned count, int flags), (messages, count, flags))

/* NOLINTBEGIN(bugprone-reserved-identifier): what _FORTIFY_SOURCE calls */
WRAP_TRANSFER(__read_chk, "read", WAY_READ, size, (void *data, size_t size, size_t room),
	      (data, size, room))
WRAP_TRANSFER(__pread_chk, "pread", WAY_READ, size,
	      (void *data, size_t size, off_t at, size_t room), (data, size, at, room))
WRAP_TRANSFER(__pread64_chk, "pread", WAY_READ, size,
	      (void *data, size_t size, off_t at, size_t room), (data, size, at, room))
WRAP_RECEIVE(__recv_chk, "recv", size, (void *data, size_t size, size_t room, int flags),
	     (data, size, room, flags))
WRAP_RECEIVE(__recvfrom_chk, "recvfrom", size,
	     (void *data, size_t size, size_t room, int flags, void *from, void *from_size),
	     (data, size, room, flags, from, from_size))
/* NOLINTEND(bugprone-reserved-identifier) */

/* The bytes count at both ends, and the time at the one that is written. */
#define WRAP_COPY(name, parameters, arguments)                                                     \
	WRAP(ssize_t, name, UNPACK parameters)                                                     \
	{                                                                                          \
		struct transfer transfer;                                                          \
		files_begin(&transfer, #name, to, WAY_WRITE, size);                                \
		ssize_t result = REAL(name) arguments;                                             \
		files_end(&transfer, #name, WAY_WRITE, result);                                    \
		files_begin(&transfer, #name, from, WAY_READ, 0);                                  \
		files_end(&transfer, #name, WAY_READ, result);                                     \
		return result;                                                                     \
	}
WRAP_COPY(sendfile, (int to, int from, void *at, size_t size), (to, from, at, size))
WRAP_COPY(sendfile64, (int to, int from, void *at, size_t size), (to, from, at, size))
WRAP_COPY(copy_file_range,
	  (int from, void *from_at, int to, void *to_at, size_t size, unsigned flags),
	  (from, from_at, to, to_at, size, flags))
WRAP_COPY(splice, (int from, void *from_at, int to, void *to_at, size_t size, unsigned flags),
	  (from, from_at, to, to_at, size, flags))

/* Calls on a descriptor that move no bytes. `after` may change `wait`. */
#define WRAP_BLOCKING(name, way, after, parameters, arguments)                                     \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		struct wait wait = { .call = #name };                                              \
		if (files_name_wait(&wait, fd, way))                                               \
			wait_begin(&wait);                                                         \
		int result = REAL(name) arguments;                                                 \
		(after);                                                                           \
		wait_end_measured(&wait);                                                          \
		return result;                                                                     \
	}
WRAP_BLOCKING(fsync, WAY_WRITE, (void)0, (int fd), (fd))
WRAP_BLOCKING(fdatasync, WAY_WRITE, (void)0, (int fd), (fd))
WRAP_BLOCKING(flock, WAY_WRITE, wait.cause = WAIT_LOCK, (int fd, int operation), (fd, operation))
WRAP_BLOCKING(accept, WAY_READ, (void)0, (int fd, void *from, void *size), (fd, from, size))
WRAP_BLOCKING(accept4, WAY_READ, (void)0, (int fd, void *from, void *size, int flags),
	      (fd, from, size, flags))

WRAP(int, connect, int fd, const void *to, socklen_t size)
{
	struct wait wait = { .call = "connect" };
	if (files_name_wait(&wait, fd, WAY_WRITE))
		wait_begin(&wait);
	int result = REAL(connect)(fd, to, size);
	files_forget(fd); /* it has another name now */
	if (wait.start_ns && (result == 0 || errno == EINPROGRESS))
		files_connected(to, size, wait.start_ns);
	if (result == 0)
		files_name_wait(&wait, fd, WAY_WRITE);
	wait_end_measured(&wait);
	return result;
}

/* Another thread may describe the old file between the two, or the new one before the second. */
#define WRAP_CLOSING(type, name, closed, parameters, arguments)                                    \
	WRAP(type, name, UNPACK parameters)                                                        \
	{                                                                                          \
		int closed_fd = (closed);                                                          \
		files_closing(closed_fd);                                                          \
		type result = REAL(name) arguments;                                                \
		files_forget(closed_fd);                                                           \
		return result;                                                                     \
	}
WRAP_CLOSING(int, close, fd, (int fd), (fd))
WRAP_CLOSING(int, dup2, to, (int from, int to), (from, to))
WRAP_CLOSING(int, dup3, to, (int from, int to, int flags), (from, to, flags))
WRAP_CLOSING(int, closedir, folder ? dirfd(folder) : -1, (DIR * folder), (folder))
WRAP_CLOSING(FILE *, freopen, stream->_fileno, (const char *path, const char *mode, FILE *stream),
	     (path, mode, stream))
WRAP_CLOSING(FILE *, freopen64, stream->_fileno, (const char *path, const char *mode, FILE *stream),
	     (path, mode, stream))

WRAP(int, close_range, unsigned first, unsigned last, int flags)
{
	files_forget_range(first, last);
	return REAL(close_range)(first, last, flags);
}

WRAP(void, closefrom, int first)
{
	files_forget_range(MAX(first, 0), UINT32_MAX);
	REAL(closefrom)(first);
}
