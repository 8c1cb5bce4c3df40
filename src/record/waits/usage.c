/* Resident memory, page faults and time without a core, from /proc and from each process's end. */
#include <stdio.h>

#include "base/io.h"
#include "record/waits/state.h"

#define WATCH_NS (15 * NS_PER_MS)

/* Reading pauses this many times as long as it took, so it costs little however many processes. */
enum { PAUSE_PER_COST = 300 };

static void set_resident(struct waits *waits, struct owner *owner, int64_t time_ns, int64_t bytes)
{
	if (time_ns < owner->read_ns || !bytes)
		return;
	owner->read_ns = time_ns;
	owner->peak_bytes = MAX(owner->peak_bytes, bytes);
	if (llabs(bytes - owner->resident_bytes) <= owner->resident_bytes / 200)
		return;
	owner->resident_bytes = bytes;
	waits_count(waits, owner, COUNTER_RESIDENT, time_ns, bytes);
}

static void set_faults(struct waits *waits, struct owner *owner, int64_t time_ns, int64_t minor,
		       int64_t major)
{
	struct sum sum = { .kind = SUM_FAULTS,
			   .time_ns = time_ns,
			   .values = { MAX(minor - owner->faults[0], 0),
				       MAX(major - owner->faults[1], 0) } };
	bool is_baseline = owner->was_adopted && !owner->faults[0];
	owner->faults[0] += sum.values[0];
	owner->faults[1] += sum.values[1];
	if (!is_baseline && (sum.values[0] || sum.values[1]) &&
	    (sum.task = waits_task(waits, owner->process, owner->process->pid)))
		sums_add(waits, sum);
}

/* A reading is held back for a round, as the agent's from just before it may still be unread. */
void usage_count_polled(struct waits *waits, struct owner *owner, int64_t before_ns)
{
	struct message_faults *polled = &owner->polled;
	if (!polled->time_ns || polled->time_ns >= before_ns)
		return;
	set_faults(waits, owner, polled->time_ns, polled->minor, polled->major);
	polled->time_ns = 0;
}

void usage_take_faults(struct waits *waits, struct owner *owner,
		       const struct message_faults *faults)
{
	usage_count_polled(waits, owner, faults->time_ns);
	set_faults(waits, owner, faults->time_ns, faults->minor, faults->major);
	owner->switches++;
}

void usage_take_queued(struct waits *waits, struct task *task, int64_t queued_ns, int64_t time_ns)
{
	if (!queued_ns)
		return;
	bool is_baseline = task->owner->was_adopted && !task->has_queued;
	int64_t more_ns = queued_ns - task->queued_ns;
	waits->has_runnable = task->has_queued = true;
	task->queued_ns = MAX(task->queued_ns, queued_ns);
	if (more_ns > 0 && !is_baseline)
		sums_add(waits, (struct sum){ task, .kind = SUM_QUEUED, .time_ns = time_ns,
					      .values = { more_ns } });
}

void usage_take(struct waits *waits, struct task *task, const struct message_last_usage *usage)
{
	struct owner *owner = task->owner;
	owner->peak_bytes = MAX(owner->peak_bytes, usage->peak_bytes);
	set_resident(waits, owner, usage->time_ns, usage->resident_bytes);
	usage_count_polled(waits, owner, usage->time_ns);
	set_faults(waits, owner, usage->time_ns, usage->minor_faults, usage->major_faults);
	usage_take_queued(waits, task, usage->queued_ns, usage->time_ns);
}

static int64_t kilobytes_after(const char *text, const char *key)
{
	const char *line = strstr(text, key);
	return line ? strtoll(line + strlen(key), NULL, 10) * 1024 : 0;
}

/* The field of /proc/PID/stat that has this number in proc(5), from 3 on. */
static int64_t stat_field(const char *line, int number)
{
	const char *at = strrchr(line, ')');
	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoll(at, NULL, 10) : 0;
}

void usage_read_owner(struct waits *waits, struct owner *owner)
{
	enum { MINOR_FAULTS = 10, MAJOR_FAULTS = 12, RESIDENT_PAGES = 24 };
	char path[48], line[512];
	snprintf(path, sizeof(path), "/proc/%d/stat", owner->process->pid);
	if (!waits->has_own_proc || !io_first_line(path, sizeof(line), line))
		return;
	int64_t minor = stat_field(line, MINOR_FAULTS), pages = stat_field(line, RESIDENT_PAGES);
	bool has_changed = minor != owner->polled.minor || pages != owner->resident_pages;
	owner->resident_pages = pages;
	if (!pages) /* it has ended */
		return;
	usage_count_polled(waits, owner, INT64_MAX);
	owner->polled = (struct message_faults){ run_now_ns(waits->run), minor,
						 stat_field(line, MAJOR_FAULTS) };
	if (!has_changed)
		return;
	snprintf(path, sizeof(path), "/proc/%d/status", owner->process->pid);
	AUTO(err_release) struct err *err = io_load(path, 1 << 20, &waits->text);
	const char *status = err ? "" : (const char *)waits->text.items;
	set_resident(waits, owner, waits->now_ns, kilobytes_after(status, "VmRSS:"));
	if (!owner->was_adopted)
		owner->peak_bytes = MAX(owner->peak_bytes, kilobytes_after(status, "VmHWM:"));
}

static void read_task(struct waits *waits, struct task *task)
{
	char path[64], line[80];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/schedstat", task->owner->process->pid,
		 task->tid);
	const char *second = io_first_line(path, sizeof(line), line) ? strchr(line, ' ') : NULL;
	if (second)
		usage_take_queued(waits, task, strtoll(second, NULL, 10), waits->now_ns);
}

void usage_watch(struct waits *waits)
{
	if (waits->now_ns < waits->watch_due_ns || !waits->has_own_proc)
		return;
	int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&waits->owners, &position));) {
		struct owner *owner = (struct owner *)entry->value;
		const struct process *process = owner->process;
		/* Until its `exec`, a child shows its parent's memory. */
		bool is_copy = process->parent_pid && !process->exec_count &&
			       waits->now_ns - process->start_ns < WATCH_NS;
		if (!owner->end_ns && !is_copy)
			usage_read_owner(waits, owner);
	}
	position = 0;
	for (const struct map_entry *entry; (entry = map_next(&waits->tasks, &position));) {
		struct task *task = (struct task *)entry->value;
		/* One that has done nothing since the last time has not waited for a core either.
		 */
		if (!waits->options.is_off && !task->owner->end_ns && !task->end_ns &&
		    (task->touched_ns >= waits->watched_ns || !task->has_queued))
			read_task(waits, task);
	}
	int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
	waits->watched_ns = waits->now_ns;
	waits->watch_due_ns =
		waits->now_ns +
		MAX(WATCH_NS, MIN(cost_ns * PAUSE_PER_COST, MAX(cost_ns * 20, TOTAL_PERIOD_NS)));
}

void usage_close(struct waits *waits, struct owner *owner, int64_t end_ns)
{
	struct run *run = waits->run;
	if (owner->resident_bytes)
		waits_count(waits, owner, COUNTER_RESIDENT, MAX(end_ns, owner->read_ns), 0);
	if (owner->peak_bytes)
		writer_fact(run->writer, run_process_id(run, owner->process), FACT_PEAK_BYTES, NULL,
			    owner->peak_bytes);
}
