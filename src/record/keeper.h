/*
 * Bounds a recording. With --keep-last, a thread drops the old part of the file from time to time,
 * and sooner if it nears --max-size. With --max-size alone, the recording ends before that size.
 */
#pragma once

#include "record/run.h"

enum { KEEPER_LEAST_BYTES = 64000 };

struct keeper_options {
	int64_t keep_ns;   /* 0 to keep all */
	int64_t max_bytes; /* 0 for no limit */
};

struct keeper;

/* Call it before anything is flushed. Gives NULL if there are no bounds; all below accept that. */
MUST_USE struct err *keeper_start(struct run *run, const struct keeper_options *options,
				  const char *path, struct keeper **keeper_out);

/*
 * For the draining thread, after each round. `share` is this file's part of --max-size, from 0 to
 * 1. Returns false once the recording must end.
 */
bool keeper_tend(struct keeper *keeper, double share, int64_t now_ns);

/* Writes why the recording ended early, if it did, and gives that as a warning. */
MUST_USE struct err *keeper_explain(struct keeper *keeper);

/* After the last chunk: drops what is too old at `end_ns`, unless that is 0, and frees it. */
void keeper_finish(struct keeper *keeper, int64_t end_ns);
