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

static struct model *record(uint64_t seed)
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
	writer_fact(writer, 0, FACT_END_NS, NULL, run(&play, seed));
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
		AUTO(model_release) struct model *model = record(seed);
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

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(predictions_come_true) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
