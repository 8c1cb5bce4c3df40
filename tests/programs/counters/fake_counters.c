/*
 * Preloaded into Warpline: serves hardware events from software ones. Cycles and instructions are
 * the task clock, all others page faults. With SHARE set, they claim to have run for 1 / SHARE of
 * the time, as if they had taken turns on a counter.
 */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/types.h>

enum { MAX_FDS = 4096 };

static bool is_fake[MAX_FDS];

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_list list;
	va_start(list, number);
	long words[6];
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number != SYS_perf_event_open)
		return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);

	struct perf_event_attr attr = *(struct perf_event_attr *)words[0];
	bool is_hardware = attr.type == PERF_TYPE_HARDWARE;
	if (is_hardware) {
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = (uint32_t)attr.config <= PERF_COUNT_HW_INSTRUCTIONS
				      ? PERF_COUNT_SW_TASK_CLOCK
				      : PERF_COUNT_SW_PAGE_FAULTS;
	}
	long fd = real(number, &attr, words[1], words[2], words[3], words[4]);
	if (fd >= 0 && fd < MAX_FDS)
		is_fake[fd] = is_hardware;
	return fd;
}

int close(int fd)
{
	if (fd >= 0 && fd < MAX_FDS)
		is_fake[fd] = false;
	return ((int (*)(int))dlsym(RTLD_NEXT, "close"))(fd);
}

ssize_t read(int fd, void *bytes, size_t size)
{
	ssize_t got = ((ssize_t(*)(int, void *, size_t))dlsym(RTLD_NEXT, "read"))(fd, bytes, size);
	const char *share = getenv("SHARE");
	if (got >= 24 && fd < MAX_FDS && is_fake[fd] && share)
		((uint64_t *)bytes)[2] /= strtoul(share, NULL, 10);
	return got;
}
