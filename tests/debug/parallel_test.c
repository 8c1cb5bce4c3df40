#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/job/link.h"
#include "debug/parallel/graph.h"
#include "debug/parallel/spread.h"
#include "support/test.h"

static uint64_t bits_of(struct ranks set)
{
	return set.words[0];
}

static void outliers_are_few_and_clear(void **state)
{
	static const struct {
		const char *name, *values;
		uint64_t outliers;
	} cases[] = {
		{ "all alike", "1 1 1 1", 0 },
		{ "one of three", "1 2 1", 1 << 1 },
		{ "two ranks", "1 2", 0 },
		{ "texts", "true true false true", 1 << 2 },
		{ "two camps", "0 1 0 1 0 1 0 1 0", 0 },
		{ "two camps and a stray", "0 1 0 1 0 7 0 1 0", 1 << 5 },
		{ "a line", "0 100 200 300 400 500", 0 },
		{ "off a line", "0 100 200 301 400 500", 1 << 3 },
		{ "off a line of four", "0 10 25 30", 1 << 2 },
		{ "off a line, like another", "0 1 2 3 2 5 6 7", 1 << 4 },
		{ "noise", "1.02 0.99 1.01 0.97 1.03 1.00 0.98 1.04", 0 },
		{ "far from noise", "1.02 0.99 1.01 0.97 1.9 1.00 0.98 1.04", 1 << 4 },
		{ "not a number", "1.5 -nan(0x8000000000000) 2.25 1.75", 1 << 1 },
		{ "addresses", "0x10 0x20 0x30 0x9000 0x50", 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(mem_release) char *copy = mem_strdup(cases[i].values);
		AUTO(spread_deinit) struct spread spread = { 0 };
		size_t rank = 0, marked = 0;
		for (char *rest = copy, *value; (value = strsep(&rest, " "));)
			assert_null(spread_add(&spread, rank++, value));
		assert_null(spread_judge(&spread));
		VEC_FOR(group, &spread.groups)
			marked |= group->is_outlier ? bits_of(group->ranks) : 0;
		if (bits_of(spread.outliers) != cases[i].outliers || marked != cases[i].outliers)
			fail_msg("%s: %zx", cases[i].name, marked);
	}
}

static void only_those_that_can_never_go_on_are_stuck(void **state)
{
	enum { COUNT = 4 };
	static const struct {
		const char *name;
		uint64_t all[COUNT], any[COUNT], ended, stuck;
		const char *cause;
	} cases[] = {
		{ "a queue", { 2, 4, 8, 0 }, { 0 }, 0, 0, "" },
		{ "a circle with a tail", { 2, 4, 2, 0 }, { 0 }, 0, 7, "12" },
		{ "itself", { 0, 2, 0, 0 }, { 0 }, 0, 2, "1" },
		{ "a wildcard with a way out", { 0, 1, 1, 0 }, { 14 }, 0, 0, "" },
		{ "a wildcard without", { 0, 1, 1, 0 }, { 14 }, 8, 7, "01" },
		{ "one that has ended", { 2, 4, 0, 0 }, { 0 }, 4, 3, "12" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct waiter waiters[COUNT] = { 0 };
		for (size_t k = 0; k < COUNT; k++) {
			waiters[k].has_ended = cases[i].ended >> k & 1;
			waiters[k].all.words[0] = cases[i].all[k];
			waiters[k].needs_any = (waiters[k].any.words[0] = cases[i].any[k]);
		}
		struct ranks stuck = graph_find_stuck(waiters, COUNT);
		size_t chain[COUNT], first = ranks_next(&stuck, 0);
		size_t length =
			first < COUNT ? graph_find_cause(waiters, COUNT, &stuck, first, chain) : 0;
		char cause[COUNT + 1] = "";
		for (size_t k = 0; k < length; k++)
			cause[k] = (char)('0' + chain[k]);
		if (bits_of(stuck) != cases[i].stuck || strcmp(cause, cases[i].cause) != 0)
			fail_msg("%s: %lx, %s", cases[i].name, bits_of(stuck), cause);
	}
}

/* Joins on a thread, since the door must be served meanwhile. */
struct guest {
	char invitation[512];
	struct err *err;
	int fd;
	atomic_bool is_done;
};

static void *knock(void *context)
{
	struct guest *guest = context;
	guest->err = link_join(guest->invitation,
			       &(struct link_identity){ LINK_ENGINE, 3, 4, true }, &guest->fd);
	guest->is_done = true;
	return NULL;
}

static void the_door_admits_only_those_with_the_secret(void **state)
{
	AUTO(link_door_release) struct link_door *door = NULL;
	assert_null(link_door_open(&door));
	for (int has_secret = 1; has_secret >= 0; has_secret--) {
		struct guest guest = { .fd = -1 };
		snprintf(guest.invitation, sizeof(guest.invitation), "%s",
			 link_door_invitation(door));
		if (!has_secret)
			*guest.invitation = *guest.invitation == '1' ? '2' : '1';
		pthread_t thread;
		assert_int_equal(pthread_create(&thread, NULL, knock, &guest), 0);
		struct link_identity identity = { 0 };
		int fd = -1;
		while (!guest.is_done && fd < 0)
			assert_null(link_door_admit(door, 10, &identity, &fd));
		pthread_join(thread, NULL);
		assert_int_equal(fd >= 0, has_secret);
		assert_int_equal(identity.rank, has_secret ? 3 : 0);
		assert_int_equal(err_code(guest.err), has_secret ? ERR_NONE : ERR_ELSEWHERE);
		err_free(guest.err);
		fd_release(&fd);
		fd_release(&guest.fd);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(outliers_are_few_and_clear),
		cmocka_unit_test(only_those_that_can_never_go_on_are_stuck),
		cmocka_unit_test(the_door_admits_only_those_with_the_secret),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
