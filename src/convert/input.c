#include "convert/input.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convert/scratch.h"

enum { PIECE_BYTES = 1 << 20, GZIP_BUFFER_BYTES = 1 << 17 };

static struct err *fill(struct input *input)
{
	struct bytes *raw = &input->raw;
	int got = gzread(input->file, raw->items + raw->count, PIECE_BYTES - raw->count);
	int number = errno, code = Z_OK;
	gzerror(input->file, &code);
	if (code == Z_ERRNO)
		return err_os(number, "cannot read it");
	if (code == Z_MEM_ERROR)
		return err_no_memory();
	if (got < 0 || (code != Z_OK && code != Z_BUF_ERROR))
		return err_new(ERR_MALFORMED, "its gzip data is damaged");
	input->is_cut |= code == Z_BUF_ERROR;
	raw->count += got;
	input->read_bytes += got;
	if (input->size_bytes && input->read_bytes > INPUT_FREE_BYTES &&
	    input->read_bytes / INPUT_MAX_RATIO > gzoffset(input->file))
		return err_new(ERR_UNSUPPORTED,
			       "it unpacks to over %d times its size, as no profile does; if it is "
			       "one, unpack it first",
			       INPUT_MAX_RATIO);
	return NULL;
}

/* Leaves in `raw` only the start of a character that the next read completes. */
static struct err *decode(struct input *input, size_t skipped_bytes)
{
	char *from = (char *)input->raw.items + skipped_bytes, *to = (char *)input->text.items;
	size_t left = input->raw.count - skipped_bytes, room = input->text.capacity;
	if (!input->from_utf16) {
		input->piece = cursor_over(from, left);
		input->raw.count = 0;
		return NULL;
	}
	if (iconv(input->from_utf16, &from, &left, &to, &room) == (size_t)-1 && errno != EINVAL)
		return err_new(ERR_MALFORMED, "it starts as UTF-16 but does not go on so");
	input->piece = cursor_over(input->text.items, input->text.capacity - room);
	memmove(input->raw.items, from, left);
	input->raw.count = left;
	return NULL;
}

static bool starts_with(const struct bytes *bytes, const char *mark)
{
	return bytes->count >= strlen(mark) && memcmp(bytes->items, mark, strlen(mark)) == 0;
}

struct err *input_open(struct input *input, int fd)
{
	struct stat status;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
		input->size_bytes = status.st_size;
	if (!(input->file = gzdopen(fd, "rb"))) {
		close(fd);
		return err_no_memory();
	}
	input->fd = fd;
	gzbuffer(input->file, GZIP_BUFFER_BYTES);
	TRY(vec_reserve(&input->raw, PIECE_BYTES));
	TRY(fill(input));
	if (starts_with(&input->raw, "\xff\xfe") || starts_with(&input->raw, "\xfe\xff")) {
		TRY(vec_reserve(&input->text, PIECE_BYTES / 2 * 3));
		iconv_t converter = iconv_open("UTF-8", "UTF-16");
		if ((intptr_t)converter == -1)
			return err_os(errno, "cannot convert it from UTF-16");
		input->from_utf16 = converter;
	}
	return decode(input, starts_with(&input->raw, "\xef\xbb\xbf") ? 3 : 0);
}

struct err *input_advance(struct input *input)
{
	TRY(fill(input));
	return decode(input, 0);
}

struct err *input_as_file(struct input *input, int *fd_out, uint64_t *size_bytes_out)
{
	if (input->size_bytes && gzdirect(input->file)) {
		*fd_out = input->fd;
		*size_bytes_out = input->size_bytes;
		return NULL;
	}
	TRY(scratch_open(&input->copy_fd));
	uint64_t size_bytes = 0;
	while (cursor_left(&input->piece)) {
		size_bytes += cursor_left(&input->piece);
		TRY(scratch_write(input->copy_fd, input->piece.at, cursor_left(&input->piece)));
		TRY(input_advance(input));
	}
	*fd_out = input->copy_fd;
	*size_bytes_out = size_bytes;
	return NULL;
}

int64_t input_done_bytes(const struct input *input)
{
	return input->size_bytes ? gzoffset(input->file) : gztell(input->file);
}

void input_deinit(struct input *input)
{
	if (input->file)
		gzclose(input->file);
	if (input->copy_fd)
		close(input->copy_fd);
	if (input->from_utf16)
		iconv_close(input->from_utf16);
	vec_deinit(&input->raw);
	vec_deinit(&input->text);
}
