#include "record/events/counting.h"

#include <errno.h>
#include <unistd.h>

#include "base/io.h"

/* Two clocks that are read one after the other differ by this much without any sharing. */
#define FULL_COVERAGE 0.999

void count_sum_add(struct count_sum *sum, uint64_t count, uint64_t wanted_ns, uint64_t running_ns)
{
	wanted_ns = MAX(wanted_ns, running_ns);
	sum->count += count;
	sum->wanted_ns += (double)wanted_ns;
	sum->running_ns += (double)running_ns;
	if (!running_ns)
		return;
	sum->scaled += (double)count * (double)wanted_ns / (double)running_ns;
	sum->represented_ns += (double)wanted_ns;
}

struct count count_sum_finish(const struct count_sum *sum, double scale)
{
	struct count count = { .value = (double)sum->count * scale,
			       .raw = sum->count,
			       .coverage = 1 };
	if (sum->running_ns >= sum->wanted_ns * FULL_COVERAGE)
		return count;
	if (!sum->running_ns) {
		count.obstacle = (struct obstacle){
			"it never got a counter",
			"name fewer events, run longer, or `sysctl kernel.nmi_watchdog=0`"
		};
		return count;
	}
	count.value = sum->scaled * sum->wanted_ns / sum->represented_ns * scale;
	count.coverage = sum->running_ns / sum->wanted_ns;
	count.is_estimate = true;
	return count;
}

static const struct perf_cpus *cpus_of(const struct pmu *pmu)
{
	return pmu ? pmu->cpus : NULL;
}

/* The first part of the same group that counts on the same CPUs; else the position of a new one. */
static size_t leader_of(const struct counting *counting, const struct event *event,
			const struct pmu *pmu)
{
	VEC_FOR(part, &counting->parts)
		if (event->group && counting->events->items[part->event].group == event->group &&
		    cpus_of(part->pmu) == cpus_of(pmu))
			return part - counting->parts.items;
	return counting->parts.count;
}

/* An event is counted in all its parts or not at all: a part would pass for the whole. */
static struct err *plan(struct counting *counting, size_t position, bool waits_for_exec)
{
	const struct event *event = &counting->events->items[position];
	struct count *count = &counting->counts.items[position];
	size_t first = counting->parts.count;
	for (size_t i = 0; i < event->part_count; i++) {
		const struct event_part *part = &event->parts[i];
		size_t leader = leader_of(counting, event, part->pmu);
		bool leads = leader == counting->parts.count;
		struct perf_event_attr attr = { .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
							       PERF_FORMAT_TOTAL_TIME_RUNNING,
						.inherit = !counting->is_system,
						.disabled = leads && waits_for_exec,
						.enable_on_exec = leads && waits_for_exec };
		struct trial trial = trial_run(&counting->events->pmus, event, part, attr,
					       leads ? NULL : &counting->parts.items[leader].attr,
					       counting->is_system);
		count->lost_kernel |= trial.lost_kernel;
		count->obstacle = trial.obstacle;
		if (trial.obstacle.reason) {
			counting->parts.count = first;
			return NULL;
		}
		TRY(vec_push(&counting->parts,
			     (struct counter_part){ position, leader, part->pmu, trial.attr }));
	}
	return NULL;
}

/*
 * On a hybrid CPU an event is idle while its thread runs on the other kind of core, which looks
 * like sharing a counter. A clock on the same CPU tells the two apart.
 */
static int open_clock(const struct counter_part *leader, int tid, int cpu)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.read_format = leader->attr.read_format,
					.inherit = 1,
					.disabled = leader->attr.disabled,
					.enable_on_exec = leader->attr.enable_on_exec,
					.exclude_kernel = 1 };
	return perf_open(&attr, tid, cpu, -1);
}

static struct err *open_group(struct counting *counting, size_t leader, int tid, int cpu)
{
	int group_fd = -1;
	VEC_FOR(part, &counting->parts) {
		if (part->leader != leader)
			continue;
		TRY(vec_reserve(&counting->files, counting->files.count + 1));
		struct counter_file file = { perf_open(&part->attr, tid, cpu, group_fd), -1,
					     part->event, .before.count = 0 };
		if (file.fd < 0 && errno == ENODEV && cpu >= 0)
			return NULL; /* the CPU is offline */
		if (file.fd < 0 && errno == EINVAL && group_fd >= 0) {
			counting->counts.items[part->event].obstacle =
				(struct obstacle){ "its group needs more counters than there are",
						   "split the group" };
			continue;
		}
		const char *name = counting->events->items[part->event].name;
		if (file.fd < 0)
			return err_os(errno, "cannot count %s", name);
		group_fd = group_fd < 0 ? file.fd : group_fd;
		bool needs_clock = tid >= 0 && cpu >= 0;
		if (needs_clock)
			file.clock_fd = open_clock(&counting->parts.items[leader], tid, cpu);
		counting->files.items[counting->files.count++] = file;
		if (needs_clock && file.clock_fd < 0)
			return err_os(errno, "cannot count %s", name);
	}
	return NULL;
}

static struct err *open_thread(void *context, int tid)
{
	struct counting *counting = context;
	int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
	for (size_t i = 0; i < counting->parts.count; i++) {
		const struct perf_cpus *cpus = cpus_of(counting->parts.items[i].pmu);
		if (counting->parts.items[i].leader != i)
			continue;
		if (!cpus && tid >= 0) {
			TRY(open_group(counting, i, tid, -1));
			continue;
		}
		for (int cpu = 0; cpu < cpu_count; cpu++)
			if (!cpus || CPU_ISSET_S(cpu, sizeof(*cpus), cpus->sets))
				TRY(open_group(counting, i, tid, cpu));
	}
	return NULL;
}

struct err *counting_open(struct counting *counting, const struct event_list *events,
			  const struct attach_target *target)
{
	counting->events = events;
	counting->is_system = target->is_system;
	TRY(vec_resize(&counting->counts, events->count));
	for (size_t i = 0; i < events->count; i++)
		TRY(plan(counting, i, !target->is_system && !target->pid_count));
	if (target->pid_count)
		return attach_each_thread(target, open_thread, counting, NULL);
	return open_thread(counting, target->is_system ? -1 : 0);
}

void counting_restart(struct counting *counting)
{
	VEC_FOR(file, &counting->files) {
		file->before = perf_read(file->fd);
		file->clock_before = perf_read(file->clock_fd);
	}
}

void counting_read(struct counting *counting)
{
	struct count_sum sums[EVENTS_MAX] = { 0 };
	VEC_FOR(file, &counting->files) {
		struct perf_reading now = { 0 }, before = file->before;
		/* A pinned event that was pushed off its counter reads as the end of a file. */
		if (read(file->fd, &now, sizeof(now)) <= 0) {
			counting->counts.items[file->event].obstacle =
				(struct obstacle){ "it could not keep its counter",
						   "pin fewer events" };
			continue;
		}
		uint64_t wanted_ns = file->clock_fd < 0 ? now.enabled_ns - before.enabled_ns
							: perf_read(file->clock_fd).running_ns -
								  file->clock_before.running_ns;
		count_sum_add(&sums[file->event], now.count - before.count, wanted_ns,
			      now.running_ns - before.running_ns);
	}
	for (size_t i = 0; i < counting->counts.count; i++) {
		struct count *count = &counting->counts.items[i];
		bool lost_kernel = count->lost_kernel;
		if (!count->obstacle.reason)
			*count = count_sum_finish(&sums[i], counting->events->items[i].scale);
		count->lost_kernel = lost_kernel;
	}
}

void counting_deinit(struct counting *counting)
{
	VEC_FOR(file, &counting->files) {
		fd_release(&file->fd);
		fd_release(&file->clock_fd);
	}
	vec_deinit(&counting->files);
	vec_deinit(&counting->parts);
	vec_deinit(&counting->counts);
}
