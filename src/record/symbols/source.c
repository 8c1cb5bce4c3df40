#include "record/symbols/source.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"

struct err *sources_find(struct sources *sources, const struct image *image, const char *path,
			 uint32_t *number_out)
{
	*number_out = 0;
	if (!path)
		return NULL;
	uint32_t path_id;
	TRY(pool_intern(&sources->paths, path, strlen(path), &path_id));
	uint64_t key = map_key_pair(image->number, path_id);
	if ((*number_out = map_get(&sources->numbers, key)))
		return NULL;
	TRY(vec_push(&sources->files, (struct source_file){
					      .image = image,
					      .path = pool_get(&sources->paths, path_id),
				      }));
	*number_out = sources->files.count;
	return map_put(&sources->numbers, key, *number_out);
}

struct err *sources_want(struct sources *sources, const struct image *image, const char *path,
			 uint32_t line, uint32_t context)
{
	if (sources->is_off || !path || !line)
		return NULL;
	uint32_t number;
	TRY(sources_find(sources, image, path, &number));
	if (sources->files.items[number - 1].is_missing)
		return NULL;
	for (uint32_t at = line > context ? line - context : 1; at && at <= line + context; at++) {
		uint64_t key = map_key_pair(number, at);
		if (map_get(&sources->known_lines, key))
			continue;
		TRY(map_put(&sources->known_lines, key, 1));
		TRY(vec_push(&sources->wanted, key));
	}
	return NULL;
}

/* Leaves `text` empty if the file is missing, or no longer the one that earlier lines came from. */
static struct err *load(struct source_file *file, struct bytes *text)
{
	text->count = 0;
	char path[PATH_MAX];
	const char *root = file->image->root && file->path[0] == '/' ? file->image->root : "";
	struct stat status;
	snprintf(path, sizeof(path), "%s%s", root, file->path);
	/* A program in a container may well have been built outside it. */
	if (root[0] && stat(path, &status))
		snprintf(path, sizeof(path), "%s", file->path);

	/* Opening a device or a pipe could block or do harm; files in /proc have no size. */
	bool is_usable = !stat(path, &status) && S_ISREG(status.st_mode) && status.st_size > 0 &&
			 status.st_size <= SOURCE_MAX_FILE_BYTES;
	AUTO(fd_release) int fd = is_usable ? io_open(path, O_RDONLY | O_NONBLOCK) : -1;
	if (fd < 0) {
		file->is_missing = !file->modified_ns;
		return NULL;
	}
	int64_t modified_ns = clock_timespec_ns(status.st_mtim) | 1;
	if (file->modified_ns && file->modified_ns != modified_ns)
		return NULL;
	file->modified_ns = modified_ns;
	TRY(vec_reserve(text, status.st_size));
	AUTO(err_release) struct err *err = io_read_at(fd, 0, status.st_size, text->items);
	text->count = err ? 0 : status.st_size;
	return NULL;
}

static size_t shown_length(const char *line, size_t length)
{
	if (length && line[length - 1] == '\r')
		length--;
	if (length > SOURCE_MAX_LINE_BYTES) {
		length = SOURCE_MAX_LINE_BYTES;
		for (int i = 0; i < 3 && (line[length] & 0xc0) == 0x80; i++)
			length--; /* not in the middle of a UTF-8 character */
	}
	return strnlen(line, length);
}

/* `keys` are sorted, and all of this file. */
static void write_lines(struct writer *writer, const struct source_file *file,
			const struct bytes *text, const uint64_t *keys, size_t count)
{
	const char *at = (const char *)text->items, *end = at + text->count;
	if (text->count >= 3 && !memcmp(at, "\xef\xbb\xbf", 3))
		at += 3;
	struct source_line_row row = { .module = image_module(file->image, writer),
				       .file = writer_text(writer, file->path) };
	for (row.line = 1; count && at < end; row.line++) {
		const char *newline = memchr(at, '\n', end - at);
		if (row.line == (uint32_t)*keys) {
			size_t length = shown_length(at, (newline ? newline : end) - at);
			row.text = writer_text_bytes(writer, at, length);
			writer_add(writer, TABLE_SOURCE_LINES, &row);
			keys++;
			count--;
		}
		at = newline ? newline + 1 : end;
	}
}

static int compare_keys(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct err *sources_write(struct sources *sources, struct writer *writer)
{
	vec_sort(&sources->wanted, compare_keys);
	const uint64_t *keys = sources->wanted.items;
	AUTO(vec_deinit) struct bytes text = { 0 };
	for (size_t first = 0, next = 0; first < sources->wanted.count; first = next) {
		uint32_t number = keys[first] >> 32;
		while (next < sources->wanted.count && keys[next] >> 32 == number)
			next++;
		struct source_file *file = &sources->files.items[number - 1];
		TRY(load(file, &text));
		if (text.count)
			write_lines(writer, file, &text, keys + first, next - first);
	}
	sources->wanted.count = 0;
	return NULL;
}

void sources_deinit(struct sources *sources)
{
	pool_deinit(&sources->paths);
	map_deinit(&sources->numbers);
	vec_deinit(&sources->files);
	map_deinit(&sources->known_lines);
	vec_deinit(&sources->wanted);
}
