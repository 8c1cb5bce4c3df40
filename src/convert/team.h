/*
 * The processes that one launcher started, talking through MPI. The library is loaded at run time:
 * Open MPI, or any with MPICH's binary interface.
 */
#pragma once

#include "base/err.h"

struct team {
	int rank, size;
	/* The library's handles, which are pointers or ints, and its functions. */
	uintptr_t world, byte;
	int (*gather)(const void *, int, uintptr_t, void *, int, uintptr_t, uintptr_t);
	int (*broadcast)(void *, int, uintptr_t, int, uintptr_t);
	int (*finalize)(void);
};

/* Calls MPI_Init in the first of `libraries`, which end with NULL, that loads. */
MUST_USE struct err *team_join(const char *const *libraries, struct team *team_out);

/* Accepts a zeroed team. */
void team_leave(struct team *team);

/* Every member calls these. MPI ends the job if one fails. */
void team_gather(const struct team *team, const void *own, int size_bytes, void *all_out);
void team_broadcast(const struct team *team, void *bytes, int size_bytes);
