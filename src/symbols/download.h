/*
 * Fetches a debug file from the servers in DEBUGINFOD_URLS, on a thread of its own. libdebuginfod
 * brings some thirty libraries with it, so it is loaded only here. For one thread at a time.
 */
#pragma once

#include "base/err.h"

struct download;

struct download_result {
	const char *path;	 /* in the client's cache; NULL on failure */
	const char *shared_path; /* the `dwz` file that it refers to, if any */
	const char *problem;	 /* NULL on success, and if no server has the file */
};

bool download_is_enabled(void);

MUST_USE struct err *download_start(const char *build_id, struct download **download_out);

/* Waits until `deadline_ns` on CLOCK_MONOTONIC at most. NULL while it is still running. */
const struct download_result *download_wait(struct download *download, int64_t deadline_ns);

/* Asks it to stop, which it does within a second unless the name of a server is being resolved. */
void download_cancel(struct download *download);

/* Cancels, and never waits. Accepts NULL. */
void download_free(struct download *download);
