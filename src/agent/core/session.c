#include "agent/core/session.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "agent/core/loader.h"
#include "agent/core/system.h"
#include "agent/waits/waits.h"
#include "base/clock.h"

enum { MAX_COMMAND_BYTES = 16 * 1024, MAX_NOTE_TEXT_BYTES = 2048 };

struct session session;

static void attach(void)
{
	const char *name = ring_environment_get(environ, RING_VARIABLE);
	if (!name)
		return;
	system_append(session.name, session.name + sizeof(session.name), name);
	session.image = system_map(sizeof(*session.image));
	if (!session.image)
		return;
	syscall(SYS_madvise, session.image, sizeof(*session.image), MADV_WIPEONFORK);
	session.first_pid = system_pid();
	session.area = ring_attach(name);
	if (!session_is_open())
		return;
	loader_init();
	session_guest();
}

bool session_start(void)
{
	enum { NEW, STARTING, STARTED };
	static atomic_int state; /* its store publishes `session` to the loads here */
	int expected = NEW;
	if (atomic_load(&state) == NEW &&
	    atomic_compare_exchange_strong(&state, &expected, STARTING)) {
		KEEP_ERRNO;
		attach();
		atomic_store(&state, STARTED);
	}
	while (atomic_load(&state) != STARTED)
		sched_yield();
	return session_is_open();
}

bool session_owns_memory(void)
{
	return session.area && session.image->pid == system_pid();
}

int64_t session_now_ns(void)
{
	return system_clock_ns(CLOCK_MONOTONIC) - session.image->clock_offset_ns;
}

static struct ring_writer open_writer(uint32_t guest)
{
	return (struct ring_writer){ session.area,
				     { .guest = guest, .tid = system_tid() },
				     .block = NULL };
}

static uint32_t new_guest(void)
{
	return atomic_fetch_add_explicit(&session.area->pool.last_guest, 1, memory_order_relaxed) +
	       1;
}

static bool write_hello(struct ring_writer *writer, struct message_hello hello)
{
	struct stat status = { 0 };
	syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status, 0);
	hello.pid_namespace = status.st_ino;
	hello.time_ns = session_now_ns();
	struct message_hello *message = ring_reserve(writer, MESSAGE_HELLO, sizeof(hello), true);
	if (!message) {
		ring_count_loss(session.area, RING_LOST_PROCESSES);
		return false;
	}
	*message = hello;
	ring_commit(writer);
	return true;
}

/* Not for ever: the greeter may be the very thread that a signal's handler has interrupted. */
static uint32_t await_greeting(const struct session_image *image)
{
	for (int i = 0; i < 100 && !atomic_load(&image->guest) && !atomic_load(&image->has_greeted);
	     i++)
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	return atomic_load(&image->guest);
}

uint32_t session_guest(void)
{
	struct session_image *image = session.image;
	if (atomic_load(&image->guest) || atomic_exchange(&image->is_greeting, true))
		return await_greeting(image);

	image->pid = system_pid();
	image->clock_offset_ns = clock_namespace_offset_ns();
	struct message_hello hello = {
		.cpu_ns = session_samples() ? system_clock_ns(CLOCK_PROCESS_CPUTIME_ID) : 0,
		.pid = image->pid,
		.parent_pid = getppid(),
		.kind = image->pid == session.first_pid ? HELLO_EXEC : HELLO_FORK,
	};
	syscall(SYS_prctl, PR_GET_NAME, hello.name, 0, 0, 0);
	struct ring_writer writer = open_writer(new_guest());
	/* The hello's block has its serial before any thread can see the number and claim another.
	 */
	if (write_hello(&writer, hello))
		atomic_store(&image->guest, writer.source.guest);
	atomic_store(&image->has_greeted, true);
	ring_close(&writer);
	return atomic_load(&image->guest);
}

void session_forget_image(void)
{
	atomic_store(&session.image->guest, 0);
	atomic_store(&session.image->is_greeting, false);
	atomic_store(&session.image->has_greeted, false);
	session.image->pid = 0;
}

static void write_command(struct ring_writer *writer, char *const *arguments)
{
	size_t size_bytes = 0;
	for (size_t i = 0; arguments && arguments[i] && size_bytes < MAX_COMMAND_BYTES; i++)
		size_bytes += strlen(arguments[i]) + 1;
	size_bytes = MIN(size_bytes, MAX_COMMAND_BYTES);
	char *text = size_bytes ? ring_reserve(writer, MESSAGE_COMMAND, size_bytes, true) : NULL;
	if (!text)
		return;
	const char *limit = text + size_bytes;
	char *end = system_append(text, limit, arguments[0]);
	for (size_t i = 1; arguments[i] && end + 1 < limit; i++)
		end = system_append(system_append(end, limit, " "), limit, arguments[i]);
	ring_commit(writer);
}

void session_send_command(char *const *arguments)
{
	struct ring_writer writer = open_writer(session_guest());
	write_command(&writer, arguments);
	ring_close(&writer);
}

void session_send_absent(int pid, const char *path, char *const *arguments)
{
	bool is_child = pid != system_pid();
	struct message_hello hello = { .pid = pid,
				       .parent_pid = is_child ? system_pid() : getppid(),
				       .kind = is_child ? HELLO_ABSENT_CHILD : HELLO_ABSENT };
	system_append(hello.name, hello.name + 16,
		      system_base_name(path)); /* as the kernel cuts it */
	struct ring_writer writer = open_writer(new_guest());
	if (write_hello(&writer, hello))
		write_command(&writer, arguments);
	ring_close(&writer);
}

void session_send_ending(void)
{
	struct ring_writer writer = open_writer(session_guest());
	struct message_ending *ending =
		ring_reserve(&writer, MESSAGE_ENDING, sizeof(*ending), false);
	if (ending)
		*ending = (struct message_ending){ session_now_ns(),
						   system_clock_ns(CLOCK_PROCESS_CPUTIME_ID) };
	ring_commit(&writer);
	ring_close(&writer);
}

static void send_switch(enum ring_switch kind)
{
	KEEP_ERRNO;
	if (!session_is_open() || !session_guest())
		return;
	waits_switching();
	session.image->has_paused = kind == RING_PAUSE;
	struct ring_pool *pool = &session.area->pool;
	uint64_t who = (uint64_t)session.image->pid << RING_SWITCH_KIND_BITS | kind;
	uint64_t word = (uint64_t)session_now_ns() << (64 - RING_SWITCH_TIME_BITS) | who;
	unsigned first = atomic_load(&pool->switch_count);
	for (unsigned tries = 1; session_is_open(); tries++) {
		unsigned long long empty = 0;
		if (atomic_compare_exchange_strong(&pool->switches[(first + tries) % RING_SWITCHES],
						   &empty, word)) {
			/* Pairs with the load in guests_take_switches(). */
			atomic_fetch_add(&pool->switch_count, 1);
			return;
		}
		if (tries % RING_SWITCHES == 0)
			syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
}

void session_send_switch(bool is_paused)
{
	send_switch(is_paused ? RING_PAUSE : RING_RESUME);
}

void session_leave_pause(void)
{
	KEEP_ERRNO;
	if (session_is_open() && session.image->has_paused && session_owns_memory())
		send_switch(RING_LEAVE);
}

void session_send_note(int kind, const char *subject, const char *reason, const char *remedy)
{
	const char *texts[] = { subject ? subject : "", reason ? reason : "",
				remedy ? remedy : "" };
	size_t size_bytes = sizeof(struct message_note);
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		size_bytes += MIN(strlen(texts[i]) + 1, MAX_NOTE_TEXT_BYTES);
	struct ring_writer writer = open_writer(atomic_load(&session.image->guest));
	struct message_note *note = ring_reserve(&writer, MESSAGE_NOTE, size_bytes, true);
	if (!note) {
		ring_count_loss(session.area, RING_LOST_EVENTS);
		return;
	}
	note->kind = kind;
	char *text = (char *)(note + 1);
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		text = system_append(text, text + MAX_NOTE_TEXT_BYTES, texts[i]) + 1;
	ring_commit(&writer);
	ring_close(&writer);
}
