#include "convert/perf/records.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/io.h"
#include "base/mem.h"
#include "convert/perf/fields.h"
#include "convert/sorter.h"
#include "convert/trace.h"

enum {
	RECORD_FIRST_OWN = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_END_OF_ROUND = 68,
	RECORD_HARDWARE_TRACE = 71,
	RECORD_PACKED = 81,
	RECORD_PACKED_WITH_SIZE = 83,
};

enum {
	PIECE_BYTES = 1 << 18,
	LEAST_BATCH_BYTES = 1 << 20,
	/* zstd makes a copy of a stack some 50 to 500 times smaller. */
	MAX_RATIO = 5000,
};

/* Bytes that are cut into records. */
struct stream {
	struct bytes rest;
	uint64_t skipped_bytes; /* that are yet to come: what follows a record, outside its size */
	uint64_t offset;	/* of `rest` */
};

struct reading {
	struct records *records;
	struct stream outer, inner;
	ZSTD_DStream *zstd;
	uint64_t packed_bytes;
	struct sorter queue;
	size_t queued_bytes, batch_bytes;
	int64_t last_ns, latest_ns, settled_ns;
};

struct queued {
	int64_t time_ns;
	struct perf_event_header head; /* the rest of the record follows */
};

static void reading_deinit(struct reading *reading)
{
	vec_deinit(&reading->outer.rest);
	vec_deinit(&reading->inner.rest);
	ZSTD_freeDStream(reading->zstd);
	sorter_deinit(&reading->queue);
}

static struct err *enqueue(struct reading *reading, const struct queued *start, const void *rest)
{
	size_t rest_bytes = start->head.size - sizeof(start->head);
	void *room = NULL;
	TRY(sorter_add(&reading->queue, (struct sort_key){ start->time_ns, 0 },
		       sizeof(*start) + rest_bytes, &room));
	memcpy(mempcpy(room, start, sizeof(*start)), rest, rest_bytes);
	reading->queued_bytes += start->head.size;
	return NULL;
}

static struct err *deliver(struct reading *reading, int64_t until_ns)
{
	struct records *records = reading->records;
	AUTO(sorter_deinit) struct sorter batch = reading->queue;
	reading->queue = (struct sorter){ 0 };
	reading->queued_bytes = 0;
	while (!sink_failed(records->import->sink)) {
		const void *next = NULL;
		TRY(sorter_next(&batch, &next));
		const struct queued *record = next;
		if (!record)
			break;
		struct cursor rest =
			cursor_over(record + 1, record->head.size - sizeof(record->head));
		TRY(record->time_ns > until_ns
			    ? enqueue(reading, record, rest.at)
			    : records->take(records->context, &record->head, rest));
	}
	reading->batch_bytes = 2 * reading->queued_bytes;
	return NULL;
}

/* What a round brings is later than all that came two rounds before. */
static struct err *end_round(struct reading *reading)
{
	int64_t settled_ns = reading->settled_ns;
	reading->settled_ns = reading->latest_ns;
	bool is_due = reading->queued_bytes > MAX(reading->batch_bytes, LEAST_BATCH_BYTES);
	return is_due && !reading->records->header->is_folder ? deliver(reading, settled_ns) : NULL;
}

static struct err *take_kernels(struct reading *reading, const struct perf_event_header *head,
				struct cursor record)
{
	struct records *records = reading->records;
	struct cursor rest = record;
	struct fields fields;
	fields_read(records->header, head->type, &rest, &fields);
	int64_t time_ns = fields.time_ns < TRACE_MAX_TIME_NS ? (int64_t)fields.time_ns : 0;
	if (time_ns) {
		reading->last_ns = time_ns;
		reading->latest_ns = MAX(reading->latest_ns, time_ns);
		records->first_ns = records->first_ns ? MIN(records->first_ns, time_ns) : time_ns;
	}
	/* One without a time keeps its place in the file. */
	return enqueue(reading, &(struct queued){ reading->last_ns, *head }, record.at);
}

static struct err *feed(struct reading *reading, struct stream *stream, struct cursor piece);

/* All packed records of a file are pieces of one zstd stream. */
/* NOLINTNEXTLINE(misc-no-recursion): what is unpacked is not unpacked again. */
static struct err *unpack(struct reading *reading, struct cursor packed)
{
	if (!reading->zstd && !(reading->zstd = ZSTD_createDStream()))
		return err_no_memory();
	reading->packed_bytes += cursor_left(&packed);
	ZSTD_inBuffer in = { packed.at, cursor_left(&packed), 0 };
	uint8_t piece[PIECE_BYTES / 4];
	for (bool is_full = false; (is_full || in.pos < in.size) && !reading->records->fault;) {
		ZSTD_outBuffer out = { piece, sizeof(piece), 0 };
		if (ZSTD_isError(ZSTD_decompressStream(reading->zstd, &out, &in)))
			reading->records->fault = "its compressed data is damaged";
		is_full = out.pos == out.size;
		TRY(feed(reading, &reading->inner, cursor_over(piece, out.pos)));
		if (reading->inner.offset > INPUT_FREE_BYTES &&
		    reading->inner.offset / MAX_RATIO > reading->packed_bytes)
			return err_new(ERR_UNSUPPORTED,
				       "it unpacks to over %d times its size, as no profile does",
				       MAX_RATIO);
	}
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static struct err *take(struct reading *reading, struct stream *stream,
			const struct perf_event_header *head, struct cursor record)
{
	switch (head->type) {
	case RECORD_TRACING_DATA:
		stream->skipped_bytes = align_up(cursor_u32(&record), 8);
		return NULL;
	case RECORD_HARDWARE_TRACE:
		reading->records->has_hardware_trace = true;
		stream->skipped_bytes = cursor_u64(&record);
		return NULL;
	case RECORD_END_OF_ROUND:
		return end_round(reading);
	case RECORD_PACKED:
	case RECORD_PACKED_WITH_SIZE:
		if (head->type == RECORD_PACKED_WITH_SIZE)
			record = cursor_slice(&record, cursor_u64(&record));
		return stream == &reading->inner ? NULL : unpack(reading, record);
	default:
		return head->type < RECORD_FIRST_OWN
			       ? take_kernels(reading, head, record)
			       : header_take_record(reading->records->header, head, record);
	}
}

/* Takes the whole records at the start of `bytes`, and steps over them. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static struct err *take_whole(struct reading *reading, struct stream *stream, struct cursor *bytes)
{
	struct records *records = reading->records;
	while (!records->fault) {
		size_t skipped_bytes = MIN(stream->skipped_bytes, cursor_left(bytes));
		cursor_take(bytes, skipped_bytes);
		stream->skipped_bytes -= skipped_bytes;
		stream->offset += skipped_bytes;
		struct cursor next = *bytes;
		struct perf_event_header head;
		if (!cursor_read(&next, sizeof(head), &head))
			break;
		if (head.size < sizeof(head) || !head.type || head.type > UINT8_MAX) {
			records->fault = arena_printf(&records->import->arena,
						      "it is damaged at byte %" PRIu64,
						      reading->outer.offset);
			return records->fault ? NULL : err_no_memory();
		}
		struct cursor record = cursor_slice(&next, head.size - sizeof(head));
		if (record.failed)
			break;
		TRY(take(reading, stream, &head, record));
		stream->offset += head.size;
		*bytes = next;
	}
	return NULL;
}

/* Only a record that lies in two pieces is copied. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static struct err *feed(struct reading *reading, struct stream *stream, struct cursor piece)
{
	struct bytes *rest = &stream->rest;
	while (rest->count && cursor_left(&piece) && !reading->records->fault) {
		struct perf_event_header head = { .size = sizeof(head) };
		if (rest->count >= sizeof(head))
			memcpy(&head, rest->items, sizeof(head));
		size_t more = MIN(head.size - rest->count, cursor_left(&piece));
		TRY(vec_append(rest, cursor_take(&piece, more), more));
		struct cursor joined = cursor_over(rest->items, rest->count);
		TRY(take_whole(reading, stream, &joined));
		rest->count = cursor_left(&joined);
	}
	TRY(take_whole(reading, stream, &piece));
	return reading->records->fault ? NULL : vec_append(rest, piece.at, cursor_left(&piece));
}

static bool goes_on(const struct reading *reading)
{
	return !reading->records->fault && !sink_failed(reading->records->import->sink);
}

static void end_file(struct reading *reading)
{
	reading->records->header->is_cut |= reading->outer.rest.count ||
					    reading->outer.skipped_bytes ||
					    reading->inner.rest.count;
	reading->outer.rest.count = reading->inner.rest.count = 0;
	reading->outer.skipped_bytes = reading->inner.skipped_bytes = 0;
	ZSTD_freeDStream(TAKE(reading->zstd));
}

static struct err *read_range(struct reading *reading, int fd, uint64_t offset, uint64_t size_bytes)
{
	AUTO(mem_release) uint8_t *piece = mem_resize(NULL, PIECE_BYTES, 1);
	if (!piece)
		return err_no_memory();
	reading->outer.offset = offset;
	for (uint64_t done = 0; done < size_bytes && goes_on(reading); done += PIECE_BYTES) {
		size_t piece_bytes = MIN(size_bytes - done, PIECE_BYTES);
		TRY(io_read_at(fd, offset + done, piece_bytes, piece));
		TRY(feed(reading, &reading->outer, cursor_over(piece, piece_bytes)));
		import_progress(reading->records->import, IMPORT_READING, (int64_t)done,
				(int64_t)size_bytes);
	}
	end_file(reading);
	return NULL;
}

/* With --threads, the samples are in data.0, data.1 and so on, beside the file "data". */
static struct err *read_siblings(struct reading *reading)
{
	const char *first = reading->records->import->path;
	for (int number = 0; goes_on(reading); number++) {
		AUTO(mem_release) char *path = mem_printf("%s.%d", first ? first : "", number);
		if (!path)
			return err_no_memory();
		AUTO(fd_release) int fd = first ? io_open(path, O_RDONLY | O_NONBLOCK) : -1;
		if (fd < 0 && !number)
			return err_new(ERR_NOT_FOUND, "it is one file of `perf record --threads`; "
						      "name the whole folder");
		struct stat status;
		if (fd < 0 || fstat(fd, &status) < 0)
			return errno == ENOENT ? NULL : err_os(errno, "cannot open %s", path);
		TRY(read_range(reading, fd, 0, status.st_size));
	}
	return NULL;
}

static struct err *read_file(struct reading *reading)
{
	struct header *header = reading->records->header;
	int fd = -1;
	uint64_t size_bytes = 0;
	TRY(input_as_file(&reading->records->import->input, &fd, &size_bytes));
	TRY(header_load(header, fd, size_bytes));
	TRY(read_range(reading, fd, header->data_offset, header->data_bytes));
	return header->is_folder ? read_siblings(reading) : NULL;
}

static struct err *read_pipe(struct reading *reading)
{
	struct import *import = reading->records->import;
	reading->outer.skipped_bytes = HEADER_PIPE_BYTES;
	while (cursor_left(&import->input.piece) && goes_on(reading)) {
		TRY(feed(reading, &reading->outer, import->input.piece));
		import_progress(import, IMPORT_READING, input_done_bytes(&import->input),
				import->input.size_bytes);
		TRY(input_advance(&import->input));
	}
	end_file(reading);
	return NULL;
}

struct err *records_read(struct records *records)
{
	AUTO(reading_deinit) struct reading reading = { .records = records };
	struct cursor start = records->import->input.piece;
	cursor_u64(&start);
	TRY(cursor_u64(&start) == HEADER_PIPE_BYTES ? read_pipe(&reading) : read_file(&reading));
	if (!records->fault && (records->header->is_cut || records->import->input.is_cut))
		records->fault = "the file is cut short, or perf was killed";
	return deliver(&reading, INT64_MAX);
}
