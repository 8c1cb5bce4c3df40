/* Matches a made-up job whose every message has a size of its own, on hosts whose clocks drift. */
#include "model/matching.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/keys.h"
#include "format/mpi_keys.h"
#include "format/writer.h"
#include "support/test.h"

enum { RANKS = 6, HOSTS = 3, MESSAGES = 20000, BARRIER_EVERY = 100, STEP_NS = 1000, ORPHANS = 3 };

static char folder[] = "/tmp/warpline-matching-XXXXXX";
static struct model *model;

struct host {
	struct sink *sink;
	struct writer *writer;
	int64_t last_span;
};

static struct host hosts[HOSTS];
static int64_t tracks[RANKS], orders[RANKS];

/* Host 1 is ahead, and host 2 falls behind, by far more than a message takes. */
static int64_t read_clock(int rank, int64_t true_ns)
{
	int host = rank % HOSTS;
	return 1000000 + true_ns + (host == 1 ? 7000 : host == 2 ? -true_ns / 4000 : 0);
}

static void name_file(int host, char *path_out)
{
	sprintf(path_out, "%s/%d.wl", folder, host);
}

static void open_host(int number)
{
	struct host *host = &hosts[number];
	char path[64];
	name_file(number, path);
	assert_ok(sink_open(open(path, O_WRONLY | O_CREAT, 0600), path, &host->sink));
	assert_ok(writer_new(host->sink, &host->writer));
	struct writer *writer = host->writer;
	struct clock_row clock = { .host = writer_text(writer, path) };
	writer_fact(writer, 0, FACT_START_NS, NULL, read_clock(number, 0));
	for (int rank = number; rank < RANKS; rank += HOSTS) {
		struct process_row row = { writer_intern(writer, TABLE_CLOCKS, &clock),
					   .pid = 100 + rank / HOSTS };
		int64_t process = writer_intern(writer, TABLE_PROCESSES, &row);
		writer_fact(writer, process, FACT_MPI_RANK, NULL, rank);
		tracks[rank] = writer_intern(writer, TABLE_TRACKS,
					     &(struct track_row){ TRACK_CALLS, process, .tid = 1 });
	}
}

static void add(int rank, int64_t begin_ns, int64_t end_ns, struct operation_row row)
{
	struct host *host = &hosts[rank % HOSTS];
	row.track = tracks[rank];
	row.begin_ns = read_clock(rank, begin_ns);
	row.time_ns =
		row.kind == OPERATION_ALL_TO_ALL ? row.begin_ns : read_clock(rank, end_ns - 50);
	row.duration_ns = read_clock(rank, end_ns) - row.time_ns;
	row.begin_span = ++host->last_span;
	row.span = ++host->last_span;
	row.name =
		writer_text(host->writer, row.kind == OPERATION_ALL_TO_ALL ? "MPI_Barrier" : "x");
	writer_add(host->writer, TABLE_OPERATIONS, &row);
}

static void add_step(int64_t step, uint64_t *seed)
{
	int64_t now_ns = step * STEP_NS;
	int from = (int)(test_random(seed) % RANKS), to = (int)(test_random(seed) % RANKS);
	struct operation_row row = { .kind = OPERATION_SEND,
				     .communicator = 1 + (int64_t)(test_random(seed) % 2),
				     .tag = step < ORPHANS ? 9 : (int64_t)(test_random(seed) % 2),
				     .peer = to,
				     .order = orders[from]++,
				     .bytes = step };
	/* Some requests stay open while thousands of later ones end. */
	add(from, now_ns, now_ns + (step % 50 ? 100 : 3000 * STEP_NS), row);
	row.kind = OPERATION_RECEIVE;
	row.peer = from;
	row.order = orders[to]++;
	if (step >= ORPHANS)
		add(to, now_ns + 1, now_ns + (step % 70 ? 400 : 2000 * STEP_NS), row);
	for (int rank = 0; step % BARRIER_EVERY == 0 && rank < RANKS; rank++)
		add(rank, now_ns + 500 + rank, now_ns + 900,
		    (struct operation_row){ .kind = OPERATION_ALL_TO_ALL,
					    .communicator = 1 + rank % 2,
					    .peer = -1,
					    .tag = RANKS / 2,
					    .order = step });
	if (step % 300 == 0)
		writer_flush(hosts[test_random(seed) % HOSTS].writer);
}

static int make_job(void **state)
{
	assert_non_null(mkdtemp(folder));
	for (int host = 0; host < HOSTS; host++)
		open_host(host);
	uint64_t seed = 1;
	for (int64_t step = 0; step < MESSAGES; step++)
		add_step(step, &seed);
	for (int host = 0; host < HOSTS; host++) {
		writer_free(hosts[host].writer);
		assert_ok(sink_close(hosts[host].sink));
	}
	assert_ok(model_open(folder, &(struct model_options){ 0 }, &model));
	return 0;
}

static int remove_job(void **state)
{
	model_close(model);
	for (int host = 0; host < HOSTS; host++) {
		char path[64];
		name_file(host, path);
		unlink(path);
	}
	return rmdir(folder);
}

static void every_batch_size_gives_the_true_pairs(void **state)
{
	static const size_t sizes[] = { 1, 1000, 0 };
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		AUTO(matcher_deinit) struct matcher matcher = { model, sizes[i], .err = NULL };
		int64_t counts[MATCH_ACCESS + 1] = { 0 };
		for (const struct match *match; (match = matcher_next(&matcher));) {
			counts[match->kind]++;
			const struct operation *last = &match->items[match->count - 1];
			assert_int_equal(match->items->bytes, last->bytes);
			if (match->kind == MATCH_COLLECTIVE)
				assert_int_equal(match->count, RANKS / 2);
			assert_true(MAX(match->items->begin_ns, last->begin_ns) >=
					    matcher.settled_ns ||
				    match->kind == MATCH_UNMATCHED);
		}
		assert_ok(TAKE(matcher.err));
		assert_int_equal(counts[MATCH_MESSAGE], MESSAGES - ORPHANS);
		assert_int_equal(counts[MATCH_UNMATCHED], ORPHANS);
		assert_int_equal(counts[MATCH_COLLECTIVE], 2 * MESSAGES / BARRIER_EVERY);
	}
}

static void no_message_arrives_before_it_was_sent(void **state)
{
	AUTO(matcher_deinit) struct matcher matcher = { .model = model };
	for (const struct match *match; (match = matcher_next(&matcher));) {
		if (match->kind != MATCH_MESSAGE || match->items->bytes % 70 == 0)
			continue;
		/* It took 400 ns, and the way back takes as long. */
		assert_in_range(match->items[1].end_ns - match->items[0].begin_ns + 1, 0, 802);
	}
}

static void a_pid_on_several_hosts_needs_its_host(void **state)
{
	assert_fails(model_narrow(model, &(struct narrowing){ .pid = 100 }), ERR_NOT_FOUND,
		     "several hosts");
	char host[64];
	name_file(2, host);
	const struct narrowing ways[] = { { .pid = 101, .host = host },
					  { .has_rank = true, .rank = 5 } };
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		assert_ok(model_narrow(model, &ways[i]));
		VEC_FOR(process, &model->processes)
			assert_int_equal(model_selects(model, process), process->rank == 5);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_batch_size_gives_the_true_pairs),
		cmocka_unit_test(no_message_arrives_before_it_was_sent),
		cmocka_unit_test(a_pid_on_several_hosts_needs_its_host),
	};
	return cmocka_run_group_tests(tests, make_job, remove_job);
}
