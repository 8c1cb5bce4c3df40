#include "format/ring_pulse.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `remove_on_exec`, which older headers lack, among the flags that follow `read_format`. */
#define REMOVE_ON_EXEC (UINT64_C(1) << 36)

int ring_pulse_open(int64_t period_ns)
{
	union {
		struct perf_event_attr attr;
		uint64_t words[sizeof(struct perf_event_attr) / sizeof(uint64_t)];
	} event = { .attr = { .size = sizeof(event.attr),
			      .type = PERF_TYPE_SOFTWARE,
			      .config = PERF_COUNT_SW_CPU_CLOCK,
			      .sample_period = period_ns,
			      .disabled = 1,
			      .exclude_kernel = 1,
			      .exclude_hv = 1 } };
	/* Its signal would kill the next program. */
	event.words[offsetof(struct perf_event_attr, read_format) / sizeof(uint64_t) + 1] |=
		REMOVE_ON_EXEC;
	return (int)syscall(SYS_perf_event_open, &event.attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}
