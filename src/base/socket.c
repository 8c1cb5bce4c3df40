#include "base/socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

bool socket_send(int fd, const void *bytes, size_t size_bytes)
{
	for (const char *at = bytes; size_bytes;) {
		ssize_t sent = TEMP_FAILURE_RETRY(send(fd, at, size_bytes, MSG_NOSIGNAL));
		if (sent < 0)
			return false;
		at += sent;
		size_bytes -= sent;
	}
	return true;
}

bool socket_receive(int fd, void *bytes_out, size_t size_bytes)
{
	for (char *at = bytes_out; size_bytes;) {
		ssize_t got = TEMP_FAILURE_RETRY(recv(fd, at, size_bytes, 0));
		if (got <= 0) {
			errno = got ? errno : ECONNRESET;
			return false;
		}
		at += got;
		size_bytes -= got;
	}
	return true;
}
