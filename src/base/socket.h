/* Whole transfers on a blocking stream socket. They retry when interrupted, and set errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Raises no SIGPIPE. */
bool socket_send(int fd, const void *bytes, size_t size_bytes);

/* Fails with ECONNRESET if the other side closes first. */
bool socket_receive(int fd, void *bytes_out, size_t size_bytes);
