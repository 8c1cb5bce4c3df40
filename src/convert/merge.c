#include "convert/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/sink.h"

/* Where chunks go: to a sink, or else to a stretch of a file that others write too. */
struct target {
	struct sink *sink;
	int fd;
	uint32_t first_segment;
	VEC(struct chunk_header) index;
};

static void target_deinit(struct target *target)
{
	fd_release(&target->fd);
	vec_deinit(&target->index);
}

static struct err *append(struct target *target, struct chunk_header header, const void *payload)
{
	header.segment += header.table == CHUNK_PART ? 0 : target->first_segment;
	header.checksum = chunk_header_checksum(&header);
	if (target->sink) {
		sink_append(target->sink, &header, payload);
		return NULL;
	}
	TRY(vec_push(&target->index, header));
	TRY(io_write(target->fd, &header, sizeof(header)));
	return io_write(target->fd, payload, chunk_size_bytes(&header) - sizeof(header));
}

static struct err *mark_part(struct target *target, const struct reader_part *part)
{
	AUTO(vec_deinit) struct bytes texts = { 0 };
	TRY(vec_append(&texts, part->name, strlen(part->name) + 1));
	TRY(vec_append(&texts, part->fault, strlen(part->fault) + 1));
	return append(
		target,
		(struct chunk_header){ .table = CHUNK_PART,
				       .data_bytes = texts.count,
				       .zoom_checksum = chunk_checksum(texts.items, 0),
				       .data_checksum = chunk_checksum(texts.items, texts.count) },
		texts.items);
}

static struct err *copy(struct reader *reader, struct target *target)
{
	size_t next = 0;
	for (size_t part = 0; part < reader->parts.count; part++) {
		TRY(mark_part(target, &reader->parts.items[part]));
		for (; next < reader->chunks.count && reader->chunks.items[next].part == part;
		     next++) {
			AUTO(err_release)
			struct err *err = reader_load_packed(reader, &reader->chunks.items[next]);
			if (err)
				return err_new(err_code(err), "the job %s", err_message(err));
			TRY(append(target, reader->chunks.items[next].header,
				   reader->packed.items));
		}
	}
	return NULL;
}

/* What copying some files will add to the result. */
struct share {
	uint64_t files, faulty_files, size_bytes, chunks, segments;
	uint64_t listed_files, failures; /* of a team's member */
};

static struct share share_of(const struct reader *reader)
{
	struct share share = { reader->parts.count,
			       .chunks = reader->parts.count + reader->chunks.count };
	VEC_FOR(part, &reader->parts) {
		share.faulty_files += *part->fault != 0;
		share.size_bytes +=
			sizeof(struct chunk_header) + strlen(part->name) + strlen(part->fault) + 2;
	}
	VEC_FOR(chunk, &reader->chunks) {
		share.size_bytes += chunk_size_bytes(&chunk->header);
		share.segments = MAX(share.segments, chunk->header.segment);
	}
	return share;
}

static struct err *check_total(struct share all, struct merge_result *result_out)
{
	if (all.chunks == all.files)
		return err_new(ERR_MALFORMED, "none of the files holds a recording");
	if (all.files > READER_MAX_PARTS || all.chunks > UINT32_MAX / sizeof(struct chunk_header))
		return err_new(ERR_UNSUPPORTED,
			       "there are too many files or chunks for one recording");
	*result_out = (struct merge_result){ all.files, all.faulty_files, all.size_bytes };
	return NULL;
}

struct err *merge_files(const struct file_list *inputs, int fd, const char *path,
			struct merge_result *result_out)
{
	struct target target = { .fd = -1 };
	TRY(sink_open(fd, path, &target.sink));
	AUTO(reader_close) struct reader reader = { .fd = -1 };
	struct err *err = folder_open(inputs->paths.items, inputs->paths.count, &reader);
	if (!err)
		err = check_total(share_of(&reader), result_out);
	if (!err)
		err = copy(&reader, &target);
	err_keep_first(&err, sink_close(target.sink));
	return err;
}

/* Sums the members' shares: those of all, and of the ones before this. Consumes `failure`. */
static struct err *agree(const struct team *team, struct err *failure, struct share own,
			 struct share *before_out, struct share *all_out)
{
	AUTO(err_release) struct err *err = failure;
	AUTO(mem_release) struct share *shares = mem_alloc(team->size, sizeof(*shares));
	if (!shares)
		return err_no_memory();
	own.failures = err != NULL;
	team_gather(team, &own, sizeof(own), shares);
	struct share all = { 0 };
	for (int rank = 0; rank < team->size; rank++) {
		if (rank == team->rank)
			*before_out = all;
		all.files += shares[rank].files;
		all.faulty_files += shares[rank].faulty_files;
		all.size_bytes += shares[rank].size_bytes;
		all.chunks += shares[rank].chunks;
		all.segments += shares[rank].segments;
		if (!err && shares[rank].failures)
			err = err_new(ERR_ELSEWHERE, "rank %d failed", rank);
	}
	for (int rank = 0; !err && rank < team->size; rank++)
		if (shares[rank].listed_files != own.listed_files)
			err = err_new(ERR_NOT_FOUND, "the ranks do not all see the same files");
	*all_out = all;
	return TAKE(err);
}

static struct err *seek(int fd, uint64_t file_offset)
{
	return lseek(fd, (off_t)file_offset, SEEK_SET) < 0 ? err_os(errno, "cannot seek") : NULL;
}

/* Writes a member's chunks, and their headers into the index. */
static struct err *write_share(struct reader *reader, const char *path, struct share before,
			       struct share all)
{
	AUTO(target_deinit)
	struct target target = { .fd = io_open(path, O_WRONLY), .first_segment = before.segments };
	if (target.fd < 0)
		return err_os(errno, "cannot open %s", path);
	TRY(seek(target.fd, sizeof(struct file_header) + before.size_bytes));
	TRY(copy(reader, &target));
	TRY(seek(target.fd, sizeof(struct file_header) + all.size_bytes +
				    (1 + before.chunks) * sizeof(struct chunk_header)));
	TRY(io_write(target.fd, target.index.items,
		     target.index.count * sizeof(struct chunk_header)));
	int fd = target.fd;
	target.fd = -1;
	return close(fd) < 0 ? err_os(errno, "cannot write %s", path) : NULL;
}

/* Until this, the file has no header and does not pass for a recording. */
static struct err *seal(const char *path, struct share all)
{
	AUTO(fd_release) int fd = io_open(path, O_RDWR);
	if (fd < 0)
		return err_os(errno, "cannot open %s", path);
	AUTO(mem_release) struct chunk_header *index = mem_alloc(all.chunks, sizeof(*index));
	if (!index)
		return err_no_memory();
	uint64_t index_offset = sizeof(struct file_header) + all.size_bytes;
	TRY(io_read_at(fd, index_offset + sizeof(*index), all.chunks * sizeof(*index), index));
	struct chunk_header header = chunk_index_header(index, all.chunks);
	struct file_header start = chunk_file_header();
	struct file_trailer end = chunk_file_trailer(index_offset);
	TRY(seek(fd, index_offset));
	TRY(io_write(fd, &header, sizeof(header)));
	TRY(seek(fd, index_offset + chunk_size_bytes(&header)));
	TRY(io_write(fd, &end, sizeof(end)));
	TRY(seek(fd, 0));
	TRY(io_write(fd, &start, sizeof(start)));
	return fsync(fd) < 0 ? err_os(errno, "cannot write %s", path) : NULL;
}

struct err *merge_together(const struct team *team, struct err *failure,
			   const struct file_list *inputs, const char *path,
			   struct merge_result *result_out)
{
	size_t count = inputs->paths.count, first = count * team->rank / team->size,
	       end = count * (team->rank + 1) / team->size;
	AUTO(reader_close) struct reader reader = { .fd = -1 };
	if (!failure && first < end)
		failure = folder_open(inputs->paths.items + first, end - first, &reader);
	struct share own = share_of(&reader), before = { 0 }, all = { 0 };
	own.listed_files = count;
	TRY(agree(team, failure, own, &before, &all));
	TRY(check_total(all, result_out));
	TRY(agree(team, write_share(&reader, path, before, all), own, &before, &all));
	return team->rank == 0 ? seal(path, all) : NULL;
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

struct err *merge_add_run(struct sink *sink, struct reader *reader, struct run_mark mark)
{
	struct target target = { .sink = sink, .fd = -1 };
	mark.size_bytes = share_of(reader).size_bytes;
	/* A reader that knows nothing of runs would add them up. */
	TRY(append(&target,
		   (struct chunk_header){ .table = CHUNK_RUN,
					  .flags = CHUNK_REQUIRED,
					  .data_bytes = sizeof(mark),
					  .zoom_checksum = chunk_checksum(&mark, 0),
					  .data_checksum = chunk_checksum(&mark, sizeof(mark)) },
		   &mark));
	return copy(reader, &target);
}
