/* Runs a command with the emulator in place of CUDA, and reads what its processes left. */
#pragma once

#include "format/defect.h"
#include "record/recorder.h"

struct emulated_options {
	char *const *arguments;
	const char *program; /* the path that arguments[0] stands for */
	const char *library_folder;
	bool checks, has_seed, without_source;
	uint64_t seed;
	void (*on_start)(void *context); /* may be NULL */
	void *context;
};

struct emulated_result {
	enum recorder_stage stage;
	int status; /* as wait4 gives it */
	struct defects defects;
	uint64_t launches;
	unsigned processes; /* that used CUDA */
};

/*
 * Takes over `fd`, the empty file at `path`; with -1 it makes no recording. `result` starts zeroed,
 * and its defects need defects_deinit() after a failure too.
 */
MUST_USE struct err *emulated_run(const struct emulated_options *options, int fd, const char *path,
				  struct emulated_result *result);

/* The emulator's library, by a path that LD_PRELOAD can hold for as long as `*fd` stays open. */
MUST_USE struct err *emulated_find_library(struct arena *arena, const char *folder, int *fd,
					   const char **path_out);
