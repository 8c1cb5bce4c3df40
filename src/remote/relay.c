/* The near end of a running command: this process's streams, terminal and signals stand for its. */
#include <errno.h>
#include <limits.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "remote/near.h"

struct relay {
	struct remote *remote;
	struct frame_run run;
	struct frame output; /* what is not written yet */
	size_t unread_bytes; /* of input, sent and not yet taken */
	bool is_input_over, is_closed[3];
	int suspend_fd;
	sigset_t mask;
};

static bool is_in_background(void)
{
	pid_t group = tcgetpgrp(STDIN_FILENO);
	return group > 0 && group != getpgrp();
}

static void relay_deinit(struct relay *relay)
{
	if (relay->run.terminals)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &relay->run.modes);
	fd_release(&relay->suspend_fd);
	sigprocmask(SIG_SETMASK, &relay->mask, NULL);
}

/* The terminal there edits lines and makes signals, so this one passes each key on. */
static void take_terminal(struct frame_run *run)
{
	if (!isatty(STDOUT_FILENO) || is_in_background() ||
	    tcgetattr(STDIN_FILENO, &run->modes) < 0)
		return;
	run->terminals =
		1 << STDIN_FILENO | 1 << STDOUT_FILENO | isatty(STDERR_FILENO) << STDERR_FILENO;
	ioctl(STDIN_FILENO, TIOCGWINSZ, &run->size);
	struct termios raw = run->modes;
	cfmakeraw(&raw);
	tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

static struct err *start(struct relay *relay, const char *const *arguments)
{
	AUTO(vec_deinit) struct bytes frame = { 0 };
	const char *terminal = getenv("TERM");
	TRY(vec_append(&frame, &relay->run, sizeof(relay->run)));
	TRY(frame_add_word(&frame, terminal ? terminal : ""));
	for (; *arguments; arguments++)
		TRY(frame_add_word(&frame, *arguments));
	return link_send(&relay->remote->link, FRAME_RUN, frame.items, frame.count);
}

static struct err *pass_input(struct relay *relay)
{
	char piece[LINK_PIECE_BYTES];
	ssize_t got = is_in_background() ? -1 : read(STDIN_FILENO, piece, sizeof(piece));
	if (got < 0 && (is_in_background() || errno == EAGAIN || errno == EINTR))
		return NULL;
	relay->is_input_over = got <= 0;
	relay->unread_bytes += MAX(got, 0);
	return link_send(&relay->remote->link, FRAME_INPUT, piece, MAX(got, 0));
}

static int output_fd(const struct relay *relay)
{
	return relay->output.kind == FRAME_ERRORS ? STDERR_FILENO : STDOUT_FILENO;
}

/* The streams are shared and stay blocking. A slow reader must not hold up signals and beats. */
static struct err *pass_output(struct relay *relay)
{
	struct frame *output = &relay->output;
	struct pollfd ready = { output_fd(relay), POLLOUT, 0 };
	while (output->size_bytes && !relay->is_closed[ready.fd]) {
		if (poll(&ready, 1, 0) <= 0)
			return NULL;
		ssize_t put = write(ready.fd, output->bytes, MIN(output->size_bytes, PIPE_BUF));
		if (put < 0 && errno != EAGAIN && errno != EINTR) {
			relay->is_closed[ready.fd] = true;
			TRY(link_send_number(&relay->remote->link, FRAME_CLOSE, ready.fd));
		}
		output->bytes += MAX(put, 0);
		output->size_bytes -= MAX(put, 0);
	}
	output->size_bytes = 0;
	return NULL;
}

static struct err *pass_signal(struct relay *relay)
{
	struct link *link = &relay->remote->link;
	struct signalfd_siginfo info;
	if (read(relay->remote->signal_fd, &info, sizeof(info)) != sizeof(info))
		return NULL;
	int number = (int)info.ssi_signo;
	if (number == SIGWINCH && relay->run.terminals) {
		ioctl(STDIN_FILENO, TIOCGWINSZ, &relay->run.size);
		return link_send(link, FRAME_RESIZE, &relay->run.size, sizeof(relay->run.size));
	}
	/* What the terminal sends is meant for the whole job. */
	return link_send_number(link, FRAME_SIGNAL, info.ssi_code == SI_KERNEL ? -number : number);
}

/* Ctrl-Z. ssh has stopped with this process's group, and is woken to carry the word. */
static struct err *suspend(struct relay *relay)
{
	struct link *link = &relay->remote->link;
	struct signalfd_siginfo info;
	if (read(relay->suspend_fd, &info, sizeof(info)) != sizeof(info))
		return NULL;
	kill(relay->remote->ssh_pid, SIGCONT);
	TRY(link_send(link, FRAME_SLEEP, NULL, 0));
	while (link->out.count > link->out_start)
		TRY(link_wait(link, false, NULL, 0));
	raise(SIGSTOP);
	link->heard_ns = clock_read_ns(CLOCK_MONOTONIC);
	return link_send_number(link, FRAME_SIGNAL, -SIGCONT);
}

static struct err *await_any(struct relay *relay)
{
	struct remote *remote = relay->remote;
	bool is_writing = relay->output.size_bytes;
	bool reads = !relay->is_input_over && relay->unread_bytes < LINK_WINDOW_BYTES &&
		     !is_in_background();
	struct pollfd waits[] = { { reads ? STDIN_FILENO : -1, POLLIN, 0 },
				  { remote->signal_fd, POLLIN, 0 },
				  { relay->suspend_fd, POLLIN, 0 },
				  { is_writing ? output_fd(relay) : -1, POLLOUT, 0 } };
	TRY(near_lost(remote, link_wait(&remote->link, !is_writing, waits, COUNT_OF(waits))));
	if (waits[0].revents)
		TRY(pass_input(relay));
	if (waits[1].revents)
		TRY(pass_signal(relay));
	return waits[2].revents ? suspend(relay) : NULL;
}

struct err *remote_run(struct remote *remote, const char *const *arguments, int *status_out)
{
	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGTSTP);
	AUTO(relay_deinit)
	struct relay relay = { remote,
			       .suspend_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK) };
	sigprocmask(SIG_BLOCK, &stops, &relay.mask);
	take_terminal(&relay.run);
	TRY(start(&relay, arguments));
	for (;;) {
		TRY(pass_output(&relay));
		struct frame frame;
		if (relay.output.size_bytes || !link_next(&remote->link, &frame)) {
			TRY(await_any(&relay));
		} else if (frame.kind == FRAME_OUTPUT || frame.kind == FRAME_ERRORS) {
			relay.output = frame;
		} else if (frame.kind == FRAME_TAKEN) {
			relay.unread_bytes -= MIN((size_t)frame_number(&frame), relay.unread_bytes);
		} else {
			TRY(near_refusal(remote, &frame));
			*status_out = frame_number(&frame);
			return NULL;
		}
	}
}
