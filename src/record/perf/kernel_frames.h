/* Frames in the operating system, which /proc/kallsyms names when the recording ends. */
#pragma once

#include "base/cursor.h"
#include "record/run.h"

struct kernel_frames {
	/* Frames count from here, so that a recording does not tell where the kernel lies. */
	uint64_t base;
	struct map addresses;
	int64_t module;
	unsigned chains;
};

/* False if the kernel hides its addresses from this user. */
bool kernel_frames_init(struct kernel_frames *frames);

/* Puts a call chain of perf_event's, innermost first, on top of `stack`. */
int64_t kernel_frames_push(struct kernel_frames *frames, struct run *run, int64_t stack,
			   struct cursor chain);

/* Writes what each address means, and frees the rest. */
void kernel_frames_finish(struct kernel_frames *frames, struct run *run);
