#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int io_open(const char *path, int flags)
{
	return TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC, 0666));
}

void fd_release(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void file_release(FILE **file)
{
	if (*file)
		fclose(*file);
	*file = NULL;
}

struct err *io_read_at(int fd, uint64_t file_offset, size_t size_bytes, void *bytes_out)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)bytes_out + done, size_bytes - done, file_offset + done));
		if (got < 0)
			return err_os(errno, "cannot read");
		if (got == 0)
			return err_new(ERR_MALFORMED, "the file ends too early");
		done += got;
	}
	return NULL;
}

struct err *io_write(int fd, const void *bytes, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t put = TEMP_FAILURE_RETRY(
			write(fd, (const char *)bytes + done, size_bytes - done));
		if (put < 0)
			return err_os(errno, "cannot write");
		done += put;
	}
	return NULL;
}

struct err *io_load(const char *path, size_t limit_bytes, struct bytes *content)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY);
	if (fd < 0)
		return err_os(errno, "cannot open %s", path);

	for (content->count = 0; content->count <= limit_bytes;) {
		TRY(vec_reserve(content, content->count + 4096));
		size_t room = content->capacity - content->count;
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, content->items + content->count, room));
		if (got < 0)
			return err_os(errno, "cannot read %s", path);
		if (got == 0) {
			content->items[content->count] = 0;
			return NULL;
		}
		content->count += got;
	}
	return err_new(ERR_UNSUPPORTED, "%s is larger than %zu bytes", path, limit_bytes);
}

bool io_first_line(const char *path, size_t size_bytes, char *line_out)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY);
	ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, line_out, size_bytes - 1));
	if (got < 0)
		return false;
	line_out[got] = 0;
	line_out[strcspn(line_out, "\n")] = 0;
	return true;
}

bool io_is_same_file(const char *path, const char *other)
{
	struct stat a, b;
	return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

const char *io_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}
