/* Compares made-up runs whose noise and whose difference are known. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/diff/diff.h"
#include "base/clock.h"
#include "format/gpu_metrics.h"
#include "format/keys.h"
#include "format/writer.h"
#include "support/test.h"

enum { TRIALS = 2000, MAX_RUNS = 10 };

struct machine {
	const char *name;
	size_t runs;
	double jitter, drift; /* deviations: of one run, and of a whole set */
	double stalls;	      /* the chance that a run takes half as long again */
	double most_alarms, least_catches;
};

static double normal(unsigned short seed[3])
{
	double radius = sqrt(-2 * log(1 - erand48(seed)));
	return radius * cos(2 * M_PI * erand48(seed));
}

static struct series measure(const struct machine *machine, double factor, unsigned short seed[3])
{
	double values[MAX_RUNS], level = factor * exp(machine->drift * normal(seed));
	for (size_t i = 0; i < machine->runs; i++) {
		values[i] = level * exp(machine->jitter * normal(seed));
		values[i] *= erand48(seed) < machine->stalls ? 1.5 : 1;
	}
	struct series series;
	assert_ok(series_of_capped(values, machine->runs, &series, &(size_t){ 0 }));
	return series;
}

static double failures(const struct machine *machine, double factor)
{
	unsigned short seed[3] = { 1, 2, 3 };
	int failed = 0;
	for (int trial = 0; trial < TRIALS; trial++) {
		struct series before = measure(machine, 1, seed),
			      after = measure(machine, factor, seed);
		struct contrast contrast = noise_contrast(
			before, after, (struct noise){ .may_drift = machine->drift > 0 });
		failed += noise_gate(&contrast, 0.05) == GATE_FAILED;
	}
	return (double)failed / TRIALS;
}

static void the_gate_is_quiet_and_sensitive(void **state)
{
	static const struct machine machines[] = {
		{ "quiet", 3, 0.01, 0.005, 0, 0.001, 0.99 },
		{ "shared", 5, 0.03, 0.02, 0, 0.04, 0.9 },
		{ "stalling", 10, 0.02, 0.01, 0.05, 0.01, 0.97 },
		{ "noisy, in turns", 10, 0.06, 0, 0.05, 0.04, 0.9 },
		{ "wild", 5, 0.2, 0.1, 0.1, 0.04, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(machines); i++) {
		double alarms = failures(&machines[i], 1), catches = failures(&machines[i], 1.15);
		if (alarms > machines[i].most_alarms || catches < machines[i].least_catches)
			fail_msg("%s: %g false alarms, %g caught", machines[i].name, alarms,
				 catches);
	}
}

static void intervals_hold_the_mean_19_times_in_20(void **state)
{
	unsigned short seed[3] = { 4, 5, 6 };
	for (size_t runs = 2; runs <= MAX_RUNS; runs++) {
		int held = 0;
		for (int trial = 0; trial < 5 * TRIALS; trial++) {
			double values[MAX_RUNS];
			for (size_t i = 0; i < runs; i++)
				values[i] = 1e12 + 1e3 * normal(seed);
			struct series series = series_of(values, runs);
			held += fabs(series.mean - 1e12) <= series_margin(series);
		}
		assert_in_range(held, 5 * TRIALS * 942 / 1000, 5 * TRIALS * 958 / 1000);
	}
}

struct gpu_run {
	const char *gpu, *driver;
	int64_t kernel_ms, clock_mhz, throttling;
};

static struct model *record(struct gpu_run run)
{
	int fd = memfd_create("run", 0);
	struct sink *sink = NULL;
	struct writer *writer = NULL;
	assert_ok(sink_open(dup(fd), "run", &sink));
	assert_ok(writer_new(sink, &writer));
	struct clock_row clock = { writer_text(writer, "host"), writer_text(writer, "monotonic") };
	struct process_row process = { writer_intern(writer, TABLE_CLOCKS, &clock), .pid = 100 };
	struct track_row track = { TRACK_STREAM, writer_intern(writer, TABLE_PROCESSES, &process),
				   .device = 1 };
	writer_add(writer, TABLE_SPANS,
		   &(struct span_row){ NS_PER_S, writer_intern(writer, TABLE_TRACKS, &track),
				       run.kernel_ms * NS_PER_MS, .kind = SPAN_KERNEL,
				       .name = writer_text(writer, "sobel") });
	const struct {
		const char *name;
		int64_t time_ms, value;
	} readings[] = { { GPU_TRACK_CLOCK, 0, 300 }, /* while it idles */
			 { GPU_TRACK_CLOCK, 900, run.clock_mhz },
			 { GPU_TRACK_THROTTLING, 900, run.throttling } };
	for (size_t i = 0; i < COUNT_OF(readings); i++) {
		track.kind = TRACK_COUNTER;
		track.name = writer_text(writer, readings[i].name);
		writer_add(writer, TABLE_COUNTERS,
			   &(struct counter_row){ readings[i].time_ms * NS_PER_MS,
						  writer_intern(writer, TABLE_TRACKS, &track),
						  readings[i].value });
	}
	writer_fact(writer, 0, FACT_START_NS, NULL, 0);
	writer_fact(writer, 0, FACT_END_NS, NULL, NS_PER_S + run.kernel_ms * NS_PER_MS);
	writer_fact(writer, 0, FACT_GPU "0." GPU_FACT_NAME, run.gpu, 0);
	writer_fact(writer, 0, FACT_CUDA_DRIVER, run.driver, 0);
	writer_free(writer);
	assert_ok(sink_close(sink));

	char path[40];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	struct model *model = NULL;
	assert_ok(model_open(path, &(struct model_options){ 0 }, &model));
	assert_ok(model_narrow(model, &(struct narrowing){ 0 }));
	close(fd);
	return model;
}

static void a_gpus_causes_are_ordered_by_what_they_explain(void **state)
{
	static const struct {
		struct gpu_run after;
		const char *kinds, *first;
	} cases[] = {
		{ { "H100", "13.0", 100, 2000, 0 }, "", "" },
		{ { "A100", "12.4", 200, 2000, 0 }, "gpu driver ", "H100 in A, A100 in B" },
		{ { "H100", "12.4", 200, 1000, 0 },
		  "clocks driver ",
		  "2000 MHz in A, 1000 MHz in B" },
		{ { "H100", "12.4", 50, 1000, 0 }, "driver clocks ", "13.0 in A, 12.4 in B" },
		{ { "H100", "13.0", 200, 1000, GPU_THROTTLE_HEAT },
		  "throttling clocks ",
		  "heat for 0% of the time in A, 100% in B" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(model_release) struct model *a = record(cases[0].after);
		AUTO(model_release) struct model *b = record(cases[i].after);
		AUTO(summary_deinit) struct summary before = { 0 };
		AUTO(summary_deinit) struct summary after = { 0 };
		AUTO(diff_deinit) struct diff diff = { 0 };
		assert_ok(summary_make(a, false, &before));
		assert_ok(summary_make(b, false, &after));
		assert_ok(diff_init(&diff, &before, &after));
		assert_ok(diff_add_run(&diff, BEFORE, &before));
		assert_ok(diff_add_run(&diff, AFTER, &after));
		assert_ok(diff_finish(&diff));
		char kinds[200] = "";
		VEC_FOR(cause, &diff.causes)
			snprintf(kinds + strlen(kinds), sizeof(kinds) - strlen(kinds), "%s ",
				 cause->kind);
		assert_string_equal(kinds, cases[i].kinds);
		assert_non_null(
			strstr(diff.causes.count ? diff.causes.items->text : "", cases[i].first));
	}
}

static void other_load_does_not_decide_the_headline(void **state)
{
	struct diff_row wall = { .name = TOTAL_WALL, .contrast = { 600, 300, 200, VERDICT_REAL } };
	struct diff_row own = { .name = TOTAL_OWN_WALL, .contrast = { 60, 58, 10, VERDICT_NOISE } };
	struct diff diff = { 0 };
	assert_ok(vec_push(&diff.tables[DIFF_TOTALS], &wall));
	assert_ok(vec_push(&diff.tables[DIFF_TOTALS], &own));
	assert_ptr_equal(diff_headline(&diff), &own);
	own.contrast = (struct contrast){ 60, 80, 10, VERDICT_REAL };
	assert_ptr_equal(diff_headline(&diff), &own);
	own.contrast.after = 30;
	assert_ptr_equal(diff_headline(&diff), &wall);
	vec_deinit(&diff.tables[DIFF_TOTALS]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_gate_is_quiet_and_sensitive),
		cmocka_unit_test(other_load_does_not_decide_the_headline),
		cmocka_unit_test(intervals_hold_the_mean_19_times_in_20),
		cmocka_unit_test(a_gpus_causes_are_ordered_by_what_they_explain),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
