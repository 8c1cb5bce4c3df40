/*
 * Preloaded, it makes a time namespace look like another host: it hides the namespace's offset, and
 * makes the monotonic clock gain DRIFT_PPM since the date DRIFT_START, in seconds.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef DRIFT_START
#define DRIFT_START 0
#endif
#define DRIFT_PPM 3000

int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int mode = va_arg(rest, int);
	va_end(rest);
	if (strcmp(path, "/proc/self/timens_offsets") != 0)
		return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
	errno = ENOENT;
	return -1;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	struct timespec date;
	syscall(SYS_clock_gettime, CLOCK_REALTIME, &date);
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	if (result || clock != CLOCK_MONOTONIC)
		return result;
	long long elapsed_ns = (date.tv_sec - DRIFT_START) * 1000000000LL + date.tv_nsec;
	long long time_ns =
		now->tv_sec * 1000000000LL + now->tv_nsec + elapsed_ns * DRIFT_PPM / 1000000;
	*now = (struct timespec){ time_ns / 1000000000, time_ns % 1000000000 };
	return 0;
}
