/*
 * The host clock: CLOCK_MONOTONIC as seen outside any time namespace, which is how perf_event
 * stamps its records. Needs libc alone.
 */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

static inline int64_t clock_timespec_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline int64_t clock_timeval_ns(struct timeval time)
{
	return time.tv_sec * NS_PER_S + time.tv_usec * NS_PER_US;
}

static inline int64_t clock_read_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return clock_timespec_ns(now);
}

/* What this process's time namespace adds to the host clock. Reads a file: call it once. */
static inline int64_t clock_namespace_offset_ns(void)
{
	char text[128] = { 0 };
	int fd = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	ssize_t got = read(fd, text, sizeof(text) - 1);
	close(fd);
	char *at = got > 0 ? strstr(text, "monotonic") : NULL;
	if (!at)
		return 0;
	int64_t seconds = strtoll(at + strlen("monotonic"), &at, 10);
	return seconds * NS_PER_S + strtoll(at, NULL, 10);
}
