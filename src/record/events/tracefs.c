#include "record/events/tracefs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"

/* From Linux 5.2, with the same numbers everywhere; glibc 2.28 has no names for them. */
enum { CALL_FSOPEN = 430, CALL_FSCONFIG = 431, CALL_FSMOUNT = 432 };
enum { MOUNT_CLOSE_AT_EXEC = 1, MOUNT_CREATE = 6 };

int tracefs_open(void)
{
	if (access("/sys/kernel/tracing/events", R_OK) == 0)
		return io_open("/sys/kernel/tracing", O_PATH | O_DIRECTORY);
	AUTO(fd_release) int context = (int)syscall(CALL_FSOPEN, "tracefs", MOUNT_CLOSE_AT_EXEC);
	if (context < 0 || syscall(CALL_FSCONFIG, context, MOUNT_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(CALL_FSMOUNT, context, MOUNT_CLOSE_AT_EXEC, 0);
}

uint64_t tracefs_event_id(int root, const char *group, const char *name)
{
	char path[PATH_MAX], line[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d/events/%s/%s/id", root, group, name);
	return io_first_line(path, sizeof(line), line) ? strtoull(line, NULL, 10) : 0;
}
