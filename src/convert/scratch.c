#include "convert/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"

/* /tmp is often held in memory. */
const char *scratch_folder(void)
{
	const char *chosen = getenv("TMPDIR");
	return chosen && *chosen ? chosen : "/var/tmp";
}

static struct err *failed(int number)
{
	return err_os(number, "cannot write a temporary file in %s (TMPDIR names another folder)",
		      scratch_folder());
}

struct err *scratch_open(int *fd_out)
{
	AUTO(mem_release) char *path = mem_printf("%s/warpline-XXXXXX", scratch_folder());
	if (!path)
		return err_no_memory();
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return failed(errno);
	unlink(path);
	*fd_out = fd;
	return NULL;
}

struct err *scratch_write(int fd, const void *bytes, size_t size_bytes)
{
	AUTO(err_release) struct err *err = io_write(fd, bytes, size_bytes);
	return err ? failed(err_errno(err)) : NULL;
}
