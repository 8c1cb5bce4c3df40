#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "format/ring_reader.h"
#include "support/test.h"

enum { WRITERS = 4, TYPE = 7 };

struct tally {
	uint64_t next[WRITERS]; /* each ring counts up from 0 */
	uint64_t messages;
};

static int open_reader(void **state)
{
	assert_ok(ring_reader_open((struct ring_reader **)state));
	return 0;
}

static int close_reader(void **state)
{
	ring_reader_close(*state);
	return 0;
}

static size_t size_for(uint64_t count)
{
	return count % 1000 == 999 ? RING_MAX_MESSAGE_BYTES - count % 7 : 8 + count % 61;
}

static bool send_count(struct ring_writer *writer, uint64_t count, size_t size_bytes, bool may_wait)
{
	uint8_t *payload = ring_reserve(writer, TYPE, size_bytes, may_wait);
	if (!payload)
		return false;
	memset(payload, (int)count, size_bytes);
	*(uint64_t *)payload = count;
	ring_commit(writer);
	return true;
}

static void read_round(struct ring_reader *reader, struct tally *tally)
{
	assert_ok(ring_reader_collect(reader));
	VEC_FOR(claim, &reader->claims) {
		struct cursor messages = ring_reader_peek(reader, claim), payload;
		for (uint32_t type; ring_next_message(&messages, &type, &payload) && tally;) {
			uint64_t count = cursor_u64(&payload);
			assert_int_equal(type, TYPE);
			assert_int_equal(count, tally->next[claim->source.ring % WRITERS]++);
			if (cursor_left(&payload))
				assert_int_equal(payload.end[-1], (uint8_t)count);
			tally->messages++;
		}
		ring_reader_consume(claim);
	}
	ring_reader_sweep(reader);
}

enum { MESSAGES = 200000 };

static void *write_all(void *writer)
{
	for (uint64_t count = 0; count < MESSAGES; count++)
		while (!send_count(writer, count, size_for(count), true)) {
		}
	ring_close(writer);
	return NULL;
}

static void each_ring_arrives_whole_and_in_order(void **state)
{
	struct ring_reader *reader = *state;
	struct ring_writer writers[WRITERS];
	pthread_t threads[WRITERS];
	for (unsigned i = 0; i < WRITERS; i++) {
		writers[i] = (struct ring_writer){ .area = reader->area, .source.ring = i };
		pthread_create(&threads[i], NULL, write_all, &writers[i]);
	}
	struct tally tally = { 0 };
	while (tally.messages < (uint64_t)WRITERS * MESSAGES)
		read_round(reader, &tally);
	for (unsigned i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	read_round(reader, &tally);
	assert_int_equal(reader->claims.count, 0);
	assert_int_equal(reader->damaged_blocks, 0);
}

static void a_full_pool_refuses_and_then_recovers(void **state)
{
	struct ring_reader *reader = *state;
	struct ring_writer writer = { .area = reader->area };
	uint64_t count = 0;
	while (send_count(&writer, count, 40, false))
		count++;
	assert_true(count > UINT64_C(200000) * 10); /* ten seconds of a busy thread */
	assert_null(ring_reserve(&writer, TYPE, RING_MAX_MESSAGE_BYTES + 1, true));
	ring_commit(&writer);

	struct tally tally = { 0 };
	read_round(reader, &tally);
	assert_true(send_count(&writer, count, 40, false));
	read_round(reader, &tally);
	assert_int_equal(tally.messages, count + 1);
}

static void short_lived_rings_reuse_the_same_blocks(void **state)
{
	struct ring_reader *reader = *state;
	struct tally tally = { 0 };
	for (uint64_t count = 0; count < 30000; count++) {
		struct ring_writer writer = { .area = reader->area };
		assert_true(send_count(&writer, count, 8, false));
		assert_true(writer.block < ring_block_at(reader->area, 100));
		ring_close(&writer);
		if (count % 100 == 99)
			read_round(reader, &tally);
	}
	assert_int_equal(tally.messages, 30000);
}

static void scribbles_are_survived(void **state)
{
	struct ring_reader *reader = *state;
	uint64_t seed = 1;
	struct ring_writer writer = { .area = reader->area };
	for (unsigned round = 0; round < 2000; round++) {
		for (unsigned i = 0; i < 20; i++)
			send_count(&writer, i, size_for(test_random(&seed)), false);
		uint8_t *block = (uint8_t *)writer.block, *pool = (uint8_t *)&reader->area->pool;
		block[test_random(&seed) % 64] = test_random(&seed);
		pool[test_random(&seed) % 96] = test_random(&seed);
		read_round(reader, NULL);
	}
	assert_true(reader->damaged_blocks > 0);
	memset(&reader->area->control, 0xa5, sizeof(reader->area->control));
}

static void attaching_needs_the_right_name(void **state)
{
	struct ring_reader *reader = *state;
	char name[64];
	snprintf(name, sizeof(name), "%s1", reader->area->control.names.segment);
	assert_null(ring_attach(name));
	assert_null(ring_attach(""));
	struct ring_area *area = ring_attach(reader->area->control.names.segment);
	assert_non_null(area);
	assert_true(ring_is_open(area));
	shmdt(area);
}

static void a_killed_recorder_is_noticed_and_leaves_nothing(void **state)
{
	int names[2];
	assert_int_equal(pipe(names), 0);
	char name[sizeof(((struct ring_names *)0)->segment)];
	pid_t recorder = fork();
	if (recorder == 0) {
		struct ring_reader *reader;
		if (!ring_reader_open(&reader) &&
		    write(names[1], reader->area->control.names.segment, sizeof(name)) > 0)
			pause();
		_exit(1);
	}
	close(names[1]);
	assert_int_equal(read(names[0], name, sizeof(name)), sizeof(name));
	close(names[0]);
	struct ring_writer writer = { .area = ring_attach(name) };
	bool was_open = writer.area && ring_is_open(writer.area);
	kill(recorder, SIGKILL);
	waitpid(recorder, NULL, 0);

	assert_true(was_open);
	assert_false(send_count(&writer, 0, 8, true));
	shmdt(writer.area);
	struct shmid_ds status;
	assert_int_equal(shmctl((int)strtol(name, NULL, 10), IPC_STAT, &status), -1);
}

#define WITH_READER(test) cmocka_unit_test_setup_teardown(test, open_reader, close_reader)

int main(int argc, char **argv)
{
	cmocka_set_test_filter(argv[1]);
	const struct CMUnitTest tests[] = {
		WITH_READER(each_ring_arrives_whole_and_in_order),
		WITH_READER(a_full_pool_refuses_and_then_recovers),
		WITH_READER(short_lived_rings_reuse_the_same_blocks),
		WITH_READER(scribbles_are_survived),
		WITH_READER(attaching_needs_the_right_name),
		cmocka_unit_test(a_killed_recorder_is_noticed_and_leaves_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
