#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/chunk.h"

void output_deinit(struct output *output)
{
	mem_free(output->path);
	mem_free(output->old_path);
}

struct err *output_create_numbered(struct output *output, const char *source)
{
	const char *name = io_base_name(source);
	name += strspn(name, ".-");
	for (int number = 1; output->fd < 0; number++) {
		mem_free(output->path);
		if (!(output->path = mem_printf("%.200s.%d.wl", name, number)))
			return err_no_memory();
		output->fd = io_open(output->path, O_WRONLY | O_CREAT | O_EXCL);
		if (output->fd < 0 && errno != EEXIST)
			return err_os(errno,
				      "cannot create %s in this folder (-o names another place)",
				      output->path);
	}
	output->is_file = true;
	return NULL;
}

struct err *output_create(struct output *output, const char *path)
{
	if (!(output->path = mem_strdup(path)))
		return err_no_memory();
	struct stat status = { .st_mode = S_IFREG };
	char start[sizeof(FILE_MAGIC)] = "";
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
	    io_first_line(path, sizeof(start), start) &&
	    (!*start || strncmp(start, FILE_MAGIC, strlen(start)) != 0))
		return err_new(ERR_MALFORMED, "%s is not a recording, so -o will not overwrite it",
			       path);

	/* The recording that a link leads to is the one to set aside. */
	bool replaces = S_ISREG(status.st_mode) && status.st_size > 0;
	lstat(path, &status);
	char *target = replaces && S_ISLNK(status.st_mode) ? realpath(path, NULL) : NULL;
	if (target) {
		mem_free(output->path);
		path = output->path = target;
		lstat(path, &status);
	}
	output->is_file = S_ISREG(status.st_mode);
	if (output->is_file && status.st_size > 0 && access(path, W_OK) == 0) {
		if (!(output->old_path = mem_printf("%s.%d.old", path, getpid())))
			return err_no_memory();
		if (rename(path, output->old_path) < 0) {
			int cause = errno;
			mem_free(TAKE(output->old_path));
			if (output->must_be_undoable)
				return err_os(cause, "cannot replace %s", path);
		}
	}
	output->fd = io_open(path, O_WRONLY | O_CREAT | O_TRUNC);
	int number = errno;
	if (output->fd < 0 && output->old_path)
		rename(output->old_path, path);
	return output->fd < 0 ? err_os(number, "cannot create %s", path) : NULL;
}

void output_commit(const struct output *output)
{
	if (output->old_path)
		unlink(output->old_path);
}

void output_undo(const struct output *output)
{
	if (output->old_path)
		rename(output->old_path, output->path);
	else if (output->is_file)
		unlink(output->path);
}
