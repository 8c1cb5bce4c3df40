/* The near end: ssh, and requests that have an answer. */
#include <errno.h>
#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "remote/near.h"

enum { FAREWELL_MS = 2000 };

static const int passed_signals[] = { SIGHUP,  SIGINT,	SIGQUIT, SIGTERM,
				      SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH };

struct err *near_lost(struct remote *remote, struct err *cause)
{
	remote->is_broken |= cause != NULL;
	return err_wrap(cause, "lost %s", remote->host);
}

struct err *near_wait(struct remote *remote)
{
	struct pollfd signals = { remote->signal_fd, POLLIN, 0 };
	TRY(near_lost(remote, link_wait(&remote->link, true, &signals, 1)));
	struct signalfd_siginfo info;
	while (signals.revents && read(remote->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGWINCH)
			continue;
		remote->signal = (int)info.ssi_signo;
		remote->is_broken = true;
		return err_new(ERR_OS, "interrupted");
	}
	return NULL;
}

struct err *near_refusal(const struct remote *remote, const struct frame *frame)
{
	if (frame->kind != FRAME_FAILED && frame->kind != FRAME_ABSENT)
		return NULL;
	return err_new(frame->kind == FRAME_ABSENT ? ERR_NOT_FOUND : ERR_OS, "on %s: %.*s",
		       remote->host, (int)frame->size_bytes, frame->bytes);
}

static struct err *await_frame(struct remote *remote, struct frame *frame_out)
{
	while (!link_next(&remote->link, frame_out))
		TRY(near_wait(remote));
	return near_refusal(remote, frame_out);
}

static struct err *ask(struct remote *remote, enum frame_kind kind, const char *word,
		       struct frame *answer_out)
{
	TRY(link_send(&remote->link, kind, word, strlen(word) + 1));
	return await_frame(remote, answer_out);
}

static struct err *keep_word(struct remote *remote, struct frame *frame, const char **word_out)
{
	const char *word = frame_word(frame);
	if (!word)
		return err_new(ERR_MALFORMED, "the answer of %s is cut short", remote->host);
	*word_out = arena_strdup(&remote->arena, word);
	return *word_out ? NULL : err_no_memory();
}

/* As scp has it: the folder follows the first colon that is not in an address's brackets. */
static struct err *split_place(struct remote *remote, const char *place, const char **folder_out)
{
	char *host = arena_strdup(&remote->arena, place), *end = host;
	if (!host)
		return err_no_memory();
	bool is_in_brackets = false;
	for (; *place && (*place != ':' || is_in_brackets); place++) {
		if (*place == '[' || *place == ']')
			is_in_brackets = *place == '[';
		else
			*end++ = *place;
	}
	*end = 0;
	if (!*host || *host == '-' || end[-1] == '@' || is_in_brackets || strpbrk(host, " \t\n"))
		return err_new(ERR_USAGE, "--host takes [USER@]HOST[:FOLDER]");
	remote->host = host;
	*folder_out = *place ? place + 1 : NULL;
	return NULL;
}

static struct err *catch_signals(struct remote *remote)
{
	sigset_t passed;
	sigemptyset(&passed);
	for (size_t i = 0; i < COUNT_OF(passed_signals); i++) {
		/* Blocked, a signal would arrive even though `nohup` has it ignored. */
		struct sigaction action;
		sigaction(passed_signals[i], NULL, &action);
		if (action.sa_handler != SIG_IGN)
			sigaddset(&passed, passed_signals[i]);
	}
	remote->signal_fd = signalfd(-1, &passed, SFD_CLOEXEC | SFD_NONBLOCK);
	int number = errno;
	sigaddset(&passed, SIGPIPE);
	sigprocmask(SIG_BLOCK, &passed, &remote->mask);
	return remote->signal_fd < 0 ? err_os(number, "cannot watch for signals") : NULL;
}

static struct err *start_ssh(struct remote *remote)
{
	const char *command = getenv("WARPLINE_SSH");
	/* Like scp, it wants none of what a configuration adds to an interactive login. */
	const char *script = arena_printf(&remote->arena,
					  "exec %s -T -o RemoteCommand=none -o "
					  "ClearAllForwardings=yes -- \"$1\" exec /bin/sh",
					  command && *command ? command : "ssh");
	int ends[2];
	if (!script)
		return err_no_memory();
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_os(errno, "cannot start ssh");
	AUTO(fd_release) int far_fd = ends[1];
	remote->socket_fd = ends[0];
	if ((remote->ssh_pid = fork()) < 0)
		return err_os(errno, "cannot start ssh");
	if (!remote->ssh_pid) {
		/* It stays in the terminal's group to ask for a password, yet must outlive Ctrl-C.
		 */
		for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
			signal(passed_signals[i], SIG_IGN);
		sigprocmask(SIG_SETMASK, &remote->mask, NULL);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(far_fd, STDIN_FILENO);
		dup2(far_fd, STDOUT_FILENO);
		execl("/bin/sh", "sh", "-c", script, "sh", remote->host, NULL);
		_exit(127);
	}
	link_init(&remote->link, remote->socket_fd, remote->socket_fd);
	return NULL;
}

/* Without a folder: this one's namesake, then its like below the home, then the home itself. */
static struct err *enter(struct remote *remote, const char *folder, int64_t patience_s)
{
	AUTO(mem_release) char *here = getcwd(NULL, 0);
	AUTO(mem_release) char *home = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
	AUTO(vec_deinit) struct bytes words = { 0 };
	char seconds[24];
	snprintf(seconds, sizeof(seconds), "%" PRId64, patience_s);
	TRY(frame_add_word(&words, seconds));
	if (folder) {
		if (*folder == '~' && (!folder[1] || folder[1] == '/'))
			folder += 1 + strspn(folder + 1, "/");
		TRY(frame_add_word(&words, *folder ? folder : "."));
	} else {
		size_t length = home ? strlen(home) : 0;
		if (here)
			TRY(frame_add_word(&words, here));
		if (here && home && strncmp(here, home, length) == 0 && here[length] == '/')
			TRY(frame_add_word(&words, here + length + 1));
		TRY(frame_add_word(&words, "."));
	}
	TRY(link_send(&remote->link, FRAME_ENTER, words.items, words.count));
	struct frame answer;
	const char *chosen = "";
	TRY(await_frame(remote, &answer));
	TRY(keep_word(remote, &answer, &chosen));
	TRY(keep_word(remote, &answer, &remote->folder));
	TRY(keep_word(remote, &answer, &remote->scratch));
	if (!here || strcmp(chosen, ".") == 0 || strchr(remote->folder, '='))
		return NULL;
	remote->source_map = arena_printf(&remote->arena, "%s=%s", remote->folder, here);
	return remote->source_map ? NULL : err_no_memory();
}

struct err *remote_open(struct remote *remote, const struct remote_options *options)
{
	const char *folder = NULL;
	TRY(split_place(remote, options->place, &folder));
	remote->is_open = true;
	remote->socket_fd = -1;
	TRY(catch_signals(remote));

	/* If ssh is ended at its prompt, it leaves the terminal without echo. */
	struct termios modes;
	bool has_terminal = tcgetattr(STDIN_FILENO, &modes) == 0;
	TRY(start_ssh(remote));
	struct err *err = near_start_server(remote, options);
	if (remote->signal && has_terminal && tcgetpgrp(STDIN_FILENO) == getpgrp()) {
		kill(remote->ssh_pid, SIGKILL);
		waitid(P_PID, remote->ssh_pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	}
	return err ? err : enter(remote, folder, options->patience_s);
}

void remote_close(struct remote *remote)
{
	if (remote->ssh_pid > 0) {
		shutdown(remote->socket_fd, SHUT_WR);
		struct pollfd hangup = { remote->socket_fd, POLLRDHUP, 0 };
		if (!remote->is_broken)
			poll(&hangup, 1, FAREWELL_MS);
		kill(remote->ssh_pid, SIGKILL);
		waitpid(remote->ssh_pid, NULL, 0);
	}
	if (remote->is_open) {
		fd_release(&remote->socket_fd);
		fd_release(&remote->signal_fd);
		sigset_t broken_pipe;
		sigemptyset(&broken_pipe);
		sigaddset(&broken_pipe, SIGPIPE);
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
		sigprocmask(SIG_SETMASK, &remote->mask, NULL);
	}
	link_deinit(&remote->link);
	arena_deinit(&remote->arena);
	*remote = (struct remote){ .signal = remote->signal };
}

struct err *remote_list(struct remote *remote, const char *path, struct remote_files *files)
{
	struct frame answer;
	const char *kind = "";
	TRY(ask(remote, FRAME_LIST, path ? path : "", &answer));
	TRY(keep_word(remote, &answer, &files->path));
	TRY(keep_word(remote, &answer, &kind));
	files->is_folder = strcmp(kind, "folder") == 0;
	while (answer.size_bytes) {
		const char *name = "";
		TRY(keep_word(remote, &answer, &name));
		TRY(vec_push(&files->names, io_base_name(name)));
	}
	return NULL;
}

struct err *remote_fetch(struct remote *remote, const char *path, int fd)
{
	struct frame frame;
	TRY(ask(remote, FRAME_FETCH, path, &frame));
	while (frame.kind == FRAME_OUTPUT) {
		struct err *err = io_write(fd, frame.bytes, frame.size_bytes);
		remote->is_broken |= err != NULL;
		TRY(err);
		TRY(await_frame(remote, &frame));
	}
	return NULL;
}

struct err *remote_remove(struct remote *remote, const char *path)
{
	return ask(remote, FRAME_REMOVE, path, &(struct frame){ 0 });
}
