/* Frames in the operating system, which /proc/kallsyms names from time to time. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/cursor.h"
#include "record/run.h"

struct kernel_frames {
	/* Frames count from here, so that a recording does not tell where the kernel lies. */
	uint64_t base;
	struct map known;
	struct map addresses; /* of those, the ones that have no name yet */
	int64_t module;
	unsigned chains;

	/* Reading the names takes too long for the draining thread. */
	int64_t named_ns;
	struct kernel_naming {
		struct sink *sink;
		uint64_t base;
		struct map addresses;
		atomic_bool is_done;
	} naming;
	pthread_t thread;
	bool has_thread;
	const char *symbols_path;
};

/* False if the kernel hides its addresses from this user. */
bool kernel_frames_init(struct kernel_frames *frames);

/* The same from any file like /proc/kallsyms. Also gives the address there of one symbol. */
bool kernel_frames_init_from(struct kernel_frames *frames, const char *symbols_path,
			     const char *symbol, uint64_t *address_out);

/* Puts a call chain of perf_event's, innermost first, on top of `stack`. */
int64_t kernel_frames_push(struct kernel_frames *frames, struct run *run, int64_t stack,
			   struct cursor chain);

/* Now and then has the new addresses named, for those who read a recording before its end. */
void kernel_frames_tend(struct kernel_frames *frames, struct run *run, int64_t now_ns);

/* Writes what each address means, and frees the rest. */
void kernel_frames_finish(struct kernel_frames *frames, struct run *run);
