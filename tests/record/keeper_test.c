/* Writers, the keeper and a reader at once. tests/field also runs it under TSan. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/reader.h"
#include "record/keeper.h"
#include "support/test.h"

enum { WRITERS = 2, FLUSHES = 150, ROWS = 200, MAX_BYTES = 100000 };

struct author {
	struct sink *sink;
	int64_t number;
	pthread_t thread;
	atomic_bool is_done;
};

/* A sample's time counts up, and its weight does not compress. */
static void *write_samples(void *argument)
{
	struct author *author = argument;
	struct writer *writer = NULL;
	assert_ok(writer_new(author->sink, &writer));
	for (int64_t count = 0; count < (int64_t)FLUSHES * ROWS; count++) {
		int64_t track = writer_intern(writer, TABLE_TRACKS,
					      &(struct track_row){ TRACK_THREAD, .tid = 1 });
		writer_add(writer, TABLE_SAMPLES,
			   &(struct sample_row){ author->number << 32 | count, track, 0,
						 (int64_t)hash_u64(count) });
		if (count % ((int64_t)ROWS * 20) == 0)
			writer_end_segment_soon(writer);
		if (count % ROWS == ROWS - 1)
			writer_flush(writer);
	}
	writer_free(writer);
	author->is_done = true;
	return NULL;
}

/* Each writer's samples must follow each other without a gap. Gives how many there are. */
static size_t check_file(const char *path, int64_t *next_out)
{
	AUTO(reader_close) struct reader reader = { .fd = -1 };
	assert_ok(reader_open_path(path, 0, &(bool){ false }, &reader));
	struct stat status;
	assert_true(fstat(reader.fd, &status) == 0 && status.st_size <= MAX_BYTES);
	AUTO(vec_deinit) struct cells cells = { 0 };
	size_t count = 0;
	memset(next_out, 0, WRITERS * sizeof(*next_out));
	VEC_FOR(chunk, &reader.chunks) {
		assert_ok(reader_load(&reader, chunk, &cells, &(struct cursor){ 0 }));
		const struct sample_row *rows = (const struct sample_row *)cells.items;
		for (size_t i = 0; chunk->header.table == TABLE_SAMPLES && i < chunk->header.rows;
		     i++, count++) {
			int64_t *next = &next_out[rows[i].time_ns >> 32];
			assert_true(!*next || *next == (uint32_t)rows[i].time_ns);
			*next = (uint32_t)rows[i].time_ns + 1;
		}
	}
	return count;
}

static void the_file_is_whole_and_small_at_every_moment(void **state)
{
	char path[] = "/tmp/warpline-keeper-XXXXXX";
	struct run run = { 0 };
	assert_ok(sink_open(mkstemp(path), path, &run.sink));
	assert_ok(writer_new(run.sink, &run.writer));
	struct keeper *keeper = NULL;
	assert_ok(keeper_start(&run, &(struct keeper_options){ NS_PER_MS, MAX_BYTES }, path,
			       &keeper));
	struct author authors[WRITERS] = { { run.sink, .number = 0 }, { run.sink, .number = 1 } };
	for (size_t i = 0; i < WRITERS; i++)
		pthread_create(&authors[i].thread, NULL, write_samples, &authors[i]);
	int64_t next[WRITERS];
	for (; !authors[0].is_done || !authors[1].is_done; usleep(2000)) {
		assert_true(keeper_tend(keeper, 1, clock_read_ns(CLOCK_MONOTONIC)));
		check_file(path, next);
	}
	for (size_t i = 0; i < WRITERS; i++)
		pthread_join(authors[i].thread, NULL);
	writer_free(run.writer);
	keeper_finish(keeper, 0);
	assert_ok(sink_close(run.sink));
	assert_in_range(check_file(path, next), 0, FLUSHES * ROWS / 2);
	for (size_t i = 0; i < WRITERS; i++)
		assert_true(!next[i] || next[i] == (int64_t)FLUSHES * ROWS);
	unlink(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_file_is_whole_and_small_at_every_moment),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
