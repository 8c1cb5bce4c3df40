#include "record/cuda/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

#define PATIENCE_NS (60 * NS_PER_S)

enum { MAX_OUTPUT_BYTES = 256 << 20 };

struct err *tool_start(struct tool *tool, const char *const *arguments, int input_fd)
{
	int output_fd = memfd_create("output", MFD_CLOEXEC);
	if (output_fd < 0)
		return err_os(errno, "cannot make room for the output of %s", arguments[0]);
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
	if (input_fd >= 0)
		posix_spawn_file_actions_adddup2(&files, input_fd, STDIN_FILENO);
	else
		posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	/* The recorder blocks signals, but Ctrl-C should end a slow tool. */
	posix_spawnattr_t attributes;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

	int pid = 0;
	int number = posix_spawn(&pid, arguments[0], &files, &attributes, (char *const *)arguments,
				 environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	if (number) {
		close(output_fd);
		return err_os(number, "cannot run %s", arguments[0]);
	}
	*tool = (struct tool){ pid, output_fd };
	return NULL;
}

struct err *tool_finish(struct tool *tool, struct bytes *output)
{
	AUTO(fd_release) int fd = tool->output_fd;
	int pid = tool->pid, status = 0;
	*tool = (struct tool){ 0 };
	int64_t until_ns = clock_read_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	while (waitpid(pid, &status, WNOHANG) == 0) {
		if (clock_read_ns(CLOCK_MONOTONIC) > until_ns)
			kill(pid, SIGKILL);
		nanosleep(&(struct timespec){ 0, NS_PER_MS }, NULL);
	}
	if (WIFSIGNALED(status))
		return err_new(ERR_UNSUPPORTED, "it was ended by signal %d", WTERMSIG(status));
	if (WEXITSTATUS(status))
		return err_new(ERR_UNSUPPORTED, "it exited with %d", WEXITSTATUS(status));
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return io_load(path, MAX_OUTPUT_BYTES, output);
}
