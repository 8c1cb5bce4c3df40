/*
 * Names for generated code, from the /tmp/perf-PID.map that a JIT compiler writes. The file has no
 * times, so it is followed while it grows: an address means what the last entry read so far says.
 * For the draining thread.
 */
#pragma once

#include "record/run.h"

/*
 * Completes the frame of an address in the process's generated code. If no entry covers it yet,
 * the first that does will name it.
 */
void perf_maps_name(struct run *run, struct process *process, const struct image *image,
		    struct frame_row *frame);

/* Writes the names that came late, and forgets processes that have ended: all, if `is_last`. */
void perf_maps_settle(struct run *run, bool is_last);
