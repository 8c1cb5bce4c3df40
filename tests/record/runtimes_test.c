/* The recorder's side of OpenMP, OpenCL and NCCL, with this file in the place of the guest. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "format/keys.h"
#include "format/nccl_messages.h"
#include "format/opencl_messages.h"
#include "format/openmp_messages.h"
#include "model/scan.h"
#include "record/nccl/nccl.h"
#include "record/opencl/opencl.h"
#include "record/openmp/openmp.h"
#include "record/openmp/splicer.h"
#include "support/test.h"

struct guest {
	int fd;
	struct run run;
	struct process *process;
	const struct runtime *runtime;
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

int64_t guest_frame(struct guest *guest, uint64_t address)
{
	return address ? writer_marker_frame(guest->run.writer, "caller") : 0;
}

int64_t guest_stack(struct guest *guest, uint32_t number)
{
	return number ? writer_stack(guest->run.writer, 0, guest_frame(guest, number)) : 0;
}

#define SEND(guest, type, ...)                                                                     \
	(guest)->runtime->message((guest)->state, 1, type,                                         \
				  cursor_over(&(__VA_ARGS__), sizeof(__VA_ARGS__)))

static void begin(struct guest *guest, const struct runtime *runtime)
{
	struct sink *sink = NULL;
	*guest = (struct guest){ memfd_create("recording", 0), .runtime = runtime,
				 .now_ns = NS_PER_S };
	assert_ok(sink_open(dup(guest->fd), "recording", &sink));
	assert_ok(run_init(&guest->run, sink, &(struct symbolizer_options){ 0 }));
	guest->process = run_fork(&guest->run, 1, 0, guest->now_ns);
	guest->state = runtime->open(&guest->run, guest);
}

static void settle(struct guest *guest)
{
	guest->runtime->settle(guest->state, guest->now_ns += 100 * NS_PER_MS);
	splicer_settle(guest->run.splicer, guest->now_ns);
	writer_flush(guest->run.writer);
}

static struct model *end(struct guest *guest)
{
	struct sink *sink = guest->run.sink;
	guest->runtime->close(guest->state);
	run_deinit(&guest->run);
	assert_ok(sink_close(sink));
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", guest->fd);
	struct model *model = NULL;
	assert_ok(model_open(path, &(struct model_options){ 0 }, &model));
	close(guest->fd);
	return model;
}

static void a_long_region_outlives_many_segments(void **state)
{
	(void)state;
	struct guest guest;
	begin(&guest, &openmp_runtime);
	writer_limit_segment(guest.run.writer, 1);
	int64_t start_ns = guest.now_ns;
	SEND(&guest, OPENMP_BEGIN, (struct openmp_begin){ start_ns, .stack = 1 });
	for (int i = 0; i < 10; i++)
		settle(&guest);
	SEND(&guest, OPENMP_END, (struct openmp_end){ start_ns, guest.now_ns, .is_traced = true });

	AUTO(model_release) struct model *model = end(&guest);
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SPANS);
	const struct span_row *span = scan_next(&scan);
	assert_true(span && span->kind == SPAN_REGION && span->stack &&
		    span->duration_ns == NS_PER_S);
	assert_int_equal(model->lost_events, 0);
}

/* Each kernel is queued 2 µs into a call of 5 µs, starts 10 µs later, and takes 1 ms. */
static void a_devices_clock_may_drift_and_count_from_1970(void **state)
{
	(void)state;
	static const int64_t drifts_ppm[] = { -300, 0, 300 };
	for (size_t i = 0; i < COUNT_OF(drifts_ppm); i++) {
		struct guest guest;
		begin(&guest, &opencl_runtime);
		writer_limit_segment(guest.run.writer, 1);
		for (uint32_t number = 1; number <= 100; number++) {
			int64_t now_ns = guest.now_ns;
			int64_t ticks = 1800000000 * NS_PER_S + now_ns +
					now_ns / 1000000 * drifts_ppm[i] + 2000;
			struct {
				struct opencl_call call;
				char texts[8];
			} launch = { { now_ns, now_ns + 5000, .number = number, .stack = 1,
				       .queue = 1, .kind = SPAN_LAUNCH, .work_kind = SPAN_KERNEL },
				     "run\0k\0" };
			/* Another thread may be the first to report. */
			SEND(&guest, OPENCL_DONE,
			     (struct opencl_done){ ticks, ticks + 10000, ticks + 10000 + NS_PER_MS,
						   now_ns + 2 * NS_PER_MS, .number = number });
			settle(&guest);
			SEND(&guest, OPENCL_CALL, launch);
		}
		AUTO(model_release) struct model *model = end(&guest);
		AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SPANS);
		int kernels = 0;
		for (const struct span_row *span; (span = scan_next(&scan));) {
			if (span->kind != SPAN_KERNEL)
				continue;
			kernels++;
			assert_in_range(span->time_ns - span->cause_ns, 10000, 15000);
			assert_true(span->duration_ns == NS_PER_MS && span->stack && span->name);
		}
		assert_int_equal(kernels, 100);
	}
}

static void random_messages_do_no_harm(void **state)
{
	(void)state;
	static const uint64_t extremes[] = { UINT64_MAX, INT64_MAX, (UINT64_C(1) << 62) - 1,
					     (UINT64_C(1) << 58) - 1, UINT64_C(1) << 63 };
	static const struct runtime *const runtimes[] = { &openmp_runtime, &opencl_runtime,
							  &nccl_runtime };
	uint64_t seed = 1;
	for (size_t r = 0; r < COUNT_OF(runtimes); r++) {
		struct guest guest;
		begin(&guest, runtimes[r]);
		for (int i = 0; i < 40000; i++) {
			union {
				uint64_t words[32];
				struct openmp_end end;
				struct opencl_call call;
			} payload;
			for (size_t j = 0; j < COUNT_OF(payload.words); j++) {
				uint64_t random = test_random(&seed);
				payload.words[j] =
					random % 16 ? random >> 8 & 0x100000003
						    : extremes[(random >> 8) % COUNT_OF(extremes)];
			}
			uint64_t random = test_random(&seed);
			uint32_t type = runtimes[r]->message_base + (random >> 8) % 9;
			if (type == OPENMP_END) {
				payload.end.listed = random >> 16 & 3;
				payload.end.is_traced = random >> 24 & 1;
			} else if (type == OPENCL_CALL) {
				payload.call.kind = (random >> 16) % 8;
				payload.call.work_kind = 6 + (random >> 24) % 6;
			}
			size_t size_bytes =
				random % 8 ? sizeof(payload) : (random >> 48) % sizeof(payload);
			runtimes[r]->message(guest.state, (int)(random >> 56 & 3), type,
					     cursor_over(&payload, size_bytes));
			if (i % 500 == 0)
				settle(&guest);
		}
		AUTO(model_release) struct model *model = end(&guest);
		AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SPANS);
		assert_true(scan_next(&scan) && model->lost_events > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_region_outlives_many_segments),
		cmocka_unit_test(a_devices_clock_may_drift_and_count_from_1970),
		cmocka_unit_test(random_messages_do_no_harm),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
