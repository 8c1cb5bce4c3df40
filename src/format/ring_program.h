/* Whether the agent can enter a program. Never allocates; safe after `vfork`. Changes errno. */
#pragma once

#include "base/macros.h"

enum program_fit {
	PROGRAM_FITS,	 /* or nothing is known against it */
	PROGRAM_MISSING, /* `exec` will fail */
	PROGRAM_STATIC,	 /* ignores the agent's variables, but hands them on */
	/* The rest must not be given the variables: a loader would complain, or could. */
	PROGRAM_FOREIGN,
	PROGRAM_OTHER_LIBC,
	PROGRAM_PRIVILEGED,
	PROGRAM_OTHER_USER,
	PROGRAM_NO_LIBRARY,
};

/* Looks at the file, or at a script's interpreter. `path` counts from `folder_fd`, as in openat. */
enum program_fit ring_program_fit(int folder_fd, const char *path);

static inline bool ring_program_takes_variables(enum program_fit fit)
{
	return fit <= PROGRAM_STATIC;
}

/* With perf_event and no GPU, nothing is lost in most programs without the agent. */
static inline bool ring_program_needs_note(enum program_fit fit, bool agents_sample,
					   bool traces_gpu)
{
	return fit >= PROGRAM_STATIC && (agents_sample || traces_gpu || fit == PROGRAM_PRIVILEGED);
}

/* The note for a program that does not fit. Its name goes before the reason. */
struct program_note {
	const char *subject, *reason, *remedy;
};

struct program_note ring_program_note(enum program_fit fit, bool agents_sample);
