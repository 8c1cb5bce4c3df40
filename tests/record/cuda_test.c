/* The CUDA runtime's side of the recorder, with this file in the place of the guest. */
#include "record/cuda/cuda.h"

#include <malloc.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "format/cuda_messages.h"
#include "format/reader.h"
#include "support/test.h"

struct guest {
	int fd;
	struct run run;
	struct process *process;
	void *state;
	int64_t now_ns;
};

struct process *guest_process(const struct guest *guest)
{
	return guest->process;
}

int64_t guest_end_ns(const struct guest *guest)
{
	return guest->now_ns;
}

int64_t guest_stack(struct guest *guest, uint32_t number)
{
	struct writer *writer = guest->run.writer;
	return number ? writer_stack(writer, 0, writer_marker_frame(writer, "caller")) : 0;
}

#define SEND(guest, type, ...)                                                                     \
	cuda_runtime.message((guest)->state, 1, type,                                              \
			     cursor_over(&(__VA_ARGS__), sizeof(__VA_ARGS__)))

static void begin(struct guest *guest)
{
	struct sink *sink = NULL;
	*guest = (struct guest){ .fd = memfd_create("recording", 0), .now_ns = NS_PER_S };
	assert_ok(sink_open(dup(guest->fd), "recording", &sink));
	assert_ok(run_init(&guest->run, sink, &(struct symbolizer_options){ 0 }));
	guest->process = run_fork(&guest->run, 1, 0, guest->now_ns);
	guest->state = cuda_runtime.open(&guest->run, guest);
	SEND(guest, CUDA_MESSAGE_CLOCK, (struct cuda_clock){ NS_PER_S, NS_PER_S, 1 });
}

static void settle(struct guest *guest)
{
	cuda_runtime.settle(guest->state, guest->now_ns += 10 * NS_PER_MS);
	writer_flush(guest->run.writer);
}

struct totals {
	int64_t kernels, with_stack, named_ranges, lost;
};

static void add_row(struct totals *totals, enum table table, const void *row)
{
	const struct span_row *span = row;
	if (table == TABLE_LOSSES) {
		totals->lost += ((const struct loss_row *)row)->count;
	} else if (span->kind == SPAN_KERNEL) {
		totals->kernels++;
		totals->with_stack += span->stack != 0;
	} else if (span->kind == SPAN_RANGE) {
		totals->named_ranges += span->name != 0;
	}
}

static struct totals end(struct guest *guest)
{
	struct sink *sink = guest->run.sink;
	cuda_runtime.close(guest->state);
	run_deinit(&guest->run);
	assert_ok(sink_close(sink));

	struct totals totals = { 0 };
	struct reader reader;
	AUTO(vec_deinit) struct cells cells = { 0 };
	assert_ok(reader_open(guest->fd, &reader));
	VEC_FOR(chunk, &reader.chunks) {
		enum table table = chunk->header.table;
		struct cursor tail;
		if (table != TABLE_SPANS && table != TABLE_LOSSES)
			continue;
		assert_ok(reader_load(&reader, chunk, &cells, &tail));
		for (size_t i = 0; i < cells.count; i += schema_of(table)->column_count)
			add_row(&totals, table, cells.items + i);
	}
	reader_close(&reader);
	return totals;
}

static void call(struct guest *guest, enum cuda_action action, uint32_t correlation)
{
	guest->now_ns += 10;
	SEND(guest, CUDA_MESSAGE_CALL,
	     (struct cuda_call){ .start_ns = guest->now_ns - 5,
				 .end_ns = guest->now_ns,
				 .stream = CUDA_STREAM_LEGACY,
				 .correlation = correlation,
				 .stack = 1,
				 .kind = SPAN_LAUNCH,
				 .action = action });
}

static void kernel(struct guest *guest, uint32_t correlation)
{
	SEND(guest, CUDA_MESSAGE_WORK,
	     (struct cuda_work){
		     .start_ns = guest->now_ns,
		     .end_ns = guest->now_ns + 3,
		     .correlation = correlation,
		     .shape = { .kind = SPAN_KERNEL, .grid = { correlation % 5000 } } });
}

static void a_long_kernel_and_range_outlive_many_segments(void **state)
{
	struct guest guest;
	begin(&guest);
	writer_limit_segment(guest.run.writer, 1);
	struct {
		struct cuda_range range;
		char texts[8];
	} push = { { .time_ns = guest.now_ns }, "name" };
	SEND(&guest, CUDA_MESSAGE_RANGE, push);
	call(&guest, CUDA_ACTION_KERNEL, 1);
	for (uint32_t i = 2; i <= 10; i++) {
		call(&guest, CUDA_ACTION_KERNEL, i);
		kernel(&guest, i);
		settle(&guest);
	}
	kernel(&guest, 1);
	struct totals totals = end(&guest);
	assert_int_equal(totals.with_stack, 10);
	assert_int_equal(totals.named_ranges, 1);
	assert_int_equal(totals.lost, 0);
}

static void work_may_come_before_its_call(void **state)
{
	struct guest guest;
	begin(&guest);
	kernel(&guest, 1);
	kernel(&guest, 2);
	for (int i = 0; i < 5; i++)
		settle(&guest);
	call(&guest, CUDA_ACTION_KERNEL, 1);
	struct totals totals = end(&guest);
	assert_int_equal(totals.kernels, 2);
	assert_int_equal(totals.with_stack, 1);
}

static size_t heap_bytes(void)
{
#if __GLIBC_PREREQ(2, 33) && !defined(WARPLINE_SANITIZE)
	return mallinfo2().uordblks + mallinfo2().hblkhd;
#else
	return 0;
#endif
}

/* Graphs are the hard case, since no record says that it is their last. */
static void memory_is_flat_and_missing_work_is_counted(void **state)
{
	enum { ROUNDS = 600, CALLS = 1000 };
	struct guest guest;
	begin(&guest);
	size_t peaks[2] = { 0 };
	for (uint32_t i = 1; i <= ROUNDS * CALLS; i++) {
		call(&guest, i % 2 ? CUDA_ACTION_GRAPH : CUDA_ACTION_KERNEL, i);
		if (i % 2)
			kernel(&guest, i);
		if (i % CALLS)
			continue;
		settle(&guest);
		size_t *peak = &peaks[i > ROUNDS * CALLS / 2];
		*peak = MAX(*peak, heap_bytes());
	}
	struct totals totals = end(&guest);
	assert_int_equal(totals.with_stack, ROUNDS * CALLS / 2);
	assert_int_equal(totals.lost, ROUNDS * CALLS / 2);
	assert_in_range(peaks[1], 0, peaks[0] + peaks[0] / 10);
}

/* Mostly small numbers, so that messages refer to each other and pass the first checks. */
static void random_messages_do_no_harm(void **state)
{
	static const uint64_t extremes[] = { UINT64_MAX, INT64_MAX, (UINT64_C(1) << 62) - 1,
					     (UINT64_C(1) << 59) - 1, UINT64_C(1) << 63 };
	struct guest guest;
	begin(&guest);
	uint64_t seed = 1;
	for (int i = 0; i < 60000; i++) {
		union {
			uint64_t words[16];
			uint8_t bytes[128];
			struct cuda_call call;
			struct cuda_work work;
		} payload;
		for (size_t j = 0; j < COUNT_OF(payload.words); j++) {
			uint64_t random = test_random(&seed);
			payload.words[j] = random % 16
						   ? random >> 8 & 0x100000007
						   : extremes[(random >> 8) % COUNT_OF(extremes)];
		}
		uint64_t random = test_random(&seed);
		uint32_t type = MESSAGE_BASE_CUDA + (random >> 8) % 11;
		if (type == CUDA_MESSAGE_CALL) {
			payload.call.kind = (random >> 16) % 8;
			payload.call.action = (random >> 24) % 16;
			payload.call.flags = random >> 32 & random >> 40;
		} else if (type == CUDA_MESSAGE_WORK) {
			payload.work.shape.kind = 6 + (random >> 16) % 6;
			payload.work.shape.direction = random >> 24 & 7;
		}
		size_t size_bytes = random % 8 ? sizeof(payload) : (random >> 48) % sizeof(payload);
		cuda_runtime.message(guest.state, (int)(random >> 56 & 3), type,
				     cursor_over(&payload, size_bytes));
		if (i % 500 == 0)
			settle(&guest);
	}
	struct totals totals = end(&guest);
	assert_true(totals.with_stack > 0 && totals.lost != 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_kernel_and_range_outlive_many_segments),
		cmocka_unit_test(work_may_come_before_its_call),
		cmocka_unit_test(memory_is_flat_and_missing_work_is_counted),
		cmocka_unit_test(random_messages_do_no_harm),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
