/* starter WAY PROGRAM: runs PROGRAM with an empty environment, in one of libc's ways. */
#include "burn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static char *const empty[] = { NULL };

static void replace(const char *way, char *const *arguments)
{
	const char *path = arguments[0];
	if (strcmp(way, "execve") == 0)
		execve(path, arguments, empty);
	if (strcmp(way, "execv") == 0)
		execv(path, arguments);
	if (strcmp(way, "execvp") == 0)
		execvp(path, arguments);
	if (strcmp(way, "execvpe") == 0)
		execvpe(path, arguments, empty);
	if (strcmp(way, "execl") == 0)
		execl(path, path, NULL);
	if (strcmp(way, "execlp") == 0)
		execlp(path, path, NULL);
	if (strcmp(way, "execle") == 0)
		execle(path, path, NULL, empty);
	if (strcmp(way, "fexecve") == 0)
		fexecve(open(path, O_RDONLY), arguments, empty);
}

static int start(const char *way, char *const *arguments)
{
	pid_t pid = 0;
	if (strcmp(way, "system") == 0)
		return system(arguments[0]); /* NOLINT(cert-env33-c) */
	if (strcmp(way, "popen") == 0)
		return pclose(popen(arguments[0], "w")); /* NOLINT(cert-env33-c) */
	if (strcmp(way, "posix_spawn") == 0)
		CHECK(posix_spawn(&pid, arguments[0], NULL, NULL, arguments, empty) == 0);
	if (strcmp(way, "posix_spawnp") == 0)
		CHECK(posix_spawnp(&pid, arguments[0], NULL, NULL, arguments, empty) == 0);
	if (strcmp(way, "vfork") == 0 && (pid = vfork()) == 0) { /* NOLINT(*vfork) */
		execve(arguments[0], arguments, empty);
		_exit(127);
	}
	int status = -1;
	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	return status;
}

static __attribute__((noinline)) void afterwards(void)
{
	burn(100);
}

int main(int count, char **arguments)
{
	CHECK(count == 3);
	syscall(436 /* close_range */, 3, ~0u, 0);
	clearenv();
	CHECK(execl("/no/such/program", "none", NULL) == -1);
	replace(arguments[1], arguments + 2);
	CHECK(start(arguments[1], arguments + 2) == 0);
	CHECK(!environ || !environ[0]);
	afterwards();
	return 0;
}
