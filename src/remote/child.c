#include "remote/child.h"

#include <dirent.h>
#include <errno.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

/* After a hangup a recorder finishes its file, and a debugger lets go of its processes. */
enum { TERMINATE_AFTER_S = 3, KILL_AFTER_S = 15 };

struct child {
	struct link *link;
	int pid, status;
	bool has_ended;
	int fds[3]; /* our ends of its streams; with a terminal, standard error may have none */
	int ended_fd;
	bool has_terminal, is_input_over;
	struct bytes input;
	int64_t patience_ns;
};

static void close_stream(struct child *child, int stream)
{
	fd_release(&child->fds[stream]);
	child->fds[stream] = -1;
}

static void child_deinit(struct child *child)
{
	for (int stream = 0; stream < 3; stream++)
		close_stream(child, stream);
	fd_release(&child->ended_fd);
	vec_deinit(&child->input);
}

static void close_three(int (*fds)[3])
{
	for (int i = 0; i < 3; i++)
		fd_release(&(*fds)[i]);
}

static struct err *make_streams(struct child *child, const struct frame_run *run, int *theirs)
{
	child->has_terminal = run->terminals;
	if (child->has_terminal) {
		if (openpty(&child->fds[0], &theirs[0], NULL, &run->modes, &run->size) < 0)
			return err_os(errno, "cannot open a terminal");
		fcntl(child->fds[0], F_SETFD, FD_CLOEXEC);
		fcntl(theirs[0], F_SETFD, FD_CLOEXEC);
		child->fds[1] = fcntl(child->fds[0], F_DUPFD_CLOEXEC, 0);
	}
	for (int stream = 0; stream < 3; stream++) {
		int ends[2];
		if (!(run->terminals >> stream & 1)) {
			if (pipe2(ends, O_CLOEXEC) < 0)
				return err_os(errno, "cannot make a pipe");
			child->fds[stream] = ends[stream == STDIN_FILENO];
			theirs[stream] = ends[stream != STDIN_FILENO];
		} else if (stream != STDIN_FILENO) {
			theirs[stream] = fcntl(theirs[0], F_DUPFD_CLOEXEC, 0);
		}
		if (child->fds[stream] >= 0)
			fcntl(child->fds[stream], F_SETFL, O_NONBLOCK);
	}
	return NULL;
}

static struct err *start(struct child *child, struct frame request)
{
	struct frame_run run;
	if (request.size_bytes <= sizeof(run))
		return err_new(ERR_MALFORMED, "the command is cut short");
	memcpy(&run, request.bytes, sizeof(run));
	request.bytes += sizeof(run);
	request.size_bytes -= sizeof(run);
	const char *terminal = frame_word(&request);
	AUTO(mem_release) char *program = realpath("/proc/self/exe", NULL);
	if (!program)
		return err_os(errno, "cannot find this program through /proc");
	AUTO(vec_deinit) VEC(const char *) words = { 0 };
	TRY(vec_push(&words, program));
	while (words.items[words.count - 1])
		TRY(vec_push(&words, frame_word(&request)));
	AUTO(close_three) int theirs[3] = { -1, -1, -1 };
	TRY(make_streams(child, &run, theirs));

	sigset_t ended;
	sigemptyset(&ended);
	sigaddset(&ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &ended, NULL);
	/* Orphans come here, where they can be found whatever group or session they have made. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if ((child->ended_fd = signalfd(-1, &ended, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
	    (child->pid = fork()) < 0)
		return err_os(errno, "cannot start the command");
	if (child->pid)
		return NULL;

	setsid();
	for (int stream = 0; stream < 3; stream++)
		dup2(theirs[stream], stream);
	if (child->has_terminal)
		ioctl(STDIN_FILENO, TIOCSCTTY, 0);
	if (child->has_terminal && terminal && *terminal)
		setenv("TERM", terminal, true);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &ended, NULL);
	execv(program, (char **)words.items);
	_exit(126);
}

static void reap(struct child *child)
{
	struct signalfd_siginfo info;
	while (read(child->ended_fd, &info, sizeof(info)) > 0)
		continue;
	for (int pid, status; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (pid == child->pid) {
			child->has_ended = true;
			child->status = status;
		}
	}
}

/* Right after the fork, the child may not have made its group yet. */
static void send_signal(const struct child *child, int number)
{
	if (!child->has_ended && (number > 0 || killpg(child->pid, -number) < 0))
		kill(child->pid, abs(number));
}

static struct err *obey(struct child *child, const struct frame *frame)
{
	int32_t number = frame_number(frame);
	child->link->patience_ns = frame->kind == FRAME_SLEEP ? 0 : child->patience_ns;
	if (frame->kind == FRAME_INPUT) {
		child->is_input_over = !frame->size_bytes;
		if (frame->size_bytes && child->fds[0] >= 0)
			TRY(vec_append(&child->input, frame->bytes, frame->size_bytes));
	} else if (frame->kind == FRAME_SIGNAL) {
		send_signal(child, number);
	} else if (frame->kind == FRAME_SLEEP) {
		send_signal(child, -SIGSTOP);
	} else if (frame->kind == FRAME_RESIZE && frame->size_bytes == sizeof(struct winsize)) {
		ioctl(child->fds[0], TIOCSWINSZ, frame->bytes);
	} else if (frame->kind == FRAME_CLOSE && (number == 1 || number == 2)) {
		close_stream(child, number);
	}
	return NULL;
}

static struct err *feed(struct child *child)
{
	struct bytes *input = &child->input;
	ssize_t put = input->count ? write(child->fds[0], input->items, input->count) : 0;
	if (put < 0 && errno != EAGAIN) {
		input->count = 0;
		close_stream(child, STDIN_FILENO);
	}
	if (put > 0) {
		memmove(input->items, input->items + put, input->count -= put);
		TRY(link_send_number(child->link, FRAME_TAKEN, (int32_t)put));
	}
	if (!input->count && child->is_input_over)
		close_stream(child, STDIN_FILENO);
	return NULL;
}

/* Gives how much there was, and passes it on unless the link is gone. */
static struct err *drain(struct child *child, int stream, size_t *size_bytes_out)
{
	char piece[LINK_PIECE_BYTES];
	ssize_t got = child->fds[stream] < 0 ? 0 : read(child->fds[stream], piece, sizeof(piece));
	*size_bytes_out = MAX(got, 0);
	if (got == 0 || (got < 0 && errno != EAGAIN))
		close_stream(child, stream);
	if (got <= 0 || !child->link)
		return NULL;
	return link_send(child->link, stream == STDOUT_FILENO ? FRAME_OUTPUT : FRAME_ERRORS, piece,
			 got);
}

static struct err *attend(struct child *child)
{
	for (struct frame frame; !child->has_ended;) {
		while (link_next(child->link, &frame))
			TRY(obey(child, &frame));
		TRY(feed(child));
		bool has_room = !link_is_full(child->link);
		struct pollfd waits[] = { { child->input.count ? child->fds[0] : -1, POLLOUT, 0 },
					  { has_room ? child->fds[1] : -1, POLLIN, 0 },
					  { has_room ? child->fds[2] : -1, POLLIN, 0 },
					  { child->ended_fd, POLLIN, 0 } };
		TRY(link_wait(child->link, true, waits, COUNT_OF(waits)));
		for (int stream = 1; stream < 3; stream++)
			if (waits[stream].revents)
				TRY(drain(child, stream, &(size_t){ 0 }));
		if (waits[3].revents)
			reap(child);
	}
	/* No more than a pipe can hold: a process that outlives the command may write for ever. */
	for (int stream = 1; stream < 3; stream++)
		for (size_t got = 1, total = 0; got && total < LINK_WINDOW_BYTES; total += got)
			TRY(drain(child, stream, &got));
	return link_send_number(child->link, FRAME_DONE, child->status);
}

/* Returns whether there were any. */
static bool kill_children(void)
{
	DIR *processes = opendir("/proc");
	bool has_any = false;
	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		char path[64], line[256];
		int pid = (int)strtol(entry->d_name, NULL, 10);
		snprintf(path, sizeof(path), "/proc/%d/stat", pid);
		const char *rest = pid > 0 && io_first_line(path, sizeof(line), line)
					   ? strrchr(line, ')')
					   : NULL;
		if (rest && strlen(rest) > strlen(") S ") &&
		    strtol(rest + strlen(") S "), NULL, 10) == getpid())
			has_any |= kill(pid, SIGKILL) == 0;
	}
	if (processes)
		closedir(processes);
	return has_any;
}

static void abandon(struct child *child)
{
	child->link = NULL;
	send_signal(child, -SIGHUP);
	send_signal(child, -SIGCONT);
	close_stream(child, STDIN_FILENO);
	int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
	bool was_terminated = false;
	for (int64_t waited_s = 0; !child->has_ended && waited_s < KILL_AFTER_S;
	     waited_s = (clock_read_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S) {
		if (waited_s >= TERMINATE_AFTER_S && !was_terminated) {
			send_signal(child, -SIGTERM);
			was_terminated = true;
		}
		struct pollfd waits[] = { { child->ended_fd, POLLIN, 0 },
					  { child->fds[1], POLLIN, 0 },
					  { child->fds[2], POLLIN, 0 } };
		poll(waits, COUNT_OF(waits), 1000);
		for (int stream = 1; stream < 3; stream++)
			err_free(drain(child, stream, &(size_t){ 0 }));
		reap(child);
	}
	/* Each death hands the next generation to this process. */
	while (kill_children() && poll(&(struct pollfd){ child->ended_fd, POLLIN, 0 }, 1, 1000) > 0)
		reap(child);
}

struct err *child_run(struct link *link, struct frame request)
{
	AUTO(child_deinit)
	struct child child = { link, .fds = { -1, -1, -1 }, .ended_fd = -1,
			       .patience_ns = link->patience_ns };
	TRY(start(&child, request));
	struct err *err = attend(&child);
	link->patience_ns = child.patience_ns;
	if (err) {
		abandon(&child);
		link->is_ended = true;
	}
	return err;
}
