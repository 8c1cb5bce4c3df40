#include "agent/waits/wait.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "agent/core/system.h"

enum { BURST = 1024, LONG_NS = 200000, LEAST_BLOCKED_NS = 3000 };

static atomic_uint range_generation;

static struct message_wait message_of(const struct wait *wait, int64_t end_ns, int64_t blocked_ns)
{
	struct message_wait message = { .start_ns = wait->start_ns,
					.end_ns = end_ns,
					.blocked_ns = blocked_ns,
					.object = wait->object.number,
					.stack = wait->stack,
					.count = 1,
					.holder_tid = wait->holder_tid,
					.kind = wait->object.kind,
					.cause = wait->cause,
					.flags = wait->flags };
	system_append(message.call, message.call + sizeof(message.call), wait->call);
	return message;
}

void wait_announce(struct wait *wait)
{
	struct message_wait message = message_of(wait, wait->start_ns, 0);
	tracker_send(MESSAGE_WAIT_BEGIN, &message, sizeof(message), NULL);
	wait->is_announced = true;
}

void wait_begin(struct wait *wait)
{
	SENDING(tracker);
	if (!tracker)
		return;
	wait->start_ns = tracker_now_ns();
	if (!cause_is_ending(wait->cause) &&
	    !tracker_admits(&tracker->waits_spent_ns, wait->start_ns, BURST))
		return;
	wait->stack = tracker_charged_stack(tracker, &tracker->waits_spent_ns);
	wait->start_ns = tracker_now_ns();
	wait_announce(wait);
}

static void send_folded(struct message_wait *sum)
{
	if (sum->count)
		tracker_send(MESSAGE_WAITS_FOLDED, sum, sizeof(*sum), NULL);
	sum->count = 0;
	sum->blocked_ns = 0;
}

void wait_flush(struct tracker *tracker)
{
	for (size_t i = 0; i < WAIT_CAUSES; i++)
		send_folded(&tracker->folded[i]);
}

static void fold(struct tracker *tracker, const struct wait *wait, int64_t end_ns,
		 int64_t blocked_ns)
{
	struct message_wait *sum = &tracker->folded[wait->cause];
	bool is_first = !sum->end_ns;
	if (!sum->count++)
		sum->start_ns = wait->start_ns;
	sum->blocked_ns += blocked_ns;
	sum->end_ns = end_ns;
	if (sum->blocked_ns < LONG_NS && !is_first)
		return;
	sum->stack = wait->stack ? wait->stack : tracker_stack(tracker);
	sum->object = wait->object.number;
	sum->kind = wait->object.kind;
	sum->cause = wait->cause;
	sum->flags = wait->flags & WAIT_HAS_HOLDER;
	send_folded(sum);
}

void wait_finish(struct tracker *tracker, struct wait *wait, int64_t end_ns, int64_t blocked_ns)
{
	if (!wait->is_announced && blocked_ns < LONG_NS) {
		if (blocked_ns > 0)
			fold(tracker, wait, end_ns, blocked_ns);
		return;
	}
	if (!wait->stack && blocked_ns)
		wait->stack = tracker_stack(tracker);
	struct message_wait message = message_of(wait, end_ns, blocked_ns);
	tracker_send(MESSAGE_WAIT_END, &message, sizeof(message), NULL);
}

static void end(struct wait *wait, bool has_blocked, bool is_measured)
{
	if (!wait->start_ns)
		return;
	SENDING(tracker);
	if (!tracker)
		return;
	int64_t end_ns = tracker_now_ns(), blocked_ns = has_blocked ? end_ns - wait->start_ns : 0;
	if (is_measured)
		blocked_ns = wait_blocked_ns(tracker, end_ns, blocked_ns);
	else
		tracker->has_waited = true;
	wait_finish(tracker, wait, end_ns, blocked_ns);
}

void wait_end(struct wait *wait)
{
	end(wait, true, false);
}

void wait_cancel(struct wait *wait)
{
	end(wait, false, false);
}

void wait_end_measured(struct wait *wait)
{
	end(wait, true, true);
}

/* Whether the thread has given up its core since the last call, or the kernel does not count. */
static bool has_switched(struct tracker *tracker)
{
	struct rusage usage;
	if (syscall(SYS_getrusage, RUSAGE_THREAD, &usage) != 0)
		return true;
	bool has = usage.ru_nvcsw != tracker->checked_switches ||
		   (!usage.ru_nvcsw && !usage.ru_nivcsw);
	tracker->checked_switches = usage.ru_nvcsw;
	tracker->has_waited = false;
	return has;
}

void wait_mark_switches(struct tracker *tracker)
{
	has_switched(tracker);
}

void wait_mark(struct tracker *tracker)
{
	has_switched(tracker);
	tracker->checked_cpu_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	tracker->checked_ns = tracker_now_ns();
}

/* Reading the CPU clock before each call would cost more than many calls do. */
int64_t wait_blocked_ns(struct tracker *tracker, int64_t now_ns, int64_t duration_ns)
{
	if (duration_ns < LEAST_BLOCKED_NS || !has_switched(tracker))
		return 0;
	int64_t cpu_ns = system_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int64_t away_ns = now_ns - tracker->checked_ns - (cpu_ns - tracker->checked_cpu_ns);
	tracker->checked_ns = now_ns;
	tracker->checked_cpu_ns = cpu_ns;
	if (away_ns < LEAST_BLOCKED_NS / 3)
		return 0;
	return away_ns > duration_ns / 10 * 9 ? duration_ns : away_ns;
}

void wait_woke(struct message_wake wake)
{
	SENDING(tracker);
	if (!tracker)
		return;
	bool is_before = !wake.time_ns;
	int64_t now_ns = is_before ? tracker_now_ns() : wake.time_ns;
	/* A long wait still finds a release that came just before the one that ended it. */
	if (wake.kind >= OBJECT_NEW_THREAD ||
	    tracker_admits(&tracker->wakes_spent_ns, now_ns, BURST))
		wake.stack = tracker_charged_stack(tracker, &tracker->wakes_spent_ns);
	else if (wake.object == tracker->woke_object &&
		 now_ns - tracker->woke_ns < TRACKER_PERIOD_NS)
		return;
	tracker->woke_ns = now_ns;
	tracker->woke_object = wake.object;
	if (is_before)
		wake.time_ns = tracker_now_ns();
	tracker_send(MESSAGE_WAKE, &wake, sizeof(wake), NULL);
}

void wait_wake(struct object object)
{
	wait_woke((struct message_wake){ .object = object.number, .kind = object.kind });
}

/* One line of /proc/self/maps: "start-end rwxs offset device inode path". */
struct maps_line {
	uint64_t fields[6];
	unsigned field;
	bool is_shared;
};

enum { MAPS_START, MAPS_END, MAPS_MODE, MAPS_OFFSET, MAPS_DEVICE, MAPS_INODE, MAPS_PATH };

static void take_letter(struct maps_line *line, char letter)
{
	if (line->field == MAPS_PATH)
		return;
	if (letter == ' ' || (letter == '-' && line->field == MAPS_START))
		line->field++;
	else if (line->field == MAPS_MODE)
		line->is_shared = letter == 's';
	else
		line->fields[line->field] = line->fields[line->field] * 16 +
					    (letter >= 'a' ? letter - 'a' + 10 : letter - '0');
}

static struct mapped_range look_up_range(struct tracker *tracker, uint64_t address)
{
	struct mapped_range range = { 0, UINT64_MAX, 0 };
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	struct maps_line line = { 0 };
	for (long got; fd >= 0 && !range.start &&
		       (got = syscall(SYS_read, fd, tracker->text, sizeof(tracker->text))) > 0;) {
		for (long i = 0; i < got && !range.start; i++) {
			if (tracker->text[i] != '\n') {
				take_letter(&line, tracker->text[i]);
				continue;
			}
			const uint64_t *fields = line.fields;
			uint64_t key = hash_u64(fields[MAPS_DEVICE] << 48 ^ fields[MAPS_INODE]) +
				       fields[MAPS_OFFSET];
			if (address < fields[MAPS_END])
				range = (struct mapped_range){ fields[MAPS_START], fields[MAPS_END],
							       line.is_shared ? key : 0 };
			line = (struct maps_line){ 0 };
		}
	}
	if (fd >= 0)
		syscall(SYS_close, fd);
	return range;
}

void wait_forget_ranges(void)
{
	atomic_fetch_add_explicit(&range_generation, 1, memory_order_relaxed);
}

static const struct mapped_range *find_range(struct tracker *tracker, uint64_t address)
{
	unsigned generation = atomic_load_explicit(&range_generation, memory_order_relaxed);
	if (tracker->range_generation != generation)
		tracker->range_count = 0;
	tracker->range_generation = generation;
	for (unsigned i = 0; i < MIN(tracker->range_count, TRACKER_RANGES); i++)
		if (address >= tracker->ranges[i].start && address < tracker->ranges[i].end)
			return &tracker->ranges[i];
	/* A lookup reads a long file, so it may take no more than a twentieth of the time. */
	int64_t start_ns = tracker_now_ns();
	if (tracker->range_count >= TRACKER_RANGES && start_ns < tracker->lookups_spent_ns)
		return NULL;
	struct mapped_range *range = &tracker->ranges[tracker->range_count++ % TRACKER_RANGES];
	*range = look_up_range(tracker, address);
	tracker->lookups_spent_ns = start_ns + (tracker_now_ns() - start_ns) * 20;
	return range;
}

struct object wait_object(const void *address, bool may_be_shared)
{
	struct object object = { OBJECT_ADDRESS, (uintptr_t)address };
	if (!may_be_shared)
		return object;
	SENDING(tracker);
	const struct mapped_range *range = tracker ? find_range(tracker, object.number) : NULL;
	return range && range->key
		       ? (struct object){ OBJECT_SHARED, range->key + object.number - range->start }
		       : object;
}
