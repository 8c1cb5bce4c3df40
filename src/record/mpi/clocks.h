/*
 * Ties the clocks of a job's hosts to that of the first, by timing UDP packets there and back. It
 * never uses MPI and never holds a rank up, so unmeasured or dead ranks do no harm. The hosts find
 * each other through the job's folder; a job on one host opens no socket.
 */
#pragma once

#include "record/run.h"

struct clocks;

/* Works on a thread of its own. NULL, which the others accept, if there is nothing to do. */
struct clocks *clocks_start(const char *folder, const struct run *run);

/* Writes the clock syncs that are ready. */
void clocks_write(struct clocks *clocks, struct run *run);

/* Takes and writes a last one, and frees `clocks`. */
void clocks_finish(struct clocks *clocks, struct run *run);
