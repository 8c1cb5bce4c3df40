/* Checks walks of the zoom index against the events that were written. */
#include "model/timeline.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/writer.h"
#include "support/test.h"

enum { SPANS = 60000, VALUES = 3000, DEPTHS = 2, TRIALS = 200 };

static struct interval spans[DEPTHS][SPANS];
static struct model *model;
static struct timeline timeline;
static int64_t end_ns;

/* Value i of the counter starts at 1000 i. Spans come in bursts, and some chunks out of order. */
static void write_events(struct writer *writer)
{
	int64_t process = writer_intern(writer, TABLE_PROCESSES, &(struct process_row){ .pid = 1 });
	int64_t track = writer_intern(
		writer, TABLE_TRACKS,
		&(struct track_row){ .kind = TRACK_RANGES, .process = process, .tid = 1 });
	int64_t counter =
		writer_intern(writer, TABLE_TRACKS,
			      &(struct track_row){ .kind = TRACK_COUNTER, .process = process });
	uint64_t seed = 1;
	for (int depth = 0; depth < DEPTHS; depth++) {
		int64_t now_ns = 0;
		for (int i = 0; i < SPANS; i++) {
			now_ns += 1 + (int64_t)(test_random(&seed) % (i % 1000 ? 50 : 100000));
			spans[depth][i].start_ns = now_ns;
			now_ns += (int64_t)(test_random(&seed) % 200);
			spans[depth][i].end_ns = now_ns;
		}
		end_ns = MAX(end_ns, now_ns);
	}
	for (int i = 0; i < SPANS * DEPTHS; i++) {
		int depth = i % DEPTHS;
		const struct interval *span = &spans[depth][(i / DEPTHS + SPANS / 3) % SPANS];
		writer_add(writer, TABLE_SPANS,
			   &(struct span_row){ .time_ns = span->start_ns,
					       .track = track,
					       .duration_ns = span->end_ns - span->start_ns,
					       .depth = depth,
					       .kind = SPAN_RANGE });
	}
	for (int64_t i = 0; i < VALUES; i++)
		writer_add(writer, TABLE_COUNTERS, &(struct counter_row){ 1000 * i, counter, i });
}

static int open_recording(void **state)
{
	int fd = memfd_create("recording", MFD_CLOEXEC);
	char path[40];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	struct sink *sink = NULL;
	struct writer *writer = NULL;
	assert_ok(sink_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, &sink));
	assert_ok(writer_new(sink, &writer));
	write_events(writer);
	writer_free(writer);
	assert_ok(sink_close(sink));
	assert_ok(model_open(path, &(struct model_options){ 0 }, &model));
	assert_ok(timeline_init(&timeline, model));
	assert_int_equal(timeline.lanes.count, DEPTHS + 1);
	return close(fd);
}

static int close_recording(void **state)
{
	timeline_deinit(&timeline);
	model_close(model);
	return 0;
}

struct sum {
	int64_t pieces, events, total_ns, rows;
};

static void add_piece(void *context, const struct piece *piece, const void *row)
{
	struct sum *sum = context;
	sum->pieces++;
	sum->events += piece->events;
	sum->total_ns += piece->total;
	sum->rows += row != NULL;
}

static struct sum walk_lane(int depth, struct interval window, int64_t grain_ns)
{
	struct sum sum = { 0 };
	const struct walk walk = { window, grain_ns, false, add_piece, &sum };
	assert_ok(timeline_walk(&timeline, &timeline.lanes.items[depth], &walk));
	return sum;
}

static struct sum count_spans(int depth, int64_t from_ns, int64_t to_ns)
{
	struct sum sum = { 0 };
	for (const struct interval *span = spans[depth]; span < spans[depth] + SPANS; span++) {
		if (span->start_ns <= to_ns && span->end_ns >= from_ns) {
			sum.events++;
			sum.total_ns += span->end_ns - span->start_ns;
		}
	}
	return sum;
}

static void a_walk_misses_nothing_and_strays_by_one_grain(void **state)
{
	uint64_t seed = 2;
	for (int trial = 0; trial < TRIALS; trial++) {
		int depth = trial % DEPTHS;
		int64_t from_ns = (int64_t)(test_random(&seed) % end_ns) - 1000;
		int64_t to_ns = from_ns + (end_ns >> trial % 20);
		int64_t grain_ns = trial % 3 ? (to_ns - from_ns) / 50 + 1 : 0;
		struct sum got = walk_lane(depth, (struct interval){ from_ns, to_ns }, grain_ns);
		struct sum least = count_spans(depth, from_ns, to_ns);
		struct sum most = count_spans(depth, from_ns - grain_ns, to_ns + grain_ns);
		assert_in_range(got.events, least.events, most.events);
		assert_in_range(got.total_ns, least.total_ns, most.total_ns);
		if (!grain_ns)
			assert_int_equal(got.rows, got.events);
	}
}

static void a_coarse_walk_costs_by_its_grains(void **state)
{
	struct sum sum = walk_lane(0, (struct interval){ 0, end_ns }, end_ns / 10);
	assert_int_equal(sum.events, SPANS);
	/* Only the run in which the written order wraps around is long enough to need its rows. */
	assert_in_range(sum.rows, 1, ZOOM_ROWS);
	assert_in_range(sum.pieces - sum.rows, 10, 80);
}

static void a_budget_pays_for_a_whole_walk_or_nothing(void **state)
{
	const struct walk walk = { .window = { 0, end_ns } };
	struct budget budget = { .rows = SPANS - 1, .decodes = BUDGET_MAX_CHUNKS };
	assert_false(timeline_afford(&timeline, timeline.lanes.items, &walk, &budget));
	assert_int_equal(budget.rows, SPANS - 1);
	budget.rows++;
	assert_true(timeline_afford(&timeline, timeline.lanes.items, &walk, &budget));
	assert_int_equal(budget.rows, 0);
}

static int64_t distance(const struct interval *span, int64_t time_ns)
{
	return MAX(MAX(span->start_ns - time_ns, time_ns - span->end_ns), 0);
}

static void the_nearest_event_is_found_within_reach(void **state)
{
	uint64_t seed = 3;
	for (int trial = 0; trial < TRIALS; trial++) {
		int64_t time_ns = (int64_t)(test_random(&seed) % end_ns), best_ns = INT64_MAX;
		int64_t reach_ns = (1 << trial % 18) - 1;
		for (int i = 0; i < SPANS; i++)
			best_ns = MIN(best_ns, distance(&spans[0][i], time_ns));
		struct event event = { 0 };
		assert_ok(timeline_nearest(&timeline, timeline.lanes.items, time_ns, reach_ns,
					   &event));
		assert_int_equal(event.lane != NULL, best_ns <= reach_ns);
		const struct interval found = { event.span.time_ns,
						event.span.time_ns + event.span.duration_ns };
		if (event.lane)
			assert_int_equal(distance(&found, time_ns), best_ns);
	}
}

static void a_counter_holds_its_value_until_the_next(void **state)
{
	for (int64_t i = 0; i < VALUES + 2; i++) {
		struct event event = { 0 };
		assert_ok(timeline_nearest(&timeline, &timeline.lanes.items[DEPTHS], 1000 * i + 999,
					   0, &event));
		assert_non_null(event.lane);
		assert_int_equal(event.counter.value, MIN(i, VALUES - 1));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_walk_misses_nothing_and_strays_by_one_grain),
		cmocka_unit_test(a_coarse_walk_costs_by_its_grains),
		cmocka_unit_test(a_budget_pays_for_a_whole_walk_or_nothing),
		cmocka_unit_test(the_nearest_event_is_found_within_reach),
		cmocka_unit_test(a_counter_holds_its_value_until_the_next),
	};
	return cmocka_run_group_tests(tests, open_recording, close_recording);
}
