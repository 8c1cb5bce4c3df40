/*
 * Drops the old part of a recording that is being written. A shorter copy is made beside the file
 * and then takes its name, so that the name always leads to a valid recording, and a reader that
 * has the old file open is not disturbed.
 */
#pragma once

#include "format/sink.h"

#define TRIM_DRAFT_SUFFIX ".trimming"

/* Times are on the host clock. */
struct trim_cut {
	uint64_t chunks;   /* the events among so many of all chunks that were ever appended go */
	int64_t time_ns;   /* none of them came after this */
	int64_t forget_ns; /* processes and threads that ended before this go too */
};

/* One at a time, beside any writers. Cuts only move on. After a failure the file is as before. */
MUST_USE struct err *trim_file(struct sink *sink, const char *path, struct trim_cut cut);
