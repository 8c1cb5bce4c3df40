#include "format/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/schema.h"

struct sink {
	bool is_fleeting;
	char *path;
	struct sink *original;	/* of a draft */
	atomic_bool has_failed; /* a hint for writers; `err` is the truth */
	atomic_uint segments;
	pthread_mutex_t lock; /* guards the rest */
	int fd;
	struct err *err;
	uint64_t size_bytes, chunks, chunk_bytes;
	int64_t refused_rows;
	struct sink_limit limit;
	VEC(struct chunk_header) index;
	VEC(uint32_t) open_segments;
	struct bytes copied;
};

static void fail_locked(struct sink *sink, struct err *err)
{
	if (!err_keep_first(&sink->err, err))
		return;
	sink->has_failed = true;
	fcntl(sink->fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK }); /* it grows no more */
}

static void put(struct sink *sink, const void *bytes, size_t size_bytes)
{
	if (!sink->err)
		fail_locked(sink, io_write(sink->fd, bytes, size_bytes));
	sink->size_bytes += size_bytes;
}

/* Unlike flock()'s, this lock is not inherited. Without it, readers only see an incomplete file. */
static void show_growth(int fd)
{
	fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_start = GROWTH_LOCK_OFFSET });
}

static void free_sink(struct sink *sink)
{
	fd_release(&sink->fd);
	pthread_mutex_destroy(&sink->lock);
	err_free(sink->err);
	vec_deinit(&sink->index);
	vec_deinit(&sink->open_segments);
	vec_deinit(&sink->copied);
	mem_free(sink->path);
	mem_free(sink);
}

struct err *sink_open(int fd, const char *path, struct sink **sink_out)
{
	struct sink *sink = mem_alloc(1, sizeof(*sink));
	if (!sink) {
		close(fd);
		return err_no_memory();
	}
	sink->fd = fd;
	sink->path = mem_strdup(path);
	pthread_mutex_init(&sink->lock, NULL);
	if (!sink->path)
		fail_locked(sink, err_no_memory());

	show_growth(fd);
	struct file_header header = chunk_file_header();
	put(sink, &header, sizeof(header));
	if (sink->err)
		return sink_close(sink);
	*sink_out = sink;
	return NULL;
}

uint32_t sink_new_segment(struct sink *sink)
{
	uint32_t segment = ++(sink->original ? sink->original : sink)->segments;
	pthread_mutex_lock(&sink->lock);
	fail_locked(sink, vec_push(&sink->open_segments, segment));
	pthread_mutex_unlock(&sink->lock);
	return segment;
}

void sink_end_segment(struct sink *sink, uint32_t segment)
{
	pthread_mutex_lock(&sink->lock);
	VEC_FOR(open, &sink->open_segments)
		if (*open == segment)
			*open = sink->open_segments.items[--sink->open_segments.count];
	pthread_mutex_unlock(&sink->lock);
}

static uint64_t closed_size_bytes(const struct sink *sink)
{
	return sink->size_bytes + (sink->index.count + 1) * sizeof(struct chunk_header) +
	       sizeof(struct file_trailer);
}

/* Has the lock, but may let go of it for a while. */
static bool admits(struct sink *sink, const struct chunk_header *header)
{
	uint64_t needed_bytes = chunk_size_bytes(header) + sizeof(*header);
	if (sink->limit.events_bytes && table_holds_events(header->table) &&
	    closed_size_bytes(sink) + needed_bytes > sink->limit.events_bytes) {
		sink->refused_rows += header->rows;
		return false;
	}
	for (unsigned attempt = 0; !sink->err && sink->limit.size_bytes &&
				   closed_size_bytes(sink) + needed_bytes > sink->limit.size_bytes;
	     attempt++) {
		struct sink_limit limit = sink->limit;
		pthread_mutex_unlock(&sink->lock);
		bool goes_on =
			limit.make_room && limit.make_room(limit.context, needed_bytes, attempt);
		pthread_mutex_lock(&sink->lock);
		if (!goes_on)
			fail_locked(sink,
				    err_new(ERR_UNSUPPORTED,
					    "its names and symbols need a larger --max-size"));
	}
	return !sink->err;
}

void sink_append(struct sink *sink, const struct chunk_header *header, const void *payload)
{
	pthread_mutex_lock(&sink->lock);
	if (admits(sink, header)) {
		fail_locked(sink, vec_push(&sink->index, *header));
		put(sink, header, sizeof(*header));
		put(sink, payload, chunk_size_bytes(header) - sizeof(*header));
		sink->chunks++;
		sink->chunk_bytes += chunk_size_bytes(header) + sizeof(*header);
	}
	pthread_mutex_unlock(&sink->lock);
}

void sink_fail(struct sink *sink, struct err *err)
{
	if (!err)
		return;
	pthread_mutex_lock(&sink->lock);
	fail_locked(sink, err);
	pthread_mutex_unlock(&sink->lock);
}

void sink_set_fleeting(struct sink *sink)
{
	sink->is_fleeting = true;
}

bool sink_is_fleeting(const struct sink *sink)
{
	return sink->is_fleeting;
}

bool sink_failed(const struct sink *sink)
{
	return sink->has_failed;
}

static void put_index(struct sink *sink)
{
	struct file_trailer trailer = chunk_file_trailer(sink->size_bytes);
	struct chunk_header header = chunk_index_header(sink->index.items, sink->index.count);
	put(sink, &header, sizeof(header));
	put(sink, sink->index.items, header.data_bytes);
	put(sink, &trailer, sizeof(trailer));
}

struct err *sink_close(struct sink *sink)
{
	put_index(sink);
	if (close(sink->fd) < 0)
		fail_locked(sink, err_os(errno, "cannot write"));
	sink->fd = -1;
	struct err *err = err_wrap(TAKE(sink->err), "%s", sink->path ? sink->path : "");
	free_sink(sink);
	return err;
}

void sink_set_limit(struct sink *sink, struct sink_limit limit)
{
	pthread_mutex_lock(&sink->lock);
	sink->limit = limit;
	pthread_mutex_unlock(&sink->lock);
}

struct sink_extent sink_extent(struct sink *sink)
{
	pthread_mutex_lock(&sink->lock);
	struct sink_extent extent = { closed_size_bytes(sink), sink->chunks, sink->chunk_bytes,
				      sink->refused_rows };
	pthread_mutex_unlock(&sink->lock);
	return extent;
}

struct err *sink_allow_reading(struct sink *sink)
{
	struct stat status;
	if (fstat(sink->fd, &status) < 0 || !S_ISREG(status.st_mode))
		return err_new(ERR_USAGE, "--keep-last writes to a plain file, and %s is none",
			       sink->path);
	char own[32];
	snprintf(own, sizeof(own), "/proc/self/fd/%d", sink->fd);
	int fd = io_open(own, O_RDWR | O_APPEND);
	if (fd < 0)
		return err_os(errno, "cannot read %s", sink->path);
	fd_release(&sink->fd);
	show_growth(sink->fd = fd);
	return NULL;
}

struct err *sink_list(struct sink *sink, struct sink_contents *contents)
{
	pthread_mutex_lock(&sink->lock);
	contents->fd = sink->fd;
	contents->chunks = sink->chunks;
	struct err *err =
		sink->err ? err_new(ERR_ELSEWHERE, "the recording has ended")
			  : vec_append(&contents->index, sink->index.items, sink->index.count);
	if (!err)
		err = vec_append(&contents->open_segments, sink->open_segments.items,
				 sink->open_segments.count);
	pthread_mutex_unlock(&sink->lock);
	return err;
}

void sink_contents_deinit(struct sink_contents *contents)
{
	vec_deinit(&contents->index);
	vec_deinit(&contents->open_segments);
}

struct err *sink_open_draft(struct sink *original, const char *path, struct sink **draft_out)
{
	unlink(path);
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return err_os(errno, "cannot create %s", path);
	struct stat status;
	if (fstat(original->fd, &status) == 0)
		fchmod(fd, status.st_mode & 0777);
	struct sink *draft = NULL;
	struct err *err = sink_open(fd, path, &draft);
	if (!draft) {
		unlink(path);
		return err;
	}
	draft->original = original;
	*draft_out = draft;
	return NULL;
}

void sink_copy(struct sink *sink, const struct chunk_header *header, int fd, uint64_t file_offset)
{
	size_t size_bytes = chunk_size_bytes(header);
	if (sink->err)
		return;
	fail_locked(sink, vec_push(&sink->index, *header));
	fail_locked(sink, vec_reserve(&sink->copied, size_bytes));
	if (!sink->err)
		fail_locked(sink, io_read_at(fd, file_offset, size_bytes, sink->copied.items));
	put(sink, sink->copied.items, size_bytes);
}

struct err *sink_adopt(struct sink *sink, struct sink *draft, size_t position, const char *path)
{
	/* Else a power cut could leave the new name on a file without its data. */
	if (!draft->err && fdatasync(draft->fd) < 0)
		fail_locked(draft, err_os(errno, "cannot write"));

	pthread_mutex_lock(&sink->lock);
	if (sink->err)
		fail_locked(draft, err_new(ERR_ELSEWHERE, "the recording has ended"));
	uint64_t file_offset = sizeof(struct file_header);
	for (size_t i = 0; i < sink->index.count; i++) {
		if (i >= position)
			sink_copy(draft, &sink->index.items[i], sink->fd, file_offset);
		file_offset += chunk_size_bytes(&sink->index.items[i]);
	}
	if (!draft->err && rename(draft->path, path) < 0)
		fail_locked(draft, err_os(errno, "cannot replace %s", path));
	struct err *err = TAKE(draft->err);
	if (!err) {
		__auto_type old_index = sink->index;
		int old_fd = sink->fd;
		sink->index = draft->index;
		sink->fd = draft->fd;
		sink->size_bytes = draft->size_bytes;
		draft->index = old_index;
		draft->fd = old_fd;
	}
	pthread_mutex_unlock(&sink->lock);
	if (err)
		unlink(draft->path);
	free_sink(draft);
	return err;
}
