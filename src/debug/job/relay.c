#include "debug/job/relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

enum { CLOSING_S = 10, QUIET_MS = 100 };

struct relay {
	struct pollfd sources[2];
	int destinations[2];
	pthread_t thread;
	atomic_bool is_muted, is_closing;
};

/* A child that the job left behind may hold the pipes open. */
static void *pass_on(void *context)
{
	struct relay *relay = context;
	char bytes[16384];
	while (relay->sources[0].fd >= 0 || relay->sources[1].fd >= 0) {
		if (poll(relay->sources, 2, QUIET_MS) <= 0 && relay->is_closing)
			break;
		for (int i = 0; i < 2; i++) {
			struct pollfd *source = &relay->sources[i];
			ssize_t got = source->revents ? read(source->fd, bytes, sizeof(bytes)) : -1;
			if (got == 0) {
				fd_release(&source->fd);
				source->fd = -1;
			} else if (got > 0 && !relay->is_muted) {
				err_free(io_write(relay->destinations[i], bytes, got));
			}
		}
	}
	return NULL;
}

struct err *relay_open(const int destinations[2], struct relay **relay_out, int fds_out[2])
{
	AUTO(mem_release) struct relay *relay = mem_alloc(1, sizeof(*relay));
	if (!relay)
		return err_no_memory();
	int ends[4] = { -1, -1, -1, -1 };
	int failure = pipe2(ends, O_CLOEXEC) || pipe2(ends + 2, O_CLOEXEC) ? errno : 0;
	for (size_t i = 0; i < 2; i++) {
		relay->sources[i] = (struct pollfd){ ends[2 * i], POLLIN, 0 };
		relay->destinations[i] = destinations[i];
	}
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	failure = failure ?: pthread_create(&relay->thread, NULL, pass_on, relay);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	for (size_t i = 0; failure && i < COUNT_OF(ends); i++)
		fd_release(&ends[i]);
	if (failure)
		return err_os(failure, "cannot pass on the job's output");
	fds_out[0] = ends[1];
	fds_out[1] = ends[3];
	*relay_out = TAKE(relay);
	return NULL;
}

void relay_mute(struct relay *relay)
{
	if (relay)
		relay->is_muted = true;
}

void relay_close(struct relay *relay)
{
	if (!relay)
		return;
	relay->is_closing = true;
	struct timespec end = { .tv_sec = time(NULL) + CLOSING_S };
	if (pthread_timedjoin_np(relay->thread, NULL, &end) != 0) {
		pthread_cancel(relay->thread);
		pthread_join(relay->thread, NULL);
	}
	fd_release(&relay->sources[0].fd);
	fd_release(&relay->sources[1].fd);
	mem_free(relay);
}
