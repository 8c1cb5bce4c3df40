/*
 * The agent's interface for runtimes, from a real process through to the recorder's side. This
 * program is both: it runs itself as the guest, and stands in for the CUDA runtime.
 */
#include "record/guests.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/core/api.h"
#include "base/clock.h"
#include "base/io.h"
#include "format/ring_environment.h"
#include "record/runtime.h"
#include "support/test.h"

#define NOINLINE __attribute__((noinline))
#define LIBRARIES BUILD_DIR "/lib/warpline"

enum { COUNTED = MESSAGE_BASE_CUDA, BULK, STACK, FLUSHED };
enum { EVENTS = 400000, BULK_MESSAGES = 8000, MAX_STACKS = 16, LOOK_ALIKES = 5000 };

static const struct agent_api *agent;

static void send_word(uint32_t type, uint64_t word)
{
	uint64_t *payload = agent->reserve(type, 40);
	if (payload) {
		*payload = word;
		agent->commit();
	}
}

static void *send_events(void *unused)
{
	for (uint64_t i = 0; i < EVENTS; i++)
		send_word(COUNTED, i);
	return NULL;
}

static void send_from_two_threads(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, send_events, NULL);
	send_events(NULL);
	pthread_join(thread, NULL);
	raise(SIGKILL);
}

static void send_bulk(void)
{
	for (int i = 0; i < BULK_MESSAGES; i++)
		if (agent->reserve_waiting(BULK, AGENT_MAX_MESSAGE_BYTES))
			agent->commit();
}

static NOINLINE void send_stack(void)
{
	uint32_t number = agent->stack(NULL, 0);
	send_word(STACK, number);
	__asm__ volatile("");
}

static void send_stacks(void)
{
	for (volatile int i = 0; i < 2; i++)
		send_stack();
	send_stack();
	/* With all frames in range, one is left, wherever the walk began. */
	const struct agent_range everything = { 0, UINT64_MAX };
	send_word(STACK, agent->stack(&everything, 1));
	send_word(STACK, agent->stack(&everything, 1));
}

/* The bits of `path` choose among call sites whose frames are alike, in a frame of varying size. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static NOINLINE uint32_t take_by_path(unsigned path, unsigned padding)
{
	volatile char *room = __builtin_alloca(16 + 16 * (padding % 2));
	room[0] = 0;
	uint32_t number = 0;
	if (path == 1) {
		number = agent->stack(NULL, 0);
	} else if (path % 2) {
		__asm__ volatile("# odd");
		number = take_by_path(path / 2, padding / 2);
		__asm__ volatile("# after odd");
	} else {
		__asm__ volatile("# even");
		number = take_by_path(path / 2, padding / 2);
		__asm__ volatile("# after even");
	}
	return number + room[0];
}

/* Sends a word for each stack whose number belongs to its path, and to no other. */
static void send_look_alike_stacks(void)
{
	static uint32_t numbers[8];
	uint64_t seed = 1, sent = 0;
	for (int i = 0; i < LOOK_ALIKES; i++) {
		unsigned path = test_random(&seed) % 8;
		uint32_t number = take_by_path(8 + path, test_random(&seed) % 4);
		numbers[path] = numbers[path] ? numbers[path] : number;
		unsigned owners = 0;
		for (unsigned other = 0; other < 8; other++)
			owners |= (numbers[other] == number) << other;
		if (owners == 1u << path)
			send_word(COUNTED, sent++);
	}
}

static void send_stacks_through_two_libraries(void)
{
	static const char *const paths[] = { BUILD_DIR "/tests/libcaller_a.so",
					     BUILD_DIR "/tests/libcaller_b.so" };
	for (volatile int i = 0; i < 4; i++) {
		void *library = dlopen(paths[i % 2], RTLD_NOW);
		((void (*)(void (*)(void)))dlsym(library, "call"))(send_stack);
		dlclose(library);
	}
}

static void flush(void)
{
	send_word(FLUSHED, 0);
}

static void fork_and_end(void)
{
	agent->before_end(flush);
	send_word(COUNTED, 0);
	for (int is_raw = 0; is_raw < 2; is_raw++) {
		if ((is_raw ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork()) == 0) {
			send_word(COUNTED, 0);
			_exit(0);
		}
		wait(NULL);
	}
	send_word(COUNTED, 1);
	_exit(0);
}

static void flush_and_exec(void)
{
	agent->before_end(flush);
	execl("/bin/true", "true", NULL);
}

static void (*const scenes[])(void) = { send_from_two_threads, send_bulk,
					send_stacks,	       send_stacks_through_two_libraries,
					fork_and_end,	       flush_and_exec,
					send_look_alike_stacks };

static int play_guest(const char *scene)
{
	void *library = dlopen(LIBRARIES "/" RING_AGENT_LIBRARY, RTLD_NOW);
	agent = ((const struct agent_api *(*)(void))dlsym(library, "warpline_agent"))();
	scenes[scene[0] - '0']();
	_exit(0); /* LeakSanitizer would take its time */
}

static struct {
	struct map next_by_tid;
	unsigned opened, closed, counted, out_of_order, bulk, flushed, stack_count;
	uint32_t numbers[MAX_STACKS];
	int64_t stacks[MAX_STACKS];
} seen;

static void *open_guest(struct run *run, struct guest *guest)
{
	seen.opened++;
	return guest;
}

static void take_message(void *guest, int tid, uint32_t type, struct cursor payload)
{
	uint64_t word = cursor_u64(&payload);
	if (type == COUNTED) {
		seen.counted++;
		seen.out_of_order += word != map_get(&seen.next_by_tid, tid);
		assert_ok(map_add(&seen.next_by_tid, tid, 1));
	} else if (type == STACK && seen.stack_count < MAX_STACKS) {
		seen.numbers[seen.stack_count] = word;
		seen.stacks[seen.stack_count++] = guest_stack(guest, word);
	}
	seen.bulk += type == BULK;
	seen.flushed += type == FLUSHED;
}

static void settle(void *guest, int64_t now_ns)
{
}

static void close_guest(void *guest)
{
	seen.closed++;
}

const struct runtime cuda_runtime = { MESSAGE_BASE_CUDA, open_guest, take_message, settle,
				      close_guest };

static void record(void (*scene)(void), bool is_preloaded)
{
	memset(&seen, 0, sizeof(seen));
	struct sink *sink;
	struct run run;
	struct guests *guests;
	char **environment, number[] = "0";
	assert_ok(sink_open(memfd_create("recording", MFD_CLOEXEC), "recording", &sink));
	assert_ok(run_init(&run, sink, &(struct symbolizer_options){ .without_source = true }));
	assert_ok(
		guests_new(&run, &(struct guests_options){ .library_folder = LIBRARIES }, &guests));
	assert_ok(guests_environment(guests, "/proc/self/exe", NULL, &environment));
	assert_non_null(strstr(environment[0], RING_VARIABLE));
	if (!is_preloaded)
		environment[1] = NULL;
	while (scenes[number[0] - '0'] != scene)
		number[0]++;

	pid_t pid;
	/* The first round starts a stack epoch, which would renumber a running guest's stacks. */
	guests_drain(guests, run_now_ns(&run));
	char *arguments[] = { "guest", number, NULL };
	assert_int_equal(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, arguments, environment),
			 0);
	while (waitpid(pid, NULL, WNOHANG) == 0)
		usleep(1000 * guests_drain(guests, run_now_ns(&run)));
	guests_finish(guests);
	guests_free(guests);
	run_deinit(&run);
	assert_ok(sink_close(sink));
	map_deinit(&seen.next_by_tid);
	assert_int_equal(seen.opened, seen.closed);
}

static void events_arrive_in_order_although_the_guest_is_killed(void **state)
{
	record(send_from_two_threads, true);
	assert_int_equal(seen.counted, 2 * EVENTS);
	assert_int_equal(seen.out_of_order, 0);
}

static void more_bulk_than_the_pool_holds_arrives_whole(void **state)
{
	record(send_bulk, true);
	assert_int_equal(seen.bulk, BULK_MESSAGES);
}

static void a_repeated_stack_keeps_its_number(void **state)
{
	for (int is_preloaded = 0; is_preloaded < 2; is_preloaded++) {
		record(send_stacks, is_preloaded);
		assert_int_equal(seen.stack_count, 5);
		assert_true(seen.stacks[0] && seen.stacks[2] && seen.stacks[3]);
		assert_int_equal(seen.numbers[0], seen.numbers[1]);
		assert_int_not_equal(seen.stacks[0], seen.stacks[2]);
		assert_int_equal(seen.stacks[3], seen.stacks[4]);
	}
}

static void a_remembered_stack_is_never_taken_for_another(void **state)
{
	record(send_look_alike_stacks, true);
	assert_int_equal(seen.counted, LOOK_ALIKES);
}

static void a_library_in_anothers_place_gives_another_stack(void **state)
{
	record(send_stacks_through_two_libraries, true);
	assert_int_not_equal(seen.stacks[0], seen.stacks[1]);
	assert_int_equal(seen.stacks[0], seen.stacks[2]);
	assert_int_equal(seen.stacks[1], seen.stacks[3]);
}

static void forks_are_guests_of_their_own_and_do_not_flush(void **state)
{
	record(fork_and_end, true);
	assert_int_equal(seen.opened, 3);
	assert_int_equal(seen.counted, 4);
	assert_int_equal(seen.out_of_order, 0);
	assert_int_equal(seen.flushed, 1);
}

static void exec_flushes_first(void **state)
{
	record(flush_and_exec, true);
	assert_int_equal(seen.flushed, 1);
}

int main(int count, char **arguments)
{
	if (strcmp(arguments[0], "guest") == 0)
		return play_guest(arguments[1]);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_arrive_in_order_although_the_guest_is_killed),
		cmocka_unit_test(more_bulk_than_the_pool_holds_arrives_whole),
		cmocka_unit_test(a_repeated_stack_keeps_its_number),
		cmocka_unit_test(a_remembered_stack_is_never_taken_for_another),
		cmocka_unit_test(a_library_in_anothers_place_gives_another_stack),
		cmocka_unit_test(forks_are_guests_of_their_own_and_do_not_flush),
		cmocka_unit_test(exec_flushes_first),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
