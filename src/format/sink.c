#include "format/sink.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/chunk.h"

struct sink {
	int fd;
	char *path;
	atomic_bool has_failed; /* a hint for writers; `err` is the truth */
	atomic_uint segments;
	pthread_mutex_t lock; /* guards the rest */
	struct err *err;
	uint64_t size_bytes;
	VEC(struct chunk_header) index;
};

static void fail_locked(struct sink *sink, struct err *err)
{
	if (err_keep_first(&sink->err, err))
		sink->has_failed = true;
}

static void put(struct sink *sink, const void *bytes, size_t size_bytes)
{
	if (!sink->err)
		fail_locked(sink, io_write(sink->fd, bytes, size_bytes));
	sink->size_bytes += size_bytes;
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

	struct file_header header = chunk_file_header();
	put(sink, &header, sizeof(header));
	if (sink->err)
		return sink_close(sink);
	*sink_out = sink;
	return NULL;
}

uint32_t sink_new_segment(struct sink *sink)
{
	return ++sink->segments;
}

void sink_append(struct sink *sink, const struct chunk_header *header, const void *payload)
{
	pthread_mutex_lock(&sink->lock);
	fail_locked(sink, vec_push(&sink->index, *header));
	put(sink, header, sizeof(*header));
	put(sink, payload, chunk_size_bytes(header) - sizeof(*header));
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
	struct err *err = err_wrap(sink->err, "%s", sink->path ? sink->path : "");
	pthread_mutex_destroy(&sink->lock);
	vec_deinit(&sink->index);
	mem_free(sink->path);
	mem_free(sink);
	return err;
}
