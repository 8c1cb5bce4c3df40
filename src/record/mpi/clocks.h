/*
 * Ties the clocks of a job's hosts to that of the first, by timing UDP packets there and back. It
 * never uses MPI and never holds a rank up, so unmeasured or dead ranks do no harm. The hosts find
 * each other through the job's folder; a job on one host opens no socket.
 */
#pragma once

#include <netinet/in.h>

#include "record/run.h"

struct clocks;

/* Works on a thread of its own. NULL, which the others accept, if there is nothing to do. */
struct clocks *clocks_start(const char *folder, const struct run *run);

/* Writes the clock syncs that are ready. */
void clocks_write(struct clocks *clocks, struct run *run);

/* Takes and writes a last one, and frees `clocks`. */
void clocks_finish(struct clocks *clocks, struct run *run);

/*
 * Of the first host's addresses, which end at a port of 0, drops those that lead to this host:
 * another user could listen there, learn the token and answer with any time. If all do, the two
 * share a network and the port is the first host's, so all stay.
 */
void clocks_drop_own(struct sockaddr_in *candidates, size_t capacity);
