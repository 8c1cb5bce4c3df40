#include "base/ldd.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"

struct err *ldd_list(const char *const *paths, size_t count, struct bytes *text)
{
	AUTO(vec_deinit) VEC(const char *) words = { 0 };
	TRY(vec_push(&words, "ldd"));
	TRY(vec_push(&words, "--"));
	TRY(vec_append(&words, paths, count));
	TRY(vec_push(&words, NULL));

	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_os(errno, "cannot make a pipe");
	AUTO(fd_release) int reading = ends[0];
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	pid_t pid = 0;
	int number = posix_spawnp(&pid, "ldd", &actions, NULL, (char **)words.items, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (number)
		return err_os(number, "cannot run ldd");

	struct err *err = NULL;
	char block[4096];
	text->count = 0;
	for (ssize_t got;
	     !err && (got = TEMP_FAILURE_RETRY(read(reading, block, sizeof(block)))) > 0;)
		err = vec_append(text, block, got);
	fd_release(&reading);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return err ?: vec_push(text, 0);
}
