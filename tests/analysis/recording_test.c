/* From the writer to the page, on a small recording whose every number is known. */
#include <errno.h>
#include <locale.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "export/export.h"
#include "format/keys.h"
#include "format/writer.h"
#include "model/scan.h"
#include "present/listing.h"
#include "present/page.h"
#include "present/page_json.h"
#include "present/rows.h"
#include "support/test.h"

enum { START_NS = 5000000, GPU_OFFSET_NS = 700000000 };

/* Counts down to the one allocation or write that fails; below 0, none does. */
static long until_failure = -1;

static bool fails_now(void)
{
	return until_failure >= 0 && until_failure-- == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_mem_alloc(size_t count, size_t size);
void *__real_mem_resize(void *block, size_t count, size_t size);
ssize_t __real_write(int fd, const void *bytes, size_t size);

void *__wrap_mem_alloc(size_t count, size_t size)
{
	return fails_now() ? NULL : __real_mem_alloc(count, size);
}

void *__wrap_mem_resize(void *block, size_t count, size_t size)
{
	return fails_now() ? NULL : __real_mem_resize(block, count, size);
}

ssize_t __wrap_write(int fd, const void *bytes, size_t size)
{
	if (!fails_now())
		return __real_write(fd, bytes, size);
	errno = ENOSPC;
	return -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* With a seed, one cell in twenty is replaced by nonsense before it is written. */
struct author {
	struct writer *writer;
	uint64_t seed;
};

static void spoil(struct author *author, enum table table, int64_t *row)
{
	static const int64_t nonsense[] = {
		0, 1, -1, 7, 1 << 20, INT64_MAX, INT64_MIN, UINT32_MAX
	};
	const struct table_schema *schema = schema_of(table);
	for (unsigned i = 0; author->seed && i < schema->column_count; i++)
		if (test_random(&author->seed) % 20 == 0)
			row[i] =
				schema->columns[i].refers_to
					? 0
					: nonsense[test_random(&author->seed) % COUNT_OF(nonsense)];
}

static int64_t put(struct author *author, enum table table, void *row)
{
	spoil(author, table, row);
	if (schema_of(table)->is_dictionary)
		return writer_intern(author->writer, table, row);
	writer_add(author->writer, table, row);
	return 0;
}

static int64_t call(struct author *author, int64_t parent, const char *name, int64_t address)
{
	struct writer *writer = author->writer;
	int64_t file = writer_text(writer, "/home/app.cu");
	int64_t module = put(author, TABLE_MODULES,
			     &(struct module_row){ .kind = MODULE_ELF,
						   .path = writer_text(writer, "/home/app") });
	int64_t function = put(author, TABLE_FUNCTIONS,
			       &(struct function_row){ .name = writer_text(writer, name),
						       .module = module,
						       .file = file,
						       .line = address,
						       .address = address,
						       .size_bytes = 2 });
	int64_t frame = put(author, TABLE_FRAMES,
			    &(struct frame_row){ .module = module, .address = address });
	put(author, TABLE_LOCATIONS,
	    &(struct location_row){ frame, 0, function, file, address + 1 });
	for (int i = 0; i < 2; i++)
		put(author, TABLE_INSTRUCTIONS,
		    &(struct instruction_row){ function, address + i, 1, .flow = i,
					       .distance = -i });
	return writer_stack(writer, parent, frame);
}

/*
 * Of 10,000 ns: prepare() computes until 4,000; a copy runs until 5,000 and a kernel until 8,000,
 * on a clock of their own, while main() spins; then nothing runs. Each flush starts a segment.
 */
static void write_rows(struct author *author)
{
	struct writer *writer = author->writer;
	writer_limit_segment(writer, 0);
	writer_fact(writer, 0, FACT_START_NS, NULL, START_NS);
	int64_t host = put(author, TABLE_CLOCKS,
			   &(struct clock_row){ .name = writer_text(writer, "monotonic") });
	int64_t gpu = put(author, TABLE_CLOCKS,
			  &(struct clock_row){ .name = writer_text(writer, "gpu") });
	int64_t process =
		put(author, TABLE_PROCESSES,
		    &(struct process_row){ .clock = host, .pid = 9, .start_ns = START_NS });
	int64_t thread =
		put(author, TABLE_TRACKS, &(struct track_row){ TRACK_THREAD, process, .tid = 9 });
	int64_t stream = put(author, TABLE_TRACKS,
			     &(struct track_row){ TRACK_STREAM, process, gpu, .device = 1 });
	/* The GPU's clock runs at half the speed. */
	for (int64_t at = 0; at <= 5000; at += 5000)
		put(author, TABLE_CLOCK_SYNCS,
		    &(struct clock_sync_row){ gpu, GPU_OFFSET_NS + at, host, START_NS + 2 * at,
					      0 });
	int64_t in_main = call(author, 0, "main", 10);
	int64_t recursing = call(author, call(author, in_main, "prepare", 20), "prepare", 20);
	writer_flush(writer);

	for (int64_t at = 1000; at <= 8000; at += 1000)
		put(author, TABLE_SAMPLES,
		    &(struct sample_row){ START_NS + at, thread, at <= 4000 ? recursing : in_main,
					  1000 });
	put(author, TABLE_SPANS,
	    &(struct span_row){ GPU_OFFSET_NS + 2000, stream, 1000, .kind = SPAN_COPY,
				.stack = in_main });
	put(author, TABLE_SPANS,
	    &(struct span_row){ GPU_OFFSET_NS + 2500, stream, 3000, .kind = SPAN_KERNEL,
				.name = writer_text(writer, "sobel"), .stack = in_main,
				.cause_ns = START_NS + 4100 });
	put(author, TABLE_SPANS,
	    &(struct span_row){ START_NS + 4000, thread, 500, .kind = SPAN_RANGE,
				.name = writer_text(writer, "step") });
	writer_flush(writer);
	writer_fact(writer, 0, FACT_END_NS, NULL, START_NS + 10000);
}

static struct err *write_recording(int fd, uint64_t seed)
{
	struct sink *sink = NULL;
	TRY(sink_open(dup(fd), "test", &sink));
	struct author author = { .seed = seed };
	sink_fail(sink, writer_new(sink, &author.writer));
	if (author.writer)
		write_rows(&author);
	writer_free(author.writer);
	return sink_close(sink);
}

static struct err *open_fd(int fd, struct model **model_out)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return model_open(path, &(struct model_options){ 0 }, model_out);
}

/* `allocations` is how many succeed once the recording is open; -1 for all. */
static struct err *export_as(int fd, const struct export_format *format, enum metric metric,
			     long allocations)
{
	AUTO(file_release) FILE *out = fopen("/dev/null", "we");
	AUTO(model_release) struct model *model = NULL;
	TRY(open_fd(fd, &model));
	AUTO(export_deinit) struct export export = { .model = model, .out = out };
	until_failure = allocations;
	TRY(export_prepare(&export, format, metric, NULL));
	return format->needs_path ? NULL : export_write(&export);
}

static struct err *read_every_way(int fd, bool *is_complete_out)
{
	AUTO(file_release) FILE *out = fopen("/dev/null", "we");
	AUTO(model_release) struct model *model = NULL;
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(open_fd(fd, &model));
	*is_complete_out = model->is_complete;
	TRY(summary_make(model, false, &summary));
	TRY(page_print(out, &summary, &(struct page_options){ 0 }));
	for (enum grouping by = BY_FUNCTION; by <= BY_COPY; by++) {
		json_t *document = NULL;
		TRY(page_json(&summary, &(struct table_options){ .by = by }, &document));
		json_decref(document);
	}
	VEC_FOR(row, &summary.functions) {
		AUTO(listing_deinit) struct listing listing = { 0 };
		TRY(listing_make(&summary, row->routine, &listing));
		TRY(listing_print(out, &listing, false));
	}
	AUTO(sql_release) sqlite3 *database = NULL;
	TRY(sql_open(model, &database));
	return rows_print(
		out, database,
		"SELECT * FROM kernels; SELECT * FROM samples JOIN frames USING (stack_id)",
		ROWS_CSV);
}

static void every_number_is_right(void **state)
{
	AUTO(fd_release) int fd = memfd_create("test", 0);
	assert_ok(write_recording(fd, 0));
	AUTO(model_release) struct model *model = NULL;
	assert_ok(open_fd(fd, &model));
	AUTO(summary_deinit) struct summary summary = { 0 };
	assert_ok(summary_make(model, false, &summary));

	const int64_t parts_ns[ACTIVITY_COUNT] = { [ACTIVITY_KERNELS] = 3000,
						   [ACTIVITY_COPIES] = 1000,
						   [ACTIVITY_COMPUTE] = 4000,
						   [ACTIVITY_WAITING] = 2000 };
	assert_memory_equal(summary.split.parts_ns, parts_ns, sizeof(parts_ns));
	assert_int_equal(model->lost_events, 0);
	assert_int_equal(summary.functions.count, 2);
	const struct tally_row *outer = &summary.functions.items[0],
			       *inner = &summary.functions.items[1];
	assert_string_equal(model_function_name(model, outer->routine), "main");
	assert_true(outer->self_ns == 4000 && outer->total_ns == 8000 && outer->gpu_ns == 4000);
	assert_true(inner->self_ns == 4000 && inner->total_ns == 4000 && inner->gpu_ns == 0);
	assert_int_equal(summary.kernels.items[0].longest_start_ns, 5000);
	assert_int_equal(summary.kernels.items[0].launcher->line, 11);

	assert_int_equal(summary.findings.count, 1);
	const struct finding *finding = &summary.findings.items[0];
	assert_string_equal(finding->title,
			    "The GPU is idle while prepare() runs on one CPU thread");
	assert_true(finding->gain_ns == 4000 && finding->place.line == 21);
}

static void a_range_selects_the_work_launched_in_it(void **state)
{
	AUTO(fd_release) int fd = memfd_create("test", 0);
	assert_ok(write_recording(fd, 0));
	AUTO(model_release) struct model *model = NULL;
	assert_ok(open_fd(fd, &model));
	assert_fails(model_narrow(model, &(struct narrowing){ .range = "stop" }), ERR_NOT_FOUND,
		     "nearest: step");
	assert_ok(model_narrow(model, &(struct narrowing){ .range = "step" }));
	AUTO(summary_deinit) struct summary summary = { 0 };
	assert_ok(summary_make(model, false, &summary));
	assert_int_equal(summary.split.wall_ns, 500);
	assert_int_equal(summary.kernels.count, 1);
}

static void a_recording_cut_at_any_byte_opens(void **state)
{
	AUTO(fd_release) int fd = memfd_create("test", 0);
	assert_ok(write_recording(fd, 0));
	off_t whole = lseek(fd, 0, SEEK_END);
	size_t last_count = SIZE_MAX, counts = 0;
	for (off_t size = whole; size >= (off_t)sizeof(struct file_header); size--) {
		assert_int_equal(ftruncate(fd, size), 0);
		AUTO(model_release) struct model *model = NULL;
		assert_ok(open_fd(fd, &model));
		assert_int_equal(model->is_complete, size == whole);
		/* Cuts that leave the same chunks give the readers the same model. */
		size_t count = model->readers[0].chunks.count + model->is_complete;
		bool is_complete = false;
		if (count != last_count || size % 16 == 0)
			assert_ok(read_every_way(fd, &is_complete));
		counts += count != last_count;
		last_count = count;
	}
	assert_true(counts > 10 && last_count == 0);
}

static void no_flipped_byte_goes_unnoticed_or_changes_a_number(void **state)
{
	AUTO(fd_release) int fd = memfd_create("test", 0);
	assert_ok(write_recording(fd, 0));
	for (off_t at = lseek(fd, 0, SEEK_END) - 1; at >= 0; at--) {
		uint8_t byte = 0;
		assert_ok(io_read_at(fd, at, 1, &byte));
		assert_int_equal(pwrite(fd, &(uint8_t){ byte ^ 0x10 }, 1, at), 1);
		AUTO(model_release) struct model *model = NULL;
		AUTO(summary_deinit) struct summary summary = { 0 };
		AUTO(err_release) struct err *err = open_fd(fd, &model);
		if (!err && !(err = summary_make(model, false, &summary)))
			assert_true(summary.weights.all_cpu_ns == 8000 &&
				    summary.weights.all_gpu_ns == 4000);
		assert_int_equal(pwrite(fd, &byte, 1, at), 1);
	}
}

static void nonsense_in_sound_chunks_never_crashes(void **state)
{
	int readable = 0;
	for (uint64_t round = 1; round <= 600; round++) {
		AUTO(fd_release) int fd = memfd_create("test", 0);
		assert_ok(write_recording(fd, round << 32));
		bool is_complete = false;
		AUTO(err_release) struct err *err = read_every_way(fd, &is_complete);
		for (const struct export_format *const *format = export_formats; *format && !err;
		     format++)
			err_free(export_as(fd, *format, METRIC_ANY, -1));
		readable += !err;
	}
	assert_true(readable > 300);
}

static void any_allocation_or_write_may_fail(void **state)
{
	bool is_complete = false;
	for (long n = 0; !is_complete; n++) {
		AUTO(fd_release) int fd = memfd_create("test", 0);
		until_failure = n;
		AUTO(err_release) struct err *err = write_recording(fd, 0);
		assert_int_equal(err != NULL, until_failure < 0);
		until_failure = -1;
		if (lseek(fd, 0, SEEK_END) > 0)
			assert_ok(read_every_way(fd, &is_complete));
		assert_int_equal(is_complete, !err);
	}

	AUTO(fd_release) int fd = memfd_create("test", 0);
	assert_ok(write_recording(fd, 0));
	for (long n = 0; until_failure < 0; n++) {
		until_failure = n;
		AUTO(err_release) struct err *err = read_every_way(fd, &is_complete);
		assert_true(!err || err_code(err) == ERR_NO_MEMORY);
	}
	until_failure = -1;
}

static void any_allocation_of_an_export_may_fail(void **state)
{
	AUTO(fd_release) int fd = memfd_create("test", 0);
	assert_ok(write_recording(fd, 0));
	for (const struct export_format *const *format = export_formats; *format; format++) {
		for (long n = 0; until_failure < 0; n++) {
			AUTO(err_release) struct err *err = export_as(fd, *format, METRIC_ANY, n);
			assert_true(!err || (until_failure < 0 && err_code(err) == ERR_NO_MEMORY));
		}
		until_failure = -1;
	}
}

int main(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_number_is_right),
		cmocka_unit_test(a_range_selects_the_work_launched_in_it),
		cmocka_unit_test(a_recording_cut_at_any_byte_opens),
		cmocka_unit_test(no_flipped_byte_goes_unnoticed_or_changes_a_number),
		cmocka_unit_test(nonsense_in_sound_chunks_never_crashes),
		cmocka_unit_test(any_allocation_or_write_may_fail),
		cmocka_unit_test(any_allocation_of_an_export_may_fail),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
