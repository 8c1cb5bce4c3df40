#include "debug/dap/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"

/* A flush ends after more than a pipe holds, even if some rank goes on writing. */
enum { PIECE_BYTES = 16384, MAX_PIECES = 64 };

static size_t unfinished_bytes(const char *text, size_t size_bytes)
{
	for (size_t back = 1; back <= MIN(size_bytes, 3); back++) {
		uint8_t byte = text[size_bytes - back];
		if ((byte & 0xc0) != 0x80)
			return back < (byte >= 0xf0   ? 4u
				       : byte >= 0xe0 ? 3u
				       : byte >= 0xc0 ? 2u
						      : 0u)
				       ? back
				       : 0;
	}
	return 0;
}

static bool send_piece(struct dap_streams *streams, struct dap_stream *stream)
{
	char bytes[PIECE_BYTES], text[4 * PIECE_BYTES + 1], *end = text;
	memcpy(bytes, stream->held, stream->held_bytes);
	ssize_t got =
		read(stream->fd, bytes + stream->held_bytes, sizeof(bytes) - stream->held_bytes);
	if (got <= 0)
		return false;
	size_t size_bytes = stream->held_bytes + got;
	stream->held_bytes = unfinished_bytes(bytes, size_bytes);
	size_bytes -= stream->held_bytes;
	memcpy(stream->held, bytes + size_bytes, stream->held_bytes);
	for (size_t i = 0; i < size_bytes; i++)
		end = bytes[i] ? mempcpy(end, bytes + i, 1) : stpcpy(end, "\\x00");
	*end = 0;
	if (size_bytes)
		dap_write_output(streams->writer, stream == &streams->out ? "stdout" : "stderr",
				 text);
	return true;
}

static bool send_pieces(struct dap_streams *streams)
{
	pthread_mutex_lock(&streams->lock);
	bool has_sent = send_piece(streams, &streams->out);
	has_sent |= send_piece(streams, &streams->errors);
	pthread_mutex_unlock(&streams->lock);
	return has_sent;
}

void dap_streams_flush(struct dap_streams *streams)
{
	for (int i = 0; i < MAX_PIECES && send_pieces(streams); i++)
		continue;
}

static void *pump(void *context)
{
	struct dap_streams *streams = context;
	struct pollfd waits[] = { { streams->stop_fd, POLLIN, 0 },
				  { streams->out.fd, POLLIN, 0 },
				  { streams->errors.fd, POLLIN, 0 } };
	while (poll(waits, COUNT_OF(waits), -1) < 0 || !waits[0].revents)
		send_pieces(streams);
	return NULL;
}

/* On a pipe the C library would keep printf's lines back. */
static struct err *open_terminal(struct dap_stream *stream)
{
	char path[64];
	struct termios modes;
	if ((stream->fd = io_open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK)) < 0 ||
	    unlockpt(stream->fd) < 0 || ptsname_r(stream->fd, path, sizeof(path)) != 0 ||
	    (stream->program_fd = io_open(path, O_RDWR | O_NOCTTY)) < 0 ||
	    tcgetattr(stream->program_fd, &modes) < 0)
		return err_os(errno, "cannot open a terminal for the program's output");
	cfmakeraw(&modes);
	tcsetattr(stream->program_fd, TCSANOW, &modes);
	return NULL;
}

struct err *dap_streams_open(struct dap_streams *streams, struct dap_writer *writer)
{
	*streams = (struct dap_streams){ writer,
					 { .program_fd = -1, .fd = -1 },
					 { .program_fd = -1, .fd = -1 },
					 .stop_fd = -1,
					 .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(open_terminal(&streams->out));
	int ends[2];
	if ((streams->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return err_os(errno, "cannot make a pipe for the program's output");
	streams->errors = (struct dap_stream){ .program_fd = ends[1], .fd = ends[0] };
	fcntl(ends[0], F_SETFL, O_NONBLOCK);

	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	int number = pthread_create(&streams->thread, NULL, pump, streams);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	streams->has_thread = !number;
	return number ? err_os(number, "cannot start a thread") : NULL;
}

void dap_streams_close(struct dap_streams *streams)
{
	if (streams->has_thread) {
		eventfd_write(streams->stop_fd, 1);
		pthread_join(streams->thread, NULL);
	}
	fd_release(&streams->stop_fd);
	fd_release(&streams->out.fd);
	fd_release(&streams->out.program_fd);
	fd_release(&streams->errors.fd);
	fd_release(&streams->errors.program_fd);
}
