/* poll, select and epoll. The first descriptor that became ready gives the cause and the object. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "agent/waits/files.h"
#include "agent/waits/wrap.h"

enum { TOKEN_BITS = 12 };

/* epoll gives back the program's tokens. Each holds part of one's hash, and its descriptor. */
static atomic_ullong tokens[1 << TOKEN_BITS];

struct ready {
	int fd; /* negative if unknown */
	enum way way;
};

static void end_poll(struct wait *wait, int result, struct ready ready)
{
	if (result > 0 && ready.fd >= 0)
		files_name_wait(wait, ready.fd, ready.way);
	wait->flags = result == 0		     ? WAIT_TIMED_OUT
		      : result < 0 && errno == EINTR ? WAIT_SIGNALLED
						     : 0;
	(result == 0 ? wait_end : wait_end_measured)(wait);
}

/* A call that is told not to wait is left alone. */
#define WRAP_POLL(name, call, is_instant, is_empty, find, parameters, arguments)                   \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		if (is_instant)                                                                    \
			return REAL(name) arguments;                                               \
		struct wait wait = { call, .cause = (is_empty) ? WAIT_SLEEP : WAIT_POLL };         \
		wait_begin(&wait);                                                                 \
		int result = REAL(name) arguments;                                                 \
		if (wait.start_ns)                                                                 \
			end_poll(&wait, result, result > 0 ? (find) : (struct ready){ .fd = -1 }); \
		return result;                                                                     \
	}

/* libc reads it too. A timeval and a timespec are both two longs. */
static bool is_zero(const long *time)
{
	return time && !time[0] && !time[1];
}

static struct ready find_polled(const struct pollfd *fds, nfds_t count)
{
	for (nfds_t i = 0; i < count; i++)
		if (fds[i].revents)
			return (struct ready){ fds[i].fd,
					       fds[i].revents == POLLOUT ? WAY_WRITE : WAY_READ };
	return (struct ready){ .fd = -1 };
}

WRAP_POLL(poll, "poll", time_ms == 0, count == 0, find_polled(fds, count),
	  (struct pollfd * fds, nfds_t count, int time_ms), (fds, count, time_ms))
WRAP_POLL(ppoll, "ppoll", is_zero(time), count == 0, find_polled(fds, count),
	  (struct pollfd * fds, nfds_t count, const long *time, const void *mask),
	  (fds, count, time, mask))
/* NOLINTBEGIN(bugprone-reserved-identifier): what _FORTIFY_SOURCE calls */
WRAP_POLL(__poll_chk, "poll", time_ms == 0, count == 0, find_polled(fds, count),
	  (struct pollfd * fds, nfds_t count, int time_ms, size_t room),
	  (fds, count, time_ms, room))
WRAP_POLL(__ppoll_chk, "ppoll", is_zero(time), count == 0, find_polled(fds, count),
	  (struct pollfd * fds, nfds_t count, const long *time, const void *mask, size_t room),
	  (fds, count, time, mask, room))
/* NOLINTEND(bugprone-reserved-identifier) */

/* `count` may be far above the size of the sets, so the search must end at the first hit. */
static struct ready find_selected(int count, const uint64_t *readable, const uint64_t *writable,
				  const uint64_t *failed)
{
	for (int fd = 0; fd < count; fd += 64) {
		uint64_t reads =
			(readable ? readable[fd / 64] : 0) | (failed ? failed[fd / 64] : 0);
		uint64_t writes = writable ? writable[fd / 64] : 0;
		if (reads || writes)
			return (struct ready){ fd + __builtin_ctzll(reads ? reads : writes),
					       reads ? WAY_READ : WAY_WRITE };
	}
	return (struct ready){ .fd = -1 };
}

WRAP_POLL(select, "select", is_zero(time), count == 0, find_selected(count, reads, writes, errors),
	  (int count, uint64_t *reads, uint64_t *writes, void *errors, long *time),
	  (count, reads, writes, errors, time))
WRAP_POLL(pselect, "pselect", is_zero(time), count == 0,
	  find_selected(count, reads, writes, errors),
	  (int count, uint64_t *reads, uint64_t *writes, void *errors, const long *time,
	   const void *mask),
	  (count, reads, writes, errors, time, mask))

static uint64_t hash_of(int set, const struct epoll_event *event)
{
	return hash_u64(event->data.u64 + ((uint64_t)set << 48));
}

WRAP(int, epoll_ctl, int set, int operation, int fd, struct epoll_event *event)
{
	int result = REAL(epoll_ctl)(set, operation, fd, event);
	if (result == 0 && operation != EPOLL_CTL_DEL) {
		uint64_t hash = hash_of(set, event);
		atomic_store_explicit(&tokens[hash % COUNT_OF(tokens)],
				      (hash & ~(uint64_t)UINT32_MAX) | (unsigned)fd,
				      memory_order_relaxed);
	}
	return result;
}

static struct ready find_event(int set, const struct epoll_event *event)
{
	uint64_t hash = hash_of(set, event);
	uint64_t token =
		atomic_load_explicit(&tokens[hash % COUNT_OF(tokens)], memory_order_relaxed);
	return (struct ready){ token >> 32 == hash >> 32 ? (int)token : -1,
			       event->events == EPOLLOUT ? WAY_WRITE : WAY_READ };
}

WRAP_POLL(epoll_wait, "epoll_wait", time_ms == 0, false, find_event(set, events),
	  (int set, struct epoll_event *events, int room, int time_ms),
	  (set, events, room, time_ms))
WRAP_POLL(epoll_pwait, "epoll_pwait", time_ms == 0, false, find_event(set, events),
	  (int set, struct epoll_event *events, int room, int time_ms, const void *mask),
	  (set, events, room, time_ms, mask))
WRAP_POLL(epoll_pwait2, "epoll_pwait2", is_zero(time), false, find_event(set, events),
	  (int set, struct epoll_event *events, int room, const long *time, const void *mask),
	  (set, events, room, time, mask))
