#include "record/perf/events.h"

#include <asm/perf_regs.h>
#include <errno.h>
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

struct features {
	bool kernel, build_ids, lost_counts;
};

static int open_event(struct perf_event_attr *attr, int cpu)
{
	return (int)syscall(SYS_perf_event_open, attr, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct perf_event_attr common_attr(const struct features *features)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = features->lost_counts ? FORMAT_LOST : 0,
		.disabled = 1,
		.inherit = 1,
		.enable_on_exec = 1,
		.exclude_kernel = !features->kernel,
		.exclude_hv = 1,
		.exclude_guest = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
	};
}

static struct perf_event_attr tracking_attr(const struct features *features)
{
	struct perf_event_attr attr = common_attr(features);
	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.context_switch = 1;
	attr.build_id = features->build_ids;
	return attr;
}

static struct err *refusal(int number)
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

/*
 * Closing the last event of a process makes the kernel wait for all CPUs, so the first stays open
 * in `*keeper_out` while the others are tried.
 */
static struct err *probe(struct features *features_out, int *keeper_out)
{
	struct features features = { 0 };
	struct perf_event_attr attr = tracking_attr(&features);
	if ((*keeper_out = open_event(&attr, -1)) < 0)
		return refusal(errno);

	bool *each[] = { &features.kernel, &features.build_ids, &features.lost_counts };
	for (size_t i = 0; i < COUNT_OF(each); i++) {
		*each[i] = true;
		attr = tracking_attr(&features);
		AUTO(fd_release) int fd = open_event(&attr, -1);
		*each[i] = fd >= 0;
	}
	*features_out = features;
	return NULL;
}

/* Sets errno on failure. */
static bool open_ring(struct perf_event_attr attr, int cpu, size_t size_bytes,
		      struct perf_ring *ring_out, bool *lacks_memory_out)
{
	attr.wakeup_watermark = size_bytes / 2;
	int fd = open_event(&attr, cpu);
	if (fd < 0)
		return false;
	size_t page_bytes = getpagesize();
	void *memory =
		mmap(NULL, page_bytes + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED) {
		*lacks_memory_out = true;
		close(fd);
		return false;
	}
	*ring_out =
		(struct perf_ring){ fd, memory, (const uint8_t *)memory + page_bytes, size_bytes };
	return true;
}

static struct err *open_rings(struct perf_events *events, const struct features *features,
			      size_t ring_bytes, bool *lacks_memory_out)
{
	events->stack_bytes = MIN(MAX_STACK_BYTES, ring_bytes / MIN_SAMPLES_IN_RING);
	struct perf_event_attr sampling = common_attr(features), tracking = tracking_attr(features);
	sampling.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	sampling.sample_regs_user = REGISTER_MASK;
	sampling.sample_stack_user = events->stack_bytes;
	if (events->uses_cycles) {
		sampling.type = PERF_TYPE_HARDWARE;
		sampling.config = PERF_COUNT_HW_CPU_CYCLES;
		sampling.freq = 1;
		sampling.sample_freq = NS_PER_S / events->period_ns;
		events->tick_ns = features->kernel ? 0 : PERIODS_PER_TICK * events->period_ns;
	} else {
		events->tick_ns = events->period_ns;
	}
	if (events->tick_ns) {
		struct perf_event_attr *ticking = events->uses_cycles ? &tracking : &sampling;
		ticking->config = PERF_COUNT_SW_CPU_CLOCK;
		ticking->sample_period = events->tick_ns;
	}

	int cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
	TRY(vec_reserve(&events->rings, (size_t)cpus * PERF_RINGS_PER_CPU));
	for (int cpu = 0; cpu < cpus; cpu++) {
		struct perf_ring *rings = events->rings.items + events->rings.count;
		if (!open_ring(sampling, cpu, ring_bytes, &rings[PERF_RING_SAMPLES],
			       lacks_memory_out)) {
			if (errno == ENODEV && !events->uses_cycles)
				continue; /* offline */
			return refusal(errno);
		}
		events->rings.count++;
		if (!open_ring(tracking, cpu, MAX(ring_bytes / 16, MIN_RING_BYTES),
			       &rings[PERF_RING_TRACKING], lacks_memory_out))
			return refusal(errno);
		events->rings.count++;
	}
	return events->rings.count ? NULL : refusal(ENODEV);
}

/* The allowance of locked memory depends on the user's other profilers, so it is found by trial. */
static struct err *open_largest(struct perf_events *events, const struct features *features)
{
	size_t cpus = sysconf(_SC_NPROCESSORS_CONF), ring_bytes = MAX_RING_BYTES;
	while (ring_bytes > USUAL_RING_BYTES && ring_bytes * cpus > ALL_RINGS_BYTES)
		ring_bytes /= 2;
	for (; ring_bytes >= MIN_RING_BYTES; ring_bytes /= 2) {
		bool lacks_memory = false;
		struct err *err = open_rings(events, features, ring_bytes, &lacks_memory);
		if (err)
			perf_events_close(events);
		if (!lacks_memory)
			return err;
		err_free(err);
	}
	return err_os(EPERM, "there is too little locked memory for perf_event");
}

/*
 * Programs work in rounds of a millisecond or ten. A clock in step with those would meet the same
 * code every time, so it runs a little slow and drifts through the whole round.
 */
static int64_t period_of(unsigned frequency_hz)
{
	return NS_PER_S / 1000 * 1007 / frequency_hz;
}

struct err *perf_events_open(enum perf_clock clock, unsigned frequency_hz,
			     struct perf_events *events_out)
{
	AUTO(fd_release) int keeper = -1;
	struct features features = { 0 };
	TRY(probe(&features, &keeper));
	struct perf_events events = { .sees_kernel = features.kernel,
				      .counts_losses = features.lost_counts,
				      .period_ns = period_of(frequency_hz) };

	/* On Intel's hybrid CPUs the plain cycles event counts on one kind of core only. */
	bool is_hybrid = access("/sys/bus/event_source/devices/cpu_atom", F_OK) == 0;
	if (clock == PERF_CLOCK_CYCLES || (clock == PERF_CLOCK_BEST && !is_hybrid)) {
		events.uses_cycles = true;
		struct err *err = open_largest(&events, &features);
		if (err && clock == PERF_CLOCK_CYCLES)
			return err_wrap(err, "cannot count cycles");
		events.uses_cycles = !err;
		err_free(err);
	}
	if (!events.uses_cycles)
		TRY(open_largest(&events, &features));
	*events_out = events;
	return NULL;
}

void perf_events_close(struct perf_events *events)
{
	VEC_FOR(ring, &events->rings) {
		munmap(ring->control, getpagesize() + ring->size_bytes);
		close(ring->fd);
	}
	vec_deinit(&events->rings);
}
