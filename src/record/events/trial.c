#include "record/events/trial.h"

#include <errno.h>

#include "base/io.h"

#define KERNEL_REMEDY "`sysctl kernel.perf_event_paranoid=1` allows that"

/* More than this asks for no skid at all, which few counters have. */
enum { USUAL_PRECISION = 2 };

void trial_encode(const struct event *event, const struct event_part *part,
		  struct perf_event_attr *attr)
{
	attr->size = sizeof(*attr);
	attr->type = part->type;
	attr->config = part->configs[0];
	attr->config1 = part->configs[1];
	attr->config2 = part->configs[2];
	attr->exclude_user = event->has_modes && !event->in_user;
	attr->exclude_kernel = event->has_modes && !event->in_kernel;
	attr->exclude_hv = event->has_modes && !event->in_hypervisor;
	attr->exclude_guest = !event->in_guest;
	attr->exclude_host = event->in_guest && !event->in_host;
	attr->exclude_idle = event->excludes_idle;
	attr->pinned = event->is_pinned;
	attr->precise_ip = attr->sample_period ? MAX(event->precision, 0) : 0;
}

struct place {
	int tid, cpu;
	const struct perf_event_attr *leader;
};

/* 0, or why not. */
static int try_once(struct perf_event_attr attr, const struct place *place)
{
	struct perf_event_attr first = place->leader ? *place->leader : attr;
	AUTO(fd_release)
	int group = place->leader ? perf_open(&first, place->tid, place->cpu, -1) : -1;
	AUTO(fd_release) int fd = perf_open(&attr, place->tid, place->cpu, group);
	return fd < 0 ? errno : 0;
}

/* Many units cannot tell guests from hosts, and refuse to be asked. */
static int try_filters(const struct event *event, struct perf_event_attr *attr,
		       const struct place *place)
{
	int number = try_once(*attr, place);
	if ((number != EINVAL && number != EOPNOTSUPP) || event->in_guest || event->in_host)
		return number;
	struct perf_event_attr plain = *attr;
	plain.exclude_guest = 0;
	if (try_once(plain, place))
		return number;
	*attr = plain;
	return 0;
}

/* Precise samples come from PEBS on Intel; on AMD the kernel hands cycles over to IBS. */
static int try_precisions(const struct event *event, struct perf_event_attr *attr,
			  const struct place *place)
{
	if (event->precision == EVENT_ANY_PRECISION && attr->sample_period &&
	    event_is_hardware(event))
		for (attr->precise_ip = USUAL_PRECISION; attr->precise_ip; attr->precise_ip--)
			if (!try_filters(event, attr, place))
				return 0;
	return try_filters(event, attr, place);
}

static struct obstacle explain(const struct pmus *pmus, const struct event *event,
			       const struct perf_event_attr *attr, int number)
{
	struct perf_event_attr nothing = { .size = sizeof(nothing),
					   .type = PERF_TYPE_SOFTWARE,
					   .config = PERF_COUNT_SW_DUMMY,
					   .exclude_kernel = 1 };
	int basic = try_once(nothing, &(struct place){ 0, -1, NULL });
	if (basic) {
		AUTO(err_release) struct err *refusal = perf_refusal(basic);
		return (struct obstacle){ "perf_event cannot be used here",
					  perf_events_remedy(refusal) };
	}
	if (event_is_hardware(event) && !pmus->core_count && !event->parts->pmu)
		return (struct obstacle){
			"this machine has no hardware counters, like most virtual ones",
			"`warpline simulate` counts instructions and misses without them"
		};
	if (number == EACCES || number == EPERM)
		return (struct obstacle){ "it needs the right to see the kernel", KERNEL_REMEDY };
	if (number == ENOENT || number == ENODEV)
		return (struct obstacle){ "this CPU has no such event",
					  "`warpline stat --list` names others" };
	if (attr->precise_ip)
		return (struct obstacle){ "it cannot be sampled that precisely",
					  "leave out the p" };
	if (attr->sample_period)
		return (struct obstacle){ "the kernel will not sample it",
					  "`warpline stat` may count it" };
	return (struct obstacle){ "the kernel refuses it",
				  event->group ? "its group may need more counters than there are"
					       : "check its fields and modifiers" };
}

/* These happen only in the kernel, so without it they would read as 0. */
static bool needs_kernel(const struct event *event)
{
	return event_is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
	       event_is_software(event, PERF_COUNT_SW_CPU_MIGRATIONS) ||
	       event->parts->type == PERF_TYPE_TRACEPOINT;
}

struct trial trial_run(const struct pmus *pmus, const struct event *event,
		       const struct event_part *part, struct perf_event_attr attr,
		       const struct perf_event_attr *leader, bool is_system)
{
	struct trial trial = { .attr = attr };
	if (part->pmu && part->pmu->is_shared && !is_system) {
		trial.obstacle = (struct obstacle){ "it counts for the whole machine", "add -a" };
		return trial;
	}
	struct place place = { is_system ? -1 : 0, is_system ? sched_getcpu() : -1, leader };
	const struct perf_cpus *cpus = part->pmu ? part->pmu->cpus : NULL;
	for (int cpu = 8 * sizeof(*cpus) - 1; cpus && cpu >= 0; cpu--)
		place.cpu = CPU_ISSET_S(cpu, sizeof(*cpus), cpus->sets) ? cpu : place.cpu;

	trial_encode(event, part, &trial.attr);
	int number = try_precisions(event, &trial.attr, &place);
	if ((number == EACCES || number == EPERM) && !event->has_modes && !needs_kernel(event)) {
		trial.attr.exclude_kernel = trial.attr.exclude_hv = 1;
		int second = try_precisions(event, &trial.attr, &place);
		number = second == EINVAL ? number : second;
		/* The clocks run on in the kernel; only their samples are dropped there. */
		trial.lost_kernel = !event_is_time(event) || attr.sample_period;
	}
	if (number)
		trial.obstacle = explain(pmus, event, &trial.attr, number);
	return trial;
}
