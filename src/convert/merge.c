#include "convert/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/sink.h"

static void append(struct sink *sink, struct chunk_header header, const void *payload,
		   struct merge_result *result)
{
	header.checksum = chunk_header_checksum(&header);
	sink_append(sink, &header, payload);
	result->size_bytes += chunk_size_bytes(&header);
}

static struct err *mark_part(struct sink *sink, const struct reader_part *part,
			     struct merge_result *result)
{
	AUTO(vec_deinit) struct bytes texts = { 0 };
	TRY(vec_append(&texts, part->name, strlen(part->name) + 1));
	TRY(vec_append(&texts, part->fault, strlen(part->fault) + 1));
	append(sink,
	       (struct chunk_header){ .table = CHUNK_PART,
				      .data_bytes = texts.count,
				      .zoom_checksum = chunk_checksum(texts.items, 0),
				      .data_checksum = chunk_checksum(texts.items, texts.count) },
	       texts.items, result);
	result->files++;
	result->faulty_files += *part->fault != 0;
	return NULL;
}

static struct err *copy(const struct file_list *inputs, struct sink *sink,
			struct merge_result *result)
{
	AUTO(reader_close) struct reader reader = { .fd = -1 };
	TRY(folder_open(inputs->paths.items, inputs->paths.count, &reader));
	if (!reader.chunks.count)
		return err_new(ERR_MALFORMED, "none of the files holds a recording");
	size_t next = 0;
	for (size_t part = 0; part < reader.parts.count && !sink_failed(sink); part++) {
		TRY(mark_part(sink, &reader.parts.items[part], result));
		for (; next < reader.chunks.count && reader.chunks.items[next].part == part;
		     next++) {
			AUTO(err_release)
			struct err *err = reader_load_packed(&reader, &reader.chunks.items[next]);
			if (err)
				return err_new(err_code(err), "the job %s", err_message(err));
			append(sink, reader.chunks.items[next].header, reader.packed.items, result);
		}
	}
	return NULL;
}

struct err *merge_files(const struct file_list *inputs, int fd, const char *path,
			struct merge_result *result_out)
{
	struct sink *sink = NULL;
	TRY(sink_open(fd, path, &sink));
	struct merge_result result = { 0 };
	struct err *err = copy(inputs, sink, &result);
	err_keep_first(&err, sink_close(sink));
	if (!err)
		*result_out = result;
	return err;
}

struct err *merge_folder(const char *folder, const char *path, struct merge_result *result_out)
{
	AUTO(file_list_deinit) struct file_list inputs = { 0 };
	TRY(file_list_add(&inputs, folder));
	AUTO(mem_release) char *draft = mem_printf("%s.%d.part", path, getpid());
	if (!draft)
		return err_no_memory();
	int fd = io_open(draft, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return err_os(errno, "cannot create %s", draft);
	struct err *err = merge_files(&inputs, fd, path, result_out);
	if (!err && rename(draft, path) < 0)
		err = err_os(errno, "cannot create %s", path);
	if (err)
		unlink(draft);
	return err;
}
