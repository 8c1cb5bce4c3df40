/* Runs a command under Valgrind's Callgrind, and makes a recording of what that counted. */
#pragma once

#include "record/recorder.h"
#include "simulate/cache.h"

enum { SIMULATE_CALLERS = 4, SIMULATE_MAX_CALLERS = 100 };

struct simulate_options {
	char *const *arguments;
	const char *valgrind; /* its path */
	struct cache caches[CACHE_COUNT];
	int callers; /* how many of each function's callers are told apart exactly */
	bool without_source;
	void (*on_start)(void *context); /* called once the command runs */
	void *context;
};

/* As recorder_run(). */
MUST_USE struct err *simulate_run(const struct simulate_options *options, int fd, const char *path,
				  struct recorder_result *result);
