/*
 * stopwatch FILE COMMAND...: runs the command, then writes its start, end and CPU time to FILE, in
 * nanoseconds. Run under a profiler, it leaves out the profiler's own start and finish.
 */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static long long timeval_ns(struct timeval time)
{
	return time.tv_sec * 1000000000LL + time.tv_usec * 1000LL;
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fprintf(stderr, "usage: stopwatch FILE COMMAND...\n");
		return 2;
	}
	long long start_ns = clock_read_ns(CLOCK_MONOTONIC);
	pid_t pid;
	int error = posix_spawnp(&pid, argv[2], NULL, NULL, argv + 2, environ);
	if (error) {
		fprintf(stderr, "stopwatch: cannot run %s: %s\n", argv[2], strerror(error));
		return 127;
	}
	int status;
	struct rusage usage;
	if (wait4(pid, &status, 0, &usage) < 0) {
		perror("stopwatch");
		return 1;
	}
	long long end_ns = clock_read_ns(CLOCK_MONOTONIC);

	FILE *file = fopen(argv[1], "w");
	if (!file) {
		perror(argv[1]);
		return 1;
	}
	fprintf(file, "%lld %lld %lld\n", start_ns, end_ns,
		timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime));
	return fclose(file) != 0 || status != 0;
}
