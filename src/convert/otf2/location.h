/*
 * The events of one location, in their order. Regions become ranges, and those of MPI calls with
 * the operations of format/mpi_keys.h. Start with the first three fields.
 */
#pragma once

#include "convert/otf2/archive.h"

struct location {
	struct archive *archive;
	struct named *names;
	struct otf2_process *process;

	int64_t tid, now_ns, last_order;
	int64_t ranges_track, calls_track;
	VEC(struct level) levels;
	size_t range_depth;
	struct call *call;	    /* the outermost MPI call that is open */
	struct map requests;	    /* by id */
	VEC(struct ending) endings; /* the operations that end with that call */
	VEC(struct ending) late;    /* collectives that did not block, which are numbered last */
};

MUST_USE struct err *location_take(struct location *location, const struct item *event);

/* Ends what is open. `name` is the thread's. */
MUST_USE struct err *location_finish(struct location *location, const char *name);

void location_deinit(struct location *location);
