#include "record/launch.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

/* 0, or why the file cannot be run. */
static int check_program(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return access(path, X_OK) < 0 ? errno : 0;
}

struct err *launch_find_program(const char *name, char **path_out)
{
	bool searches = !strchr(name, '/');
	const char *folders = getenv("PATH");
	folders = folders ? folders : "/bin:/usr/bin";
	int failure = ENOENT;
	for (const char *at = folders; *name; at++) {
		int length = (int)strcspn(at, ":");
		AUTO(mem_release) char *path = NULL;
		if (searches)
			path = mem_printf("%.*s/%s", MAX(length, 1), length ? at : ".", name);
		else
			path = mem_strdup(name);
		if (!path)
			return err_no_memory();
		int number = check_program(path);
		if (!number) {
			*path_out = TAKE(path);
			return NULL;
		}
		if (!searches || (number == EACCES && access(path, F_OK) == 0))
			failure = number;
		if (!searches || !*(at += length))
			break;
	}
	return err_os(failure, "cannot run %s", name);
}

/*
 * A signal to the process group, as Ctrl-C sends, has reached the command already; one to the
 * recorder alone has not. They look the same, so a witness in the group tells them apart: asked
 * about a signal, it answers whether it has one pending too.
 */
static _Noreturn void be_witness(int fd)
{
	/* `pkill warpline` must not reach it. */
	prctl(PR_SET_NAME, "signal witness");
	memset(program_invocation_name, ' ', strlen(program_invocation_name));
	for (int standard = 0; standard <= STDERR_FILENO; standard++)
		close(standard);

	for (uint8_t number; read(fd, &number, 1) == 1;) {
		sigset_t asked;
		sigemptyset(&asked);
		sigaddset(&asked, number);
		uint8_t has_it =
			sigtimedwait(&asked, NULL, &(struct timespec){ 0, 2 * NS_PER_MS }) > 0;
		if (write(fd, &has_it, 1) != 1)
			break;
	}
	_exit(0);
}

static struct err *start_witness(struct launch *launch)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_os(errno, "cannot make a socket pair");
	AUTO(fd_release) int far_end = ends[1];
	launch->witness_fd = ends[0];
	launch->witness_pid = fork();
	if (launch->witness_pid < 0)
		return err_os(errno, "cannot start a process");
	if (launch->witness_pid == 0) {
		close(ends[0]);
		be_witness(far_end);
	}
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 1 },
		   sizeof(struct timeval));
	return NULL;
}

static bool reached_the_group(const struct launch *launch, uint8_t number)
{
	uint8_t has_it = 0;
	return write(launch->witness_fd, &number, 1) == 1 &&
	       TEMP_FAILURE_RETRY(read(launch->witness_fd, &has_it, 1)) == 1 && has_it;
}

struct err *launch_prepare(struct launch *launch)
{
	*launch = (struct launch){ .signal_fd = -1, .ended_fd = -1, .witness_fd = -1 };
	launch->parent_pid = getppid();

	/* Job control stops the recorder with the command, and its own faults must end it. */
	static const int own[] = { SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD, SIGSEGV,
				   SIGBUS,  SIGFPE,  SIGILL,  SIGSYS,  SIGTRAP };
	sigset_t passed;
	sigfillset(&passed);
	for (size_t i = 0; i < COUNT_OF(own); i++)
		sigdelset(&passed, own[i]);
	sigprocmask(SIG_BLOCK, &passed, &launch->mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &launch->child_action);

	/* The recorder keeps every mapped file open. */
	getrlimit(RLIMIT_NOFILE, &launch->files);
	setrlimit(RLIMIT_NOFILE,
		  &(struct rlimit){ launch->files.rlim_max, launch->files.rlim_max });

	TRY(start_witness(launch));
	launch->signal_fd = signalfd(-1, &passed, SFD_CLOEXEC | SFD_NONBLOCK);
	launch->ended_fd = eventfd(0, EFD_CLOEXEC);
	if (launch->signal_fd < 0 || launch->ended_fd < 0)
		return err_os(errno, "cannot wait for signals");
	return NULL;
}

/* A thread of its own takes the time of the end, which the draining thread may notice late. */
static void *wait_for_end(void *argument)
{
	struct launch *launch = argument;
	siginfo_t info;
	TEMP_FAILURE_RETRY(waitid(P_PID, launch->pid, &info, WEXITED | WNOWAIT));
	launch->ended_ns = clock_read_ns(CLOCK_MONOTONIC);
	eventfd_write(launch->ended_fd, 1);
	return NULL;
}

struct err *launch_start(struct launch *launch, const char *path, char *const *arguments,
			 char *const *environment)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_os(errno, "cannot make a pipe");
	AUTO(fd_release) int reading = ends[0];
	AUTO(fd_release) int writing = ends[1];
	launch->pid = fork();
	if (launch->pid < 0)
		return err_os(errno, "cannot start a process");
	int number = 0;
	if (launch->pid == 0) {
		setrlimit(RLIMIT_NOFILE, &launch->files);
		sigaction(SIGCHLD, &launch->child_action, NULL);
		sigprocmask(SIG_SETMASK, &launch->mask, NULL);
		execvpe(path, arguments, environment);
		number = errno;
		_exit(write(writing, &number, sizeof(number)) < 0 ? 126 : 127);
	}

	fd_release(&writing);
	if (TEMP_FAILURE_RETRY(read(reading, &number, sizeof(number))) <= 0) {
		number = pthread_create(&launch->waiter, NULL, wait_for_end, launch);
		launch->has_waiter = number == 0;
		/* With no thread to spare, the recording ends here and the command runs on. */
		if (!launch->has_waiter)
			wait_for_end(launch);
		return NULL;
	}
	waitpid(launch->pid, NULL, 0);
	if (number == ENOENT)
		return err_os(number, "cannot run %s: its interpreter", arguments[0]);
	return err_os(number, "cannot run %s", arguments[0]);
}

void launch_forward_signals(struct launch *launch)
{
	struct signalfd_siginfo info;
	while (read(launch->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		/* A failed write of the recorder's own raises SIGPIPE or SIGXFSZ in its name. */
		if ((int)info.ssi_pid == getpid())
			continue;
		bool is_for_group = reached_the_group(launch, info.ssi_signo);
		bool is_from_command = (int)info.ssi_pid == launch->pid;
		if (is_for_group && (is_from_command || getpgid(launch->pid) == getpgrp()))
			continue;
		/* A server may signal its parent that it is ready, and means whoever started us. */
		int target = is_from_command ? launch->parent_pid : launch->pid;
		if (is_from_command && (target <= 0 || target != getppid()))
			continue;
		if (info.ssi_code == SI_QUEUE)
			sigqueue(target, (int)info.ssi_signo,
				 (union sigval){ .sival_ptr = (void *)info.ssi_ptr });
		else
			kill(target, (int)info.ssi_signo);
	}
}

int launch_reap(struct launch *launch, struct rusage *usage_out)
{
	if (launch->has_waiter)
		pthread_join(launch->waiter, NULL);
	launch->has_waiter = false;
	int status = 0;
	TEMP_FAILURE_RETRY(wait4(launch->pid, &status, 0, usage_out));
	return status;
}

int launch_await(struct launch *launch, struct rusage *usage_out)
{
	struct pollfd waits[] = { { launch->ended_fd, POLLIN, 0 },
				  { launch->signal_fd, POLLIN, 0 } };
	while (!waits[0].revents) {
		poll(waits, COUNT_OF(waits), -1);
		launch_forward_signals(launch);
	}
	return launch_reap(launch, usage_out);
}

bool launch_is_interrupted(struct launch *launch)
{
	bool is_interrupted = false;
	struct signalfd_siginfo info;
	while (read(launch->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		/* Blocked, a signal arrives even though `nohup` has it ignored. */
		struct sigaction hangup;
		sigaction(SIGHUP, NULL, &hangup);
		is_interrupted |= info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM ||
				  info.ssi_signo == SIGQUIT ||
				  (info.ssi_signo == SIGHUP && hangup.sa_handler != SIG_IGN);
	}
	return is_interrupted;
}

void launch_deinit(struct launch *launch)
{
	fd_release(&launch->witness_fd);
	fd_release(&launch->signal_fd);
	fd_release(&launch->ended_fd);
	if (launch->witness_pid > 0) {
		kill(launch->witness_pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(launch->witness_pid, NULL, 0));
	}
	launch->witness_pid = 0;
}
