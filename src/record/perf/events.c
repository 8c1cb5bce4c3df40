#include "record/perf/events.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"

/* From Linux 6.0; older headers lack the name. */
enum { FORMAT_LOST = 1 << 4 };

enum {
	MAX_STACK_BYTES = 65528, /* a record's size has 16 bits */
	MAX_RING_BYTES = 4 << 20,
	MIN_RING_BYTES = 64 << 10,
	USUAL_RING_BYTES = 512 << 10, /* what the kernel grants for each CPU */
	ALL_RINGS_BYTES = 32 << 20,
	MIN_SAMPLES_IN_RING = 16,
	/* Room for a sample's other fields, with 127 kernel frames, and for a mapping's path. */
	SAMPLE_FIELDS_BYTES = 1536,
	TRACKING_RECORD_BYTES = 4096 + 256,
	PERIODS_PER_TICK = 4, /* beside cycles, the clock only tells user time from kernel time */
};

enum { PC = -1 };

/* The registers that a sample holds, in perf's order, with their DWARF numbers. */
#if defined(__x86_64__)
#define REGISTER_MASK (((1ull << (PERF_REG_X86_IP + 1)) - 1) | 0xffull << PERF_REG_X86_R8)
static const int register_numbers[] = { 0, 3, 2, 1, 4, 5, 6, 7, PC, 8, 9, 10, 11, 12, 13, 14, 15 };
#elif defined(__aarch64__)
#define REGISTER_MASK ((1ull << (PERF_REG_ARM64_PC + 1)) - 1)
static const int register_numbers[] = { 0,  1,	2,  3,	4,  5,	6,  7,	8,  9,	10,
					11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
					22, 23, 24, 25, 26, 27, 28, 29, 30, 31, PC };
#endif

void perf_events_take_registers(struct cursor *sample, struct unwind_registers *registers_out)
{
	registers_out->known = (uint32_t)((1ull << UNWIND_REGISTERS) - 1);
	for (size_t i = 0; i < COUNT_OF(register_numbers); i++) {
		if (register_numbers[i] == PC)
			registers_out->pc = cursor_u64(sample);
		else
			registers_out->values[register_numbers[i]] = cursor_u64(sample);
	}
}

int perf_open(struct perf_event_attr *attr, int tid, int cpu, int group_fd)
{
	return (int)syscall(SYS_perf_event_open, attr, tid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

struct perf_reading perf_read(int fd)
{
	struct perf_reading reading = { 0 };
	return read(fd, &reading, sizeof(reading)) > 0 ? reading : (struct perf_reading){ 0 };
}

struct perf_event_attr perf_events_attr(const struct perf_events *events, enum perf_role role)
{
	struct perf_event_attr attr = {
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
			       (events->counts_losses ? FORMAT_LOST : 0),
		.disabled = 1,
		.inherit = events->scope != PERF_SCOPE_SYSTEM,
		.enable_on_exec = events->scope == PERF_SCOPE_NEW,
		.exclude_kernel = !events->sees_kernel,
		.exclude_hv = 1,
		.exclude_guest = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	if (role == PERF_RING_TRACKING) {
		attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
		attr.context_switch = events->scope != PERF_SCOPE_SYSTEM;
		attr.build_id = events->has_build_ids;
		return attr;
	}
	attr.sample_type |= PERF_SAMPLE_REGS_USER;
	attr.sample_regs_user = REGISTER_MASK;
	if (role == PERF_RING_CALLS)
		return attr;
	attr.sample_type |= PERF_SAMPLE_STACK_USER;
	attr.sample_stack_user = events->stack_bytes;
	/* Events come in bursts, so more of their samples must fit. */
	if (role == PERF_RING_EVENTS)
		attr.sample_stack_user = events->stack_bytes / 16 * 8;
	if (events->has_kernel_frames) {
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr.exclude_callchain_user = 1;
	}
	return attr;
}

struct err *perf_refusal(int number)
{
	char level[16];
	if (number == EACCES &&
	    io_first_line("/proc/sys/kernel/perf_event_paranoid", sizeof(level), level) &&
	    strtol(level, NULL, 10) > 2)
		return err_os(number, "perf_event_paranoid is %s", level);
	return err_os(number, "perf_event is %s here",
		      number == EPERM || number == EACCES ? "denied" : "not available");
}

const char *perf_events_remedy(const struct err *refusal)
{
	if (strstr(err_message(refusal), "paranoid"))
		return "`sysctl kernel.perf_event_paranoid=2` allows perf_event";
	if (strstr(err_message(refusal), "locked memory"))
		return "raise `ulimit -l`, or end other profilers";
	if (err_errno(refusal) == EPERM || err_errno(refusal) == EACCES)
		return "in Docker, `--cap-add PERFMON` allows perf_event";
	return "perf_event needs a Linux kernel of 4.3 or later, outside gVisor";
}

static bool can_open(struct perf_event_attr attr, int cpu)
{
	AUTO(fd_release) int fd = perf_open(&attr, 0, cpu, -1);
	return fd >= 0;
}

/*
 * Closing the last event of a process makes the kernel wait for all CPUs, so the first stays open
 * in `*keeper_out` while the others are tried.
 */
static struct err *probe(struct perf_events *events, int *keeper_out)
{
	struct perf_event_attr attr = perf_events_attr(events, PERF_RING_TRACKING);
	if ((*keeper_out = perf_open(&attr, 0, -1, -1)) < 0)
		return perf_refusal(errno);

	bool *each[] = { &events->sees_kernel, &events->has_build_ids, &events->counts_losses };
	for (size_t i = 0; i < COUNT_OF(each); i++) {
		*each[i] = true;
		*each[i] = can_open(perf_events_attr(events, PERF_RING_TRACKING), -1);
	}
	return NULL;
}

static void close_rings(struct perf_events *events)
{
	VEC_FOR(ring, &events->rings) {
		munmap(ring->control, getpagesize() + ring->size_bytes);
		close(ring->fd);
	}
	vec_deinit(&events->rings);
	events->cpu_count = 0;
}

/* A ring belongs to an idle event of the recorder's, so that it outlasts any measured thread. */
static struct err *open_ring(struct perf_events *events, struct perf_ring ring,
			     bool *lacks_memory_out)
{
	TRY(vec_reserve(&events->rings, events->rings.count + 1));
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1,
					.exclude_kernel = 1,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC,
					.watermark = 1,
					.wakeup_watermark = ring.size_bytes / 2 };
	if ((ring.fd = perf_open(&attr, 0, ring.cpu, -1)) < 0)
		return perf_refusal(errno);
	size_t page_bytes = getpagesize();
	ring.control = mmap(NULL, page_bytes + ring.size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
			    ring.fd, 0);
	if (ring.control == MAP_FAILED) {
		*lacks_memory_out = true;
		close(ring.fd);
		return err_os(EPERM, "there is too little locked memory for perf_event");
	}
	ring.data = (const uint8_t *)ring.control + page_bytes;
	events->rings.items[events->rings.count++] = ring;
	return NULL;
}

static struct err *open_rings(struct perf_events *events, const struct perf_request *request,
			      size_t ring_bytes, bool *lacks_memory_out)
{
	events->stack_bytes = MIN(MAX_STACK_BYTES, ring_bytes / MIN_SAMPLES_IN_RING);
	size_t sample_bytes = events->stack_bytes + SAMPLE_FIELDS_BYTES;
	const struct perf_ring kinds[PERF_ROLES] = {
		[PERF_RING_SAMPLES] = { .size_bytes = ring_bytes, .record_bytes = sample_bytes },
		[PERF_RING_TRACKING] = { .size_bytes = MAX(
						 ring_bytes / (request->has_many_switches ? 1 : 16),
						 MIN_RING_BYTES),
					 .record_bytes = TRACKING_RECORD_BYTES },
		[PERF_RING_EVENTS] = { .size_bytes = request->has_events ? ring_bytes : 0,
				       .record_bytes = sample_bytes },
		[PERF_RING_CALLS] = { .size_bytes = request->has_calls ? ring_bytes : 0,
				      .record_bytes = SAMPLE_FIELDS_BYTES },
	};
	int cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
	for (int cpu = 0; cpu < cpus; cpu++) {
		size_t before = events->rings.count;
		for (enum perf_role role = 0; role < PERF_ROLES; role++) {
			struct perf_ring ring = kinds[role];
			ring.role = role;
			ring.cpu = cpu;
			ring.cpu_position = events->cpu_count;
			struct err *err =
				ring.size_bytes ? open_ring(events, ring, lacks_memory_out) : NULL;
			if (err_errno(err) == ENODEV && role == 0) {
				err_free(err); /* it is offline */
				break;
			}
			TRY(err);
		}
		events->cpu_count += events->rings.count > before;
	}
	return events->rings.count ? NULL : perf_refusal(ENODEV);
}

/* The allowance of locked memory depends on the user's other profilers, so it is found by trial. */
static struct err *open_largest(struct perf_events *events, const struct perf_request *request)
{
	size_t cpus = sysconf(_SC_NPROCESSORS_CONF), ring_bytes = MAX_RING_BYTES;
	while (ring_bytes > USUAL_RING_BYTES && ring_bytes * cpus > ALL_RINGS_BYTES)
		ring_bytes /= 2;
	for (;; ring_bytes /= 2) {
		bool lacks_memory = false;
		struct err *err = open_rings(events, request, ring_bytes, &lacks_memory);
		if (!lacks_memory || ring_bytes == MIN_RING_BYTES)
			return err;
		close_rings(events);
		err_free(err);
	}
}

static struct perf_event_attr cycles_attr(const struct perf_events *events)
{
	struct perf_event_attr attr = perf_events_attr(events, PERF_RING_SAMPLES);
	attr.type = PERF_TYPE_HARDWARE;
	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	attr.freq = 1;
	attr.sample_freq = NS_PER_S / events->period_ns;
	return attr;
}

static struct err *choose_clock(struct perf_events *events, enum perf_clock clock)
{
	/* On Intel's hybrid CPUs the plain cycles event counts on one kind of core only. */
	bool is_hybrid = access("/sys/bus/event_source/devices/cpu_atom", F_OK) == 0;
	if (clock == PERF_CLOCK_SOFTWARE || events->scope == PERF_SCOPE_SYSTEM ||
	    (clock == PERF_CLOCK_BEST && is_hybrid))
		return NULL;
	VEC_FOR(ring, &events->rings) {
		if (ring->role != PERF_RING_SAMPLES || can_open(cycles_attr(events), ring->cpu))
			continue;
		return clock == PERF_CLOCK_CYCLES
			       ? err_wrap(perf_refusal(errno), "cannot count cycles")
			       : NULL;
	}
	events->uses_cycles = true;
	return NULL;
}

static struct err *list_sources(struct perf_events *events)
{
	struct perf_source sampling = { .role = PERF_RING_SAMPLES },
			   tracking = { .role = PERF_RING_TRACKING };
	sampling.attr = events->uses_cycles ? cycles_attr(events)
					    : perf_events_attr(events, PERF_RING_SAMPLES);
	tracking.attr = perf_events_attr(events, PERF_RING_TRACKING);
	events->tick_ns = !events->uses_cycles	? events->period_ns
			  : events->sees_kernel ? 0
						: PERIODS_PER_TICK * events->period_ns;
	if (events->tick_ns) {
		struct perf_event_attr *ticking =
			events->uses_cycles ? &tracking.attr : &sampling.attr;
		ticking->config = PERF_COUNT_SW_CPU_CLOCK;
		ticking->sample_period = events->tick_ns;
		ticking->exclude_idle = events->scope == PERF_SCOPE_SYSTEM;
	}
	TRY(vec_push(&events->sources, tracking));
	return vec_push(&events->sources, sampling);
}

/*
 * Programs work in rounds of a millisecond or ten. A clock in step with those would meet the same
 * code every time, so it runs a little slow and drifts through the whole round.
 */
static int64_t period_of(unsigned frequency_hz)
{
	return NS_PER_S / 1000 * 1007 / frequency_hz;
}

static struct err *open_all(struct perf_events *events, const struct perf_request *request)
{
	AUTO(fd_release) int keeper = -1;
	TRY(probe(events, &keeper));
	events->has_kernel_frames = events->sees_kernel && request->wants_kernel_frames;
	TRY(open_largest(events, request));
	TRY(choose_clock(events, request->clock));
	return list_sources(events);
}

struct err *perf_events_open(const struct perf_request *request, struct perf_events *events_out)
{
	struct perf_events events = { .scope = request->scope,
				      .period_ns = period_of(request->frequency_hz) };
	struct err *err = open_all(&events, request);
	if (err)
		perf_events_close(&events);
	else
		*events_out = events;
	return err;
}

static struct err *add_member(struct perf_events *events, struct perf_member member, int tid)
{
	const struct perf_ring *ring = &events->rings.items[member.ring];
	struct perf_event_attr attr = events->sources.items[member.source].attr;
	TRY(vec_reserve(&events->members, events->members.count + 1));
	if ((member.fd = perf_open(&attr, tid, ring->cpu, -1)) < 0)
		return perf_refusal(errno);
	events->members.items[events->members.count++] = member;
	uint64_t id = 0;
	if (ioctl(member.fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(member.fd, PERF_EVENT_IOC_ID, &id) < 0)
		return perf_refusal(errno);
	return map_put(&events->ids, id, events->members.count);
}

struct err *perf_events_add(struct perf_events *events, int tid)
{
	for (uint32_t i = 0; i < events->sources.count; i++) {
		const struct perf_source *source = &events->sources.items[i];
		for (uint32_t k = 0; k < events->rings.count; k++) {
			const struct perf_ring *ring = &events->rings.items[k];
			if (ring->role == source->role &&
			    (!source->cpus ||
			     CPU_ISSET_S(ring->cpu, sizeof(*source->cpus), source->cpus->sets)))
				TRY(add_member(events,
					       (struct perf_member){ .ring = k, .source = i },
					       tid));
		}
	}
	return NULL;
}

void perf_events_enable(const struct perf_events *events, bool is_on)
{
	VEC_FOR(member, &events->members)
		ioctl(member->fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void perf_events_close(struct perf_events *events)
{
	VEC_FOR(member, &events->members)
		close(member->fd);
	close_rings(events);
	vec_deinit(&events->members);
	vec_deinit(&events->sources);
	map_deinit(&events->ids);
}
