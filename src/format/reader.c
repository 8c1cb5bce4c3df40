#include "format/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "format/runs.h"

static struct err *check_file_header(int fd, uint64_t size_bytes)
{
	struct file_header header = { 0 };
	size_t present = MIN(size_bytes, sizeof(header));
	TRY(err_wrap(io_read_at(fd, 0, present, &header), "is unreadable"));
	if (size_bytes == 0)
		return err_new(ERR_MALFORMED, "is empty");
	if (memcmp(header.magic, FILE_MAGIC, MIN(present, sizeof(header.magic))) != 0) {
		if (memcmp(header.magic + 1, "WARP", 4) == 0)
			return err_new(
				ERR_MALFORMED,
				"was changed by a transfer as text; copy it again as binary");
		return err_new(ERR_MALFORMED, "is not a Warpline recording");
	}
	if (present < sizeof(header))
		return err_new(ERR_MALFORMED, "ends inside its header, so it holds nothing");
	if (header.version == 0 || header.reserved)
		return err_new(ERR_MALFORMED, "is damaged in its header");
	if (header.version > FORMAT_VERSION)
		return err_new(
			ERR_UNSUPPORTED,
			"has format version %u, and this Warpline reads up to %d; upgrade it",
			header.version, FORMAT_VERSION);
	return NULL;
}

static bool is_sound(const struct chunk_header *header)
{
	return header->checksum == chunk_header_checksum(header);
}

static struct err *add_chunk(struct reader *reader, const struct chunk *chunk)
{
	unsigned table = chunk->header.table;
	reader->end_offset = chunk->file_offset + chunk_size_bytes(&chunk->header);
	if ((table > TABLE_NONE && table < TABLE_COUNT && table != TABLE_ZOOM) ||
	    table == CHUNK_PART || table == CHUNK_RUN)
		return vec_push(&reader->chunks, *chunk);
	if (chunk->header.flags & CHUNK_REQUIRED)
		return err_new(ERR_UNSUPPORTED,
			       "needs table %u, which this Warpline does not know; upgrade it",
			       table);
	return NULL;
}

static struct err *load_bytes(struct reader *reader, uint64_t file_offset, size_t size_bytes,
			      uint32_t checksum)
{
	TRY(vec_reserve(&reader->packed, size_bytes));
	TRY(io_read_at(reader->fd, file_offset, size_bytes, reader->packed.items));
	if (chunk_checksum(reader->packed.items, size_bytes) != checksum)
		return err_new(ERR_MALFORMED, "a checksum is wrong");
	reader->packed.count = size_bytes;
	return NULL;
}

/* Leaves the chunks' headers in `packed`. False if there is no sound index. */
static bool load_index(struct reader *reader, uint64_t size_bytes, uint64_t *index_offset_out)
{
	struct file_trailer trailer;
	struct chunk_header header;
	AUTO(err_release) struct err *err = NULL;
	uint64_t end = size_bytes - sizeof(trailer);
	if ((err = io_read_at(reader->fd, end, sizeof(trailer), &trailer)) ||
	    memcmp(trailer.magic, TRAILER_MAGIC, sizeof(trailer.magic)) != 0 ||
	    trailer.index_offset > end ||
	    (err = io_read_at(reader->fd, trailer.index_offset, sizeof(header), &header)) ||
	    !is_sound(&header) || header.table != CHUNK_INDEX ||
	    trailer.index_offset + chunk_size_bytes(&header) != end)
		return false;
	*index_offset_out = trailer.index_offset;
	err = load_bytes(reader, trailer.index_offset + sizeof(header), header.data_bytes,
			 header.data_checksum);
	return !err;
}

static struct err *list_from_index(struct reader *reader, uint64_t index_offset)
{
	struct cursor index = cursor_over(reader->packed.items, reader->packed.count);
	struct chunk chunk = { .file_offset = sizeof(struct file_header) };
	while (cursor_read(&index, sizeof(chunk.header), &chunk.header)) {
		TRY(add_chunk(reader, &chunk));
		chunk.file_offset += chunk_size_bytes(&chunk.header);
	}
	if (chunk.file_offset != index_offset)
		return err_new(ERR_MALFORMED, "is damaged: its index does not fit its chunks");
	reader->is_complete = true;
	return NULL;
}

/* A header that is not sound ends the list: after a power cut, a file may end in zeroes. */
static struct err *list_from_headers(struct reader *reader, uint64_t size_bytes)
{
	struct chunk chunk = { .file_offset = sizeof(struct file_header) };
	while (size_bytes - chunk.file_offset >= sizeof(chunk.header)) {
		TRY(err_wrap(io_read_at(reader->fd, chunk.file_offset, sizeof(chunk.header),
					&chunk.header),
			     "is unreadable"));
		if (!is_sound(&chunk.header) ||
		    chunk_size_bytes(&chunk.header) > size_bytes - chunk.file_offset)
			break;
		TRY(add_chunk(reader, &chunk));
		chunk.file_offset += chunk_size_bytes(&chunk.header);
	}
	return NULL;
}

static struct err *add_part(struct reader *reader, const struct chunk *chunk)
{
	if (reader->parts.count == READER_MAX_PARTS || chunk->header.data_bytes > 1 << 16)
		return err_new(ERR_MALFORMED, "is damaged in its list of merged files");
	TRY(reader_load_packed(reader, chunk));
	size_t size_bytes = reader->packed.count;
	const char *name = arena_copy(&reader->arena, reader->packed.items, size_bytes);
	if (!name)
		return err_no_memory();
	const char *fault = name + MIN(strlen(name) + 1, size_bytes);
	reader->is_complete &= !*fault;
	return vec_push(&reader->parts, (struct reader_part){ .name = name, .fault = fault });
}

/* Takes the marks of a merged file out of the list of chunks. */
static struct err *list_parts(struct reader *reader)
{
	bool was_closed = reader->is_complete;
	if (!reader->chunks.count || reader->chunks.items->header.table != CHUNK_PART)
		TRY(vec_push(&reader->parts, (struct reader_part){ .name = "", .fault = "" }));
	size_t kept = 0;
	VEC_FOR(chunk, &reader->chunks) {
		if (chunk->header.table == CHUNK_PART) {
			TRY(add_part(reader, chunk));
			continue;
		}
		chunk->part = reader->parts.count - 1;
		reader->chunks.items[kept++] = *chunk;
	}
	reader->chunks.count = kept;
	struct reader_part *last = &reader->parts.items[reader->parts.count - 1];
	if (!was_closed)
		last->fault = "is cut short";
	last->is_growing = reader->is_growing &= !was_closed;
	return NULL;
}

struct err *reader_open(int fd, struct reader *reader_out)
{
	return reader_open_run(fd, 0, reader_out);
}

struct err *reader_open_run(int fd, size_t run, struct reader *reader_out)
{
	AUTO(reader_close) struct reader reader = { .fd = fd };
	/* Before the size is read, so that a file that is closed in between counts as complete. */
	struct flock lock = { .l_type = F_RDLCK, .l_start = GROWTH_LOCK_OFFSET };
	reader.is_growing = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
	struct stat status;
	if (fstat(fd, &status) < 0)
		return err_os(errno, "is unreadable");
	if (!S_ISREG(status.st_mode))
		return err_new(ERR_MALFORMED, "is a %s, not a recording",
			       S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
	TRY(check_file_header(fd, status.st_size));

	uint64_t index_offset = 0;
	if (load_index(&reader, status.st_size, &index_offset))
		TRY(list_from_index(&reader, index_offset));
	else
		TRY(list_from_headers(&reader, status.st_size));
	TRY(runs_choose(&reader, run));
	TRY(list_parts(&reader));
	*reader_out = reader;
	reader = (struct reader){ .fd = -1 };
	return NULL;
}

/* A recorder that drops the start of its file lets go of the old one, perhaps just now. */
static bool was_replaced(const struct reader *reader, const char *path)
{
	struct stat held, named;
	return !reader->is_complete && !reader->is_growing && fstat(reader->fd, &held) == 0 &&
	       stat(path, &named) == 0 && held.st_ino != named.st_ino;
}

struct err *reader_open_path(const char *path, size_t run, bool *is_absent_out,
			     struct reader *reader_out)
{
	enum { ATTEMPTS = 3 };
	for (int attempt = 1;; attempt++) {
		/* Opening a pipe that nobody writes to would block. */
		int fd = io_open(path, O_RDONLY | O_NONBLOCK);
		if ((*is_absent_out = fd < 0))
			return err_os(errno, "cannot be opened");
		TRY(reader_open_run(fd, run, reader_out));
		if (attempt == ATTEMPTS || !was_replaced(reader_out, path))
			return NULL;
		reader_close(reader_out);
	}
}

void reader_close(struct reader *reader)
{
	VEC_FOR(part, &reader->parts)
		if (part->held_fd > 0)
			fd_release(&part->held_fd);
	fd_release(&reader->fd);
	vec_deinit(&reader->chunks);
	vec_deinit(&reader->parts);
	vec_deinit(&reader->runs);
	arena_deinit(&reader->arena);
	vec_deinit(&reader->packed);
	block_codec_deinit(&reader->codec);
}

struct err *reader_damaged(const struct chunk *chunk, struct err *cause)
{
	return err_wrap(cause,
			"is damaged at byte %" PRIu64 " (`head -c %" PRIu64
			"` keeps the part before, which opens)",
			chunk->file_offset, chunk->file_offset);
}

static const char *path_of(const struct reader *reader, const struct chunk *chunk)
{
	return chunk->part < reader->parts.count ? reader->parts.items[chunk->part].path : NULL;
}

/* A folder may have more files than a process may have descriptors. */
static struct err *open_file_of(struct reader *reader, const struct chunk *chunk)
{
	const char *path = path_of(reader, chunk);
	if (path == reader->open_path)
		return NULL;
	int held_fd = reader->parts.items[chunk->part].held_fd;
	int fd = held_fd > 0 ? fcntl(held_fd, F_DUPFD_CLOEXEC, 0)
			     : io_open(path, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return err_os(errno, "has a file that no longer opens, %s", io_base_name(path));
	fd_release(&reader->fd);
	reader->fd = fd;
	reader->open_path = path;
	return NULL;
}

static struct err *blame_file(const struct reader *reader, const struct chunk *chunk,
			      struct err *cause)
{
	AUTO(err_release) struct err *err = reader_damaged(chunk, cause);
	if (!err || !path_of(reader, chunk) || err_code(err) == ERR_NO_MEMORY)
		return TAKE(err);
	return err_new(err_code(err), "holds %s, which %s", io_base_name(path_of(reader, chunk)),
		       err_message(err));
}

static struct err *load_both_blocks(struct reader *reader, const struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;
	if (MAX(header->zoom_bytes, header->data_bytes) > CHUNK_MAX_BLOCK_BYTES)
		return err_new(ERR_MALFORMED, "a block is too large");
	struct bytes *packed = &reader->packed;
	TRY(vec_reserve(packed, chunk_size_bytes(header)));
	packed->count = chunk_size_bytes(header) - sizeof(*header);
	TRY(io_read_at(reader->fd, chunk->file_offset + sizeof(*header), packed->count,
		       packed->items));
	if (chunk_checksum(packed->items, header->zoom_bytes) != header->zoom_checksum ||
	    chunk_checksum(packed->items + header->zoom_bytes, header->data_bytes) !=
		    header->data_checksum)
		return err_new(ERR_MALFORMED, "a checksum is wrong");
	return NULL;
}

struct err *reader_load_packed(struct reader *reader, const struct chunk *chunk)
{
	TRY(open_file_of(reader, chunk));
	return blame_file(reader, chunk, load_both_blocks(reader, chunk));
}

static struct err *load_block(struct reader *reader, const struct chunk *chunk, bool is_zoom,
			      struct cells *cells, struct cursor *tail_out)
{
	const struct chunk_header *header = &chunk->header;
	uint64_t offset = chunk->file_offset + sizeof(*header) + (is_zoom ? 0 : header->zoom_bytes);
	size_t size = is_zoom ? header->zoom_bytes : header->data_bytes;
	if (size > CHUNK_MAX_BLOCK_BYTES)
		return err_new(ERR_MALFORMED, "a block is too large");
	TRY(load_bytes(reader, offset, size,
		       is_zoom ? header->zoom_checksum : header->data_checksum));

	unsigned columns = MAX(schema_of(is_zoom ? TABLE_ZOOM : header->table)->column_count, 1);
	TRY(block_unpack(&reader->codec, cursor_over(reader->packed.items, size), columns, cells,
			 tail_out));
	if (!is_zoom && cells->count != (size_t)header->rows * columns)
		return err_new(ERR_MALFORMED, "a chunk has the wrong number of rows");
	return NULL;
}

struct err *reader_load(struct reader *reader, const struct chunk *chunk, struct cells *cells,
			struct cursor *tail_out)
{
	TRY(open_file_of(reader, chunk));
	return blame_file(reader, chunk, load_block(reader, chunk, false, cells, tail_out));
}

struct err *reader_load_zoom(struct reader *reader, const struct chunk *chunk, struct cells *cells)
{
	struct cursor tail;
	TRY(open_file_of(reader, chunk));
	return blame_file(reader, chunk, load_block(reader, chunk, true, cells, &tail));
}
