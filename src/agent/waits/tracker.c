/* The trackers, and the lives of threads and processes. */
#include "agent/waits/tracker.h"

#include <sys/resource.h>

#include "agent/core/stack.h"
#include "agent/waits/files.h"
#include "agent/waits/wait.h"
#include "agent/waits/waits.h"
#include "agent/waits/wrap.h"
#include "base/clock.h"
#include "format/schema.h"

enum { WALK_BYTES = 20 * 1024, RATE_BITS = 24 };

_Thread_local struct tracker *tracker_current;
static _Thread_local bool has_ended;

static struct tracker *_Atomic trackers;
static atomic_bool is_ready; /* its store publishes the rest */
static int (*read_clock)(clockid_t, struct timespec *);
static size_t first_stack_bytes, usual_stack_bytes;

struct moment {
	uint64_t ticks;
	int64_t time_ns;
};

static struct moment origin;
static atomic_ullong tick_rate = 1 << RATE_BITS; /* nanoseconds a tick, shifted */
static atomic_llong timed_ns;			 /* over which it was measured */

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier) */

static int64_t raw_now_ns(void)
{
	struct timespec now = { 0 };
	read_clock(CLOCK_MONOTONIC, &now);
	return clock_timespec_ns(now);
}

int64_t tracker_now_ns(void)
{
	return raw_now_ns() - session.image->clock_offset_ns;
}

/* The best of three, as the thread may lose its core between two readings. */
static struct moment read_moment(void)
{
	struct moment best = { 0 };
	uint64_t least = UINT64_MAX;
	for (int i = 0; i < 3; i++) {
		struct moment moment = { .ticks = tracker_ticks() };
		moment.time_ns = raw_now_ns();
		uint64_t width = tracker_ticks() - moment.ticks;
		if (width < least)
			best = moment;
		least = MIN(least, width);
	}
	return best;
}

/* In integers, which leave the program's floating-point flags alone. */
void tracker_time_ticks(void)
{
	if (atomic_load_explicit(&timed_ns, memory_order_relaxed) > 10 * NS_PER_MS)
		return;
	struct moment now = read_moment();
	int64_t passed_ns = now.time_ns - origin.time_ns;
	if (passed_ns <= 0 || now.ticks <= origin.ticks)
		return;
	uint64_t rate = ((unsigned __int128)passed_ns << RATE_BITS) / (now.ticks - origin.ticks);
	atomic_store_explicit(&tick_rate, MAX(rate, 1), memory_order_relaxed);
	atomic_store_explicit(&timed_ns, passed_ns, memory_order_relaxed);
}

int64_t tracker_ticks_ns(uint64_t ticks)
{
	uint64_t rate = atomic_load_explicit(&tick_rate, memory_order_relaxed);
	return (int64_t)ticks < 0 ? 0 : (int64_t)((unsigned __int128)ticks * rate >> RATE_BITS);
}

uint64_t tracker_ns_ticks(int64_t duration_ns)
{
	return ((uint64_t)duration_ns << RATE_BITS) /
	       atomic_load_explicit(&tick_rate, memory_order_relaxed);
}

bool waits_are_tracked(void)
{
	return atomic_load(&is_ready) && session_is_open();
}

static struct tracker *take_tracker(void)
{
	struct tracker *tracker = atomic_load(&trackers);
	while (tracker &&
	       (atomic_load(&tracker->is_taken) || atomic_exchange(&tracker->is_taken, true)))
		tracker = tracker->next;
	if (tracker || !(tracker = system_map(sizeof(*tracker))))
		return tracker;
	atomic_store(&tracker->is_taken, true);
	tracker->next = atomic_load(&trackers);
	while (!atomic_compare_exchange_weak(&trackers, &tracker->next, tracker))
		;
	return tracker;
}

/* glibc puts a thread's descriptor at the top of its stack, for all but the first thread. */
static void bound_stack(struct tracker *tracker, size_t stack_bytes)
{
	bool is_first = system_tid() == session.first_pid;
	tracker->stack_top = is_first ? (uintptr_t)__libc_stack_end : (uintptr_t)pthread_self();
	if (!stack_bytes)
		stack_bytes = is_first ? first_stack_bytes : usual_stack_bytes;
	tracker->stack_floor =
		tracker->stack_top - MIN(stack_bytes, tracker->stack_top) + WALK_BYTES;
	tracker->lent_start = UINT64_MAX;
	tracker->lent_end = 0;
}

static struct tracker *start_tracker(size_t stack_bytes)
{
	static _Thread_local volatile bool is_starting;
	if (!waits_are_tracked() || has_ended || is_starting)
		return NULL;
	/* The greeting reads a file. The child of a `vfork` has its parent's memory. */
	KEEP_ERRNO;
	if (atomic_load(&session.image->guest) ? !session_owns_memory()
					       : atomic_load(&session.image->is_greeting))
		return NULL;
	is_starting = true;
	struct thread *thread = thread_get();
	struct tracker *tracker = !thread	    ? NULL
				  : tracker_current ? tracker_current
						    : take_tracker();
	if (tracker) {
		if (!tracker_current)
			bound_stack(tracker, stack_bytes);
		memset(&tracker->began_ns, 0,
		       offsetof(struct tracker, ranges) - offsetof(struct tracker, began_ns));
		tracker->began_ns = tracker->checked_ns = tracker_now_ns();
		tracker->checked_cpu_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		tracker->guest = thread->events.writer.source.guest;
		tracker_current = tracker;
		wait_mark_switches(tracker);
	}
	is_starting = false;
	return tracker;
}

struct tracker *tracker_renew(void)
{
	return start_tracker(0);
}

struct sending tracker_enter(void)
{
	struct tracker *tracker = tracker_get();
	if (!tracker || thread_is_sending || !session_is_open())
		return (struct sending){ 0 };
	thread_set_sending(true);
	return (struct sending){ tracker, errno };
}

void tracker_leave(const struct sending *sending)
{
	if (!sending->tracker)
		return;
	errno = sending->saved_errno;
	thread_set_sending(false);
}

uint32_t tracker_stack(const struct tracker *tracker)
{
	uint64_t here = (uintptr_t)__builtin_frame_address(0);
	bool has_room = here > tracker->stack_floor && here < tracker->stack_top &&
			(here < tracker->lent_start || here >= tracker->lent_end);
	return has_room ? stack_without_lock() : 0;
}

void waits_using_stack(const stack_t *stack)
{
	struct tracker *tracker = tracker_get();
	uint64_t start = (uintptr_t)stack->ss_sp;
	if (!tracker || start < tracker->stack_floor || start >= tracker->stack_top ||
	    stack->ss_size > tracker->stack_top - start)
		return;
	tracker->lent_start = MIN(tracker->lent_start, start);
	tracker->lent_end = MAX(tracker->lent_end, start + stack->ss_size);
}

uint32_t tracker_charged_stack(const struct tracker *tracker, int64_t *spent_ns)
{
	enum { PAUSE_PER_COST = 50 };
	uint64_t start_ticks = tracker_ticks();
	uint32_t stack = tracker_stack(tracker);
	int64_t pause_ns = tracker_ticks_ns(tracker_ticks() - start_ticks) * PAUSE_PER_COST;
	/* The first walks are slow too, as is one that loses its core. */
	if (pause_ns > TRACKER_PERIOD_NS)
		*spent_ns += MIN(pause_ns, 5 * NS_PER_MS) - TRACKER_PERIOD_NS;
	return stack;
}

void tracker_send(uint32_t type, const void *message, size_t size_bytes, const char *text)
{
	struct ring_writer *writer = &thread_current->events.writer;
	size_t text_bytes = text ? strlen(text) + 1 : 0;
	char *payload = ring_reserve(writer, type, size_bytes + text_bytes, false);
	if (!payload) {
		ring_count_loss(session.area, RING_LOST_EVENTS);
		return;
	}
	memcpy(payload, message, size_bytes);
	if (text)
		memcpy(payload + size_bytes, text, text_bytes);
	ring_commit(writer);
}

static const char *read_text(struct tracker *tracker, const char *path)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	long got = fd < 0 ? 0 : syscall(SYS_read, fd, tracker->text, sizeof(tracker->text) - 1);
	if (fd >= 0)
		syscall(SYS_close, fd);
	tracker->text[MAX(got, 0)] = 0;
	return tracker->text;
}

/* The first number after `key`; 0 if there is none. */
static int64_t number_after(const char *text, const char *key)
{
	size_t length = strlen(key);
	while (*text && memcmp(text, key, length) != 0)
		text++;
	while (*text && (*text < '0' || *text > '9'))
		text++;
	int64_t number = 0;
	for (; *text >= '0' && *text <= '9'; text++)
		number = number * 10 + (*text - '0');
	return number;
}

/* The recorder reads this now and then, but would miss the end. With perf_event it has switches. */
static int64_t read_queued_ns(struct tracker *tracker)
{
	return session_samples() && tracker_now_ns() - tracker->began_ns > NS_PER_MS
		       ? number_after(read_text(tracker, "/proc/thread-self/schedstat"), " ")
		       : 0;
}

size_t waits_creating_thread(const void *token, const pthread_attr_t *attributes)
{
	wait_wake((struct object){ OBJECT_NEW_THREAD, (uintptr_t)token });
	size_t stack_bytes = 0;
	pthread_attr_t usual; /* the program may have changed its size */
	pthread_attr_init(&usual);
	pthread_attr_getstacksize(attributes ? attributes : &usual, &stack_bytes);
	pthread_attr_destroy(&usual);
	return stack_bytes;
}

void waits_thread_began(const void *token, size_t stack_bytes)
{
	if (!start_tracker(stack_bytes))
		return;
	SENDING(tracker);
	if (!tracker)
		return;
	struct message_thread message = { tracker->began_ns, (uintptr_t)token, 0 };
	tracker_send(MESSAGE_THREAD_BEGAN, &message, sizeof(message), NULL);
}

static void send_thread_end(void)
{
	SENDING(tracker);
	if (!tracker)
		return;
	files_flush(tracker);
	wait_flush(tracker);
	struct message_thread message = { .object = (uintptr_t)pthread_self(),
					  .queued_ns = read_queued_ns(tracker) };
	message.time_ns = tracker_now_ns();
	tracker_send(MESSAGE_THREAD_ENDED, &message, sizeof(message), NULL);
}

void waits_thread_ended(void)
{
	if (tracker_current)
		send_thread_end();
	has_ended = true;
	struct tracker *tracker = TAKE(tracker_current);
	if (tracker)
		atomic_store(&tracker->is_taken, false);
}

void waits_switching(void)
{
	SENDING(tracker);
	struct rusage usage;
	if (!tracker || syscall(SYS_getrusage, RUSAGE_SELF, &usage) != 0)
		return;
	files_flush(tracker);
	wait_flush(tracker);
	struct message_faults message = { tracker_now_ns(), usage.ru_minflt, usage.ru_majflt };
	tracker_send(MESSAGE_FAULTS, &message, sizeof(message), NULL);
}

void waits_creating_process(void)
{
	wait_wake((struct object){ .kind = OBJECT_NEW_PROCESS });
}

void waits_process_ending(void)
{
	if (!waits_are_tracked() || (atomic_load(&session.image->guest) && !session_owns_memory()))
		return;
	SENDING(own);
	if (!own)
		return;
	/* A thread that still runs may add a few calls meanwhile, and they are lost. */
	for (struct tracker *tracker = atomic_load(&trackers); tracker; tracker = tracker->next) {
		if (atomic_load(&tracker->is_taken) && tracker->guest == own->guest) {
			files_flush(tracker);
			wait_flush(tracker);
		}
	}
	own->transfers_spent_ns = 0; /* stdio has yet to write its buffers */

	struct rusage usage = { 0 };
	syscall(SYS_getrusage, RUSAGE_SELF, &usage);
	const char *status = read_text(own, "/proc/self/status");
	struct message_last_usage message = { .peak_bytes = number_after(status, "VmHWM:") * 1024,
					      .resident_bytes =
						      number_after(status, "VmRSS:") * 1024,
					      .minor_faults = usage.ru_minflt,
					      .major_faults = usage.ru_majflt };
	message.queued_ns = read_queued_ns(own);
	message.time_ns = tracker_now_ns();
	tracker_send(MESSAGE_LAST_USAGE, &message, sizeof(message), NULL);
}

void tracker_stop_all(void)
{
	KEEP_ERRNO;
	if (!waits_are_tracked() || !tracker_get() || !session_owns_memory())
		return;
	waits_process_ending();
	atomic_store(&is_ready, false);
	for (struct tracker *tracker = atomic_load(&trackers); tracker; tracker = tracker->next)
		tracker->guest = UINT32_MAX;
	session_send_note(NOTE_NOT_MEASURED, "I/O, and the causes of waits, in a sandboxed process",
			  "its seccomp filter might forbid the calls that measure them", NULL);
}

EXPORT bool warpline_agent_heap(uint64_t address, int64_t bytes, int64_t calls)
{
	uint32_t type = bytes ? MESSAGE_ALLOCATION : MESSAGE_FREE;
	SENDING(tracker);
	if (!tracker && (bytes || !has_ended || !waits_are_tracked()))
		return false;
	struct message_allocation message = { tracker_now_ns(), address, bytes, calls, 0 };
	if (tracker) {
		message.stack = bytes ? tracker_stack(tracker) : 0;
		tracker_send(type, &message, sizeof(message), NULL);
		return true;
	}
	/* A thread's last destructors run after its ring has closed. */
	struct ring_writer writer = { .area = session.area,
				      .source = { atomic_load(&session.image->guest), 0,
						  system_tid() } };
	struct message_allocation *payload = ring_reserve(&writer, type, sizeof(message), false);
	if (payload)
		*payload = message;
	ring_commit(&writer);
	ring_close(&writer);
	return payload != NULL;
}

void waits_prepare(void)
{
	wrap_find_all();
	read_clock = wrap_find_in_libc("clock_gettime", "GLIBC_2.17");
	if (!read_clock || !session_start() || !session.area->control.tracks_waits)
		return;
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_STACK, &limit);
	first_stack_bytes = MIN(limit.rlim_cur, UINT64_C(1) << 36);
	usual_stack_bytes = limit.rlim_cur == RLIM_INFINITY ? 2 << 20 : limit.rlim_cur;
	origin = read_moment();
	wait_prepare_locks();
	files_prepare_stdio();
	pthread_atfork(waits_creating_process, NULL, NULL);
	atomic_store(&is_ready, true);
}
