#include "cli/foreign.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "convert/scratch.h"
#include "format/chunk.h"
#include "present/text.h"

#define PROGRESS_EVERY_NS (200 * NS_PER_MS)

struct progress {
	int64_t shown_ns;
	bool is_shown;
};

static void show_progress(void *context, enum import_stage stage, int64_t done, int64_t total)
{
	struct progress *progress = context;
	int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (now_ns - progress->shown_ns < PROGRESS_EVERY_NS)
		return;
	*progress = (struct progress){ now_ns, true };
	fprintf(stderr, "\rwarpline: %s: %s\033[K", stage == IMPORT_READING ? "reading" : "writing",
		total ? text_share(done, total).text : text_size(done).text);
	fflush(stderr);
}

static bool is_standard_input(const char *operand)
{
	return strcmp(operand, "-") == 0;
}

const char *foreign_name(const char *operand)
{
	return is_standard_input(operand) ? "standard input" : operand;
}

/* Unless `waits`, a named pipe that nobody writes to is empty. */
static struct err *open_operand(struct import *import, const char *operand, bool waits)
{
	import->name = foreign_name(operand);
	AUTO(mem_release) char *inner = import_find_in_folder(operand);
	const char *path = is_standard_input(operand) ? NULL : inner ? inner : operand;
	int fd = path ? io_open(path, O_RDONLY | (waits ? 0 : O_NONBLOCK))
		      : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return err_os(errno, "cannot open it");
	if (path)
		fcntl(fd, F_SETFL, 0);
	return import_open(import, fd, path);
}

struct err *foreign_open(struct import *import, const char *operand)
{
	return open_operand(import, operand, true);
}

struct err *foreign_run(struct import *import, int fd, const char *path)
{
	/* Each file that a profiled process mapped is kept open. */
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	signal(SIGXFSZ, SIG_IGN);
	struct progress progress = { clock_read_ns(CLOCK_MONOTONIC), false };
	import->on_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
	import->context = &progress;
	struct err *err = import_run(import, fd, path);
	import->context = NULL;
	if (progress.is_shown)
		fputs("\r\033[K", stderr);
	return err;
}

static bool may_be_foreign(const char *operand)
{
	struct stat status;
	if (is_standard_input(operand))
		return true;
	if (stat(operand, &status) < 0)
		return false;
	if (S_ISDIR(status.st_mode)) {
		AUTO(mem_release) char *inner = import_find_in_folder(operand);
		return inner != NULL;
	}
	if (!S_ISREG(status.st_mode))
		return S_ISFIFO(status.st_mode);
	char start[sizeof(FILE_MAGIC) - 1];
	AUTO(fd_release) int fd = io_open(operand, O_RDONLY);
	ssize_t got = fd < 0 ? 0 : read(fd, start, sizeof(start));
	/* The letters outlast a transfer as text, which the reader explains. */
	return got > 0 && memcmp(start, FILE_MAGIC, got) != 0 && !memmem(start, got, "WARP", 4);
}

static struct err *convert(struct import *import, int *fd_out)
{
	AUTO(fd_release) int fd = -1;
	TRY(scratch_open(&fd));
	TRY(foreign_run(import, fcntl(fd, F_DUPFD_CLOEXEC, 0), "a temporary file"));
	*fd_out = fd;
	fd = -1;
	return NULL;
}

struct err *foreign_as_recording(const char *operand, int *fd_out)
{
	if (!may_be_foreign(operand))
		return NULL;
	AUTO(import_deinit) struct import import = { .is_fleeting = true };
	AUTO(err_release) struct err *err = open_operand(&import, operand, false);
	struct cursor start = import.input.piece;
	const void *magic = cursor_take(&start, strlen(FILE_MAGIC));
	if (err && magic && memcmp(magic, FILE_MAGIC, strlen(FILE_MAGIC)) == 0)
		return err_new(ERR_UNSUPPORTED,
			       "%s is %s, not a recording that can be read in place; %s",
			       import.name, gzdirect(import.input.file) ? "a pipe" : "gzipped",
			       gzdirect(import.input.file) ? "name its file" : "unpack it first");
	if (err && !import.input.read_bytes && !is_standard_input(operand) &&
	    !import.input.size_bytes)
		return NULL;
	return err_wrap(err ? TAKE(err) : convert(&import, fd_out),
			"%s is not a Warpline recording, and cannot be imported", import.name);
}
