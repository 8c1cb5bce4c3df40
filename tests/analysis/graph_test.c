/*
 * Makes up programs of threads, barriers and streams, and plays each twice: once into a recording,
 * and once with something faster. The prediction from the first must be the time of the second.
 */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/graph/whatif.h"
#include "analysis/summary.h"
#include "base/clock.h"
#include "base/mem.h"
#include "format/wait_keys.h"
#include "format/writer.h"
#include "support/test.h"

enum { TRIALS = 150, THREADS = 3, ROUNDS = 6, ACTIONS = 5, STREAMS = 2, PID = 100 };
enum { CALL_NS = 4000, LAUNCH_NS = 8000, GAP_NS = 1200, WAKE_NS = 3000 };
enum { FUNCTIONS = 3, NAMES = 5 };

static const char *const names[NAMES] = { "parse", "solve", "print", "sobel", "blur" };

struct thread {
	int64_t now_ns, samples, calls, waits;
};

struct play {
	struct writer *writer; /* NULL if it is only timed */
	double factors[NAMES];
	int syncs, only_sync; /* so far; if not 0, the one that is kept, or -1 for none */
	int64_t process, stacks[FUNCTIONS], next_id;
	struct thread threads[THREADS];
	struct {
		int64_t end_ns, track, last_id;
	} streams[STREAMS];
};

static int64_t add_span(struct play *play, int64_t track, enum span_kind kind, const char *name,
			int64_t start_ns, int64_t end_ns)
{
	struct span_row span = { .time_ns = start_ns,
				 .track = track,
				 .duration_ns = end_ns - start_ns,
				 .kind = kind,
				 .depth = kind == SPAN_WAKE,
				 .id = ++play->next_id };
	if (play->writer) {
		span.name = writer_text(play->writer, name);
		writer_add(play->writer, TABLE_SPANS, &span);
	}
	return span.id;
}

static void add_link(struct play *play, enum link_kind kind, int64_t from, int64_t to)
{
	if (play->writer && from)
		writer_add(play->writer, TABLE_LINKS, &(struct link_row){ from, to, kind, 0 });
}

static void compute(struct play *play, struct thread *thread, int name, int milliseconds)
{
	for (int i = 0; i < milliseconds; i++) {
		thread->now_ns += (int64_t)(NS_PER_MS / play->factors[name]);
		if (play->writer)
			writer_add(play->writer, TABLE_SAMPLES,
				   &(struct sample_row){ thread->now_ns, thread->samples,
							 play->stacks[name], NS_PER_MS });
	}
}

static void launch(struct play *play, int stream, int name, int milliseconds)
{
	struct thread *thread = play->threads;
	int64_t start_ns = MAX(thread->now_ns + LAUNCH_NS, play->streams[stream].end_ns + GAP_NS);
	int64_t call = add_span(play, thread->calls, SPAN_LAUNCH, "launch", thread->now_ns,
				thread->now_ns + CALL_NS);
	thread->now_ns += CALL_NS;
	play->streams[stream].end_ns =
		start_ns + (int64_t)(milliseconds * NS_PER_MS / play->factors[name]);
	play->streams[stream].last_id =
		add_span(play, play->streams[stream].track, SPAN_KERNEL, names[name], start_ns,
			 play->streams[stream].end_ns);
	add_link(play, LINK_LAUNCH, call, play->streams[stream].last_id);
}

static void await(struct play *play, int stream, const char *name)
{
	struct thread *thread = play->threads;
	int64_t end_ns = MAX(thread->now_ns, play->streams[stream].end_ns) + WAKE_NS;
	add_link(play, LINK_SYNC, play->streams[stream].last_id,
		 add_span(play, thread->calls, SPAN_SYNC, name, thread->now_ns, end_ns));
	thread->now_ns = end_ns;
}

static void await_needlessly(struct play *play, int stream)
{
	if (++play->syncs == play->only_sync || !play->only_sync)
		await(play, stream, "needless");
}

/* As in a real run, the last to arrive does not wait. */
static void meet(struct play *play)
{
	struct thread *last = play->threads;
	for (struct thread *thread = play->threads; thread < play->threads + THREADS; thread++)
		last = thread->now_ns > last->now_ns ? thread : last;
	int64_t wake = add_span(play, last->waits, SPAN_WAKE, CAUSE_BARRIER, last->now_ns + 1,
				last->now_ns + 1);
	for (struct thread *thread = play->threads; thread < play->threads + THREADS; thread++) {
		if (thread == last)
			continue;
		add_link(play, LINK_WAKE, wake,
			 add_span(play, thread->waits, SPAN_WAIT, CAUSE_BARRIER, thread->now_ns,
				  last->now_ns + WAKE_NS));
		thread->now_ns = last->now_ns + WAKE_NS;
	}
	last->now_ns++;
}

static void join(struct play *play, struct thread *thread)
{
	struct thread *first = play->threads;
	int64_t end_ns = MAX(first->now_ns, thread->now_ns) + WAKE_NS;
	int64_t wake = add_span(play, thread->waits, SPAN_WAKE, CAUSE_JOIN, thread->now_ns,
				thread->now_ns);
	add_link(play, LINK_WAKE, wake,
		 add_span(play, first->waits, SPAN_WAIT, CAUSE_JOIN, first->now_ns, end_ns));
	first->now_ns = end_ns;
}

static void act(struct play *play, struct thread *thread, uint64_t *seed)
{
	uint64_t choice = test_random(seed);
	int name = (int)(choice % (thread == play->threads ? NAMES + 1 : FUNCTIONS));
	int milliseconds = 4 + (int)(choice >> 8 & 31), stream = (int)(choice >> 16 & 1);
	if (name < FUNCTIONS)
		compute(play, thread, name, milliseconds);
	else if (name < NAMES)
		launch(play, stream, name, milliseconds);
	else
		await_needlessly(play, stream);
}

static void add_birth(struct play *play, int thread)
{
	if (play->writer)
		writer_add(play->writer, TABLE_FACTS,
			   &(struct fact_row){ .process = play->process,
					       .tid = PID + thread,
					       .key = writer_text(play->writer, FACT_BIRTH_NS),
					       .number = play->threads[thread].now_ns });
}

static int64_t run(struct play *play, uint64_t seed)
{
	add_birth(play, 0);
	for (int name = 0; name < NAMES; name++)
		name < FUNCTIONS ? compute(play, play->threads, name, 4) : launch(play, 0, name, 4);
	await_needlessly(play, 0);
	for (int i = 1; i < THREADS; i++) {
		play->threads[i].now_ns = play->threads->now_ns + 1;
		add_birth(play, i);
	}
	for (int round = 0; round < ROUNDS; round++) {
		if (round)
			meet(play);
		for (int i = 0; i < THREADS * ACTIONS; i++)
			act(play, &play->threads[i % THREADS], &seed);
	}
	for (int i = 1; i < THREADS; i++)
		join(play, &play->threads[i]);
	for (int stream = 0; stream < STREAMS; stream++)
		await(play, stream, "final");
	compute(play, play->threads, 0, 10);
	return play->threads->now_ns;
}

static int64_t add_track(struct play *play, enum track_kind kind, int64_t tid, int64_t stream)
{
	return writer_intern(play->writer, TABLE_TRACKS,
			     &(struct track_row){ .kind = kind,
						  .process = play->process,
						  .tid = tid,
						  .device = kind == TRACK_STREAM,
						  .stream = stream });
}

typedef int64_t script(struct play *play, uint64_t seed);

static struct model *record(script *perform, uint64_t seed)
{
	int fd = memfd_create("recording", MFD_CLOEXEC);
	char path[40];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	struct sink *sink = NULL;
	struct play play = { .factors = { 1, 1, 1, 1, 1 } };
	assert_ok(sink_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, &sink));
	assert_ok(writer_new(sink, &play.writer));
	struct writer *writer = play.writer;
	play.process = writer_intern(writer, TABLE_PROCESSES, &(struct process_row){ .pid = PID });
	for (int i = 0; i < FUNCTIONS; i++) {
		int64_t function = writer_intern(
			writer, TABLE_FUNCTIONS,
			&(struct function_row){ .name = writer_text(writer, names[i]) });
		play.stacks[i] =
			writer_stack(writer, 0,
				     writer_intern(writer, TABLE_FRAMES,
						   &(struct frame_row){ .function = function }));
	}
	for (int i = 0; i < THREADS; i++)
		play.threads[i] = (struct thread){ 0, add_track(&play, TRACK_THREAD, PID + i, 0),
						   add_track(&play, TRACK_CALLS, PID + i, 0),
						   add_track(&play, TRACK_WAITS, PID + i, 0) };
	for (int i = 0; i < STREAMS; i++)
		play.streams[i].track = add_track(&play, TRACK_STREAM, 0, i);
	writer_fact(writer, 0, FACT_WAITS, NULL, 1);
	writer_fact(writer, 0, FACT_START_NS, NULL, 0);
	writer_fact(writer, 0, FACT_END_NS, NULL, perform(&play, seed));
	writer_free(writer);
	assert_ok(sink_close(sink));
	struct model *model = NULL;
	assert_ok(model_open(path, &(struct model_options){ 0 }, &model));
	close(fd);
	return model;
}

static void check_path(const struct critical *critical)
{
	int64_t until_ns = critical->graph.model->wall_ns, charged_ns = 0;
	assert_int_equal(critical->baseline_ns, until_ns);
	VEC_FOR(charge, &critical->path)
		charged_ns += charge->time_ns;
	assert_int_equal(charged_ns, until_ns);
	VEC_FOR(piece, &critical->pieces) {
		assert_int_equal(piece->end_ns, until_ns);
		until_ns = piece->start_ns;
	}
	assert_int_equal(until_ns, 0);
	assert_int_equal(critical_doubts(critical).count, 0);
}

static void predictions_come_true(void **state)
{
	(void)state;
	static const double factors[] = { 0.5, 1.25, 2, 10, INFINITY };
	int other_paths = 0;
	for (uint64_t trial = 0; trial < TRIALS; trial++) {
		uint64_t seed = trial << 32;
		AUTO(model_release) struct model *model = record(run, seed);
		AUTO(mem_release) struct stack_traits *traits = NULL;
		struct critical *critical = NULL;
		assert_ok(stack_traits_new(model, &traits));
		assert_ok(critical_new(model, traits, &critical));
		check_path(critical);
		struct play whole = { .factors = { 1, 1, 1, 1, 1 } };
		assert_int_equal(run(&whole, seed), model->wall_ns);
		for (int name = 0; name < NAMES; name++) {
			struct play play = { .factors = { 1, 1, 1, 1, 1 } };
			if (trial % 3 == 0)
				play.only_sync = whole.syncs > 1 ? whole.syncs : -1;
			play.factors[name] = factors[(trial + name) % COUNT_OF(factors)];
			struct wish wishes[] = { { WISH_SPEEDUP, names[name],
						   .factor = play.factors[name] },
						 { WISH_NO_SYNC, "needless", .factor = INFINITY } };
			struct prediction prediction;
			assert_ok(whatif_predict(critical, wishes, play.only_sync ? 2 : 1,
						 &prediction));
			int64_t true_ns = run(&play, seed);
			assert_in_range(prediction.predicted_ns, true_ns - NS_PER_MS / 2,
					true_ns + NS_PER_MS / 2);
			other_paths += prediction.changes_path;
		}
		critical_free(critical);
	}
	assert_true(other_paths > TRIALS);
}

struct analysis {
	struct model *model;
	struct stack_traits *traits;
	struct critical *critical;
};

static void analysis_deinit(struct analysis *analysis)
{
	critical_free(analysis->critical);
	mem_free(analysis->traits);
	model_release(&analysis->model);
}

static struct analysis analyse(script *perform, struct narrowing narrowing)
{
	struct analysis analysis = { .model = record(perform, 0) };
	assert_ok(model_narrow(analysis.model, &narrowing));
	assert_ok(stack_traits_new(analysis.model, &analysis.traits));
	assert_ok(critical_new(analysis.model, analysis.traits, &analysis.critical));
	return analysis;
}

static void check_prediction(const struct analysis *analysis, const char *name, double factor,
			     int milliseconds)
{
	struct wish wish = { WISH_SPEEDUP, name, .factor = factor };
	struct prediction prediction;
	assert_ok(whatif_predict(analysis->critical, &wish, 1, &prediction));
	assert_in_range(prediction.predicted_ns, (milliseconds - 1) * NS_PER_MS,
			(milliseconds + 1) * NS_PER_MS);
}

static int64_t leave_early(struct play *play, uint64_t seed)
{
	(void)seed;
	add_birth(play, 0);
	compute(play, play->threads, 0, 10);
	play->threads[1].now_ns = play->threads->now_ns;
	add_birth(play, 1);
	writer_add(play->writer, TABLE_FACTS,
		   &(struct fact_row){ .process = play->process,
				       .tid = PID,
				       .key = writer_text(play->writer, FACT_EXIT_NS),
				       .number = play->threads->now_ns });
	compute(play, &play->threads[1], 1, 100);
	return play->threads[1].now_ns;
}

static void a_process_outlives_its_first_thread(void **state)
{
	(void)state;
	AUTO(analysis_deinit)
	struct analysis analysis = analyse(leave_early, (struct narrowing){ 0 });
	check_path(analysis.critical);
	check_prediction(&analysis, "solve", 2, 60);
}

static int64_t run_one_kernel(struct play *play, uint64_t seed)
{
	(void)seed;
	add_birth(play, 0);
	launch(play, 0, FUNCTIONS, 100);
	await(play, 0, "final");
	compute(play, play->threads, 0, 100);
	return play->threads->now_ns;
}

static void only_the_selected_part_of_a_kernel_changes(void **state)
{
	(void)state;
	for (int64_t start_ms = 20; start_ms <= 80; start_ms += 60) {
		struct interval time = { start_ms * NS_PER_MS, (start_ms + 60) * NS_PER_MS };
		AUTO(analysis_deinit)
		struct analysis analysis = analyse(
			run_one_kernel, (struct narrowing){ .has_time = true, .time = time });
		check_prediction(&analysis, "sobel", 2, start_ms == 20 ? 30 : 50);
	}
}

static void absurd_slowdowns_do_not_overflow(void **state)
{
	(void)state;
	AUTO(analysis_deinit) struct analysis analysis = analyse(run, (struct narrowing){ 0 });
	struct wish wishes[20];
	for (size_t i = 0; i < COUNT_OF(wishes); i++)
		wishes[i] = (struct wish){ WISH_SPEEDUP, "parse", .factor = 0.001 };
	struct prediction prediction;
	assert_ok(whatif_predict(analysis.critical, wishes, COUNT_OF(wishes), &prediction));
	assert_true(prediction.predicted_ns >= INT64_C(1) << 60);
}

/* Each sample of "solve" is dated just after its thread lost the core. A helper only lives. */
static int64_t take_turns(struct play *play, uint64_t seed)
{
	(void)seed;
	struct thread *thread = play->threads;
	add_birth(play, 0);
	add_birth(play, 1);
	for (int i = 0; i < 50; i++) {
		compute(play, thread, 0, 1);
		int64_t lost_ns = thread->now_ns + NS_PER_MS;
		thread->now_ns += 1000;
		compute(play, thread, 1, 1);
		thread->now_ns = lost_ns + 4 * NS_PER_MS;
		add_span(play, thread->waits, SPAN_RUNNABLE, "runnable", lost_ns, thread->now_ns);
	}
	return thread->now_ns;
}

static void samples_beside_a_lost_core_stay_on_the_path(void **state)
{
	(void)state;
	AUTO(analysis_deinit)
	struct analysis analysis = analyse(take_turns, (struct narrowing){ 0 });
	check_prediction(&analysis, "solve", INFINITY, 150);
	assert_false(critical_has_sidelines(analysis.critical,
					    &(struct weights){ .all_cpu_ns = 200 * NS_PER_MS }));
}

/* Any span on any track, and any link between them, at times that often coincide. */
static int64_t write_nonsense(struct play *play, uint64_t seed)
{
	int64_t unit_ns = seed % 3 ? NS_PER_MS : 1, tracks = play->streams[STREAMS - 1].track;
	int spans = 1 + (int)(test_random(&seed) % 120);
	for (int i = 0; i < spans; i++) {
		uint64_t choice = test_random(&seed);
		int64_t start_ns = (int64_t)(choice & 63) * unit_ns;
		static const char *const words[] = { CAUSE_BARRIER, CAUSE_JOIN, CAUSE_SLEEP,
						     "cudaFree" };
		int64_t id = add_span(play, 1 + (int64_t)(choice >> 8 & 255) % tracks,
				      1 + (choice >> 16 & 255) % SPAN_TASK, words[choice >> 24 & 3],
				      start_ns, start_ns + (int64_t)(choice >> 28 & 7) * unit_ns);
		for (int j = 0; j < 4; j++)
			add_link(play, 1 + test_random(&seed) % LINK_FORK,
				 1 + (int64_t)(test_random(&seed) % spans), id);
		play->threads[i % THREADS].now_ns = start_ns;
		if (unit_ns > 1)
			compute(play, &play->threads[i % THREADS], i % FUNCTIONS, 1);
	}
	return (int64_t)(test_random(&seed) % 80) * unit_ns;
}

static void any_recording_has_a_whole_path(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= TRIALS; seed++) {
		AUTO(model_release) struct model *model = record(write_nonsense, seed);
		AUTO(summary_deinit) struct summary summary = { 0 };
		assert_ok(summary_make(model, false, &summary));
		int64_t charged_ns = 0;
		VEC_FOR(charge, &summary.critical->path)
			charged_ns += charge->time_ns;
		assert_int_equal(charged_ns, model->wall_ns);
		assert_in_range(summary.critical->baseline_ns, 0, model->wall_ns);
		struct wish wishes[] = { { WISH_SPEEDUP, "parse", .factor = 2 },
					 { WISH_NO_SYNC, CAUSE_BARRIER, .factor = INFINITY } };
		struct prediction prediction;
		struct err *err = whatif_predict(summary.critical, wishes, 2, &prediction);
		if (!err)
			assert_in_range(prediction.predicted_ns, 0, summary.critical->baseline_ns);
		err_free(err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(predictions_come_true),
		cmocka_unit_test(any_recording_has_a_whole_path),
		cmocka_unit_test(a_process_outlives_its_first_thread),
		cmocka_unit_test(only_the_selected_part_of_a_kernel_changes),
		cmocka_unit_test(absurd_slowdowns_do_not_overflow),
		cmocka_unit_test(samples_beside_a_lost_core_stay_on_the_path),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
