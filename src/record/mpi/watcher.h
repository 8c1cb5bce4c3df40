/*
 * A rank's watcher: the process that the launcher started. It has the node's recorder measure its
 * child, and otherwise stands in for that child.
 */
#pragma once

#include "record/mpi/job.h"
#include "record/mpi/wire.h"

struct watcher_options {
	struct job job;
	uint64_t node_key; /* watchers on one host share a recorder if this is the same */
	char *const *arguments;
	const char *program;
	/* Runs in a new process, apart from the job's, if the node has no recorder yet. */
	void (*be_recorder)(int listening_fd, void *context);
	void *context;
};

struct watcher_result {
	bool was_welcome, has_run;
	int status; /* as wait4 gives it */
	struct wire_farewell farewell;
};

/* `result` is filled in even on failure. After a welcome, errors are as for launch_start(). */
MUST_USE struct err *watcher_run(const struct watcher_options *options,
				 struct watcher_result *result);
