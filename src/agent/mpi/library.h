/*
 * The program's MPI library, known without its header. Open MPI's handles are pointers, and those
 * of MPICH and its kin are integers; their constants and statuses differ too.
 */
#pragma once

#include <link.h>

#include "agent/core/api.h"

/* A handle or any other argument. Of an `int`, only the low half is meaningful. */
typedef uintptr_t word;

enum { MAX_STATUS_BYTES = 24, MAX_BINDINGS = 8 };

struct library {
	bool is_open_mpi;
	size_t handle_bytes, status_bytes;
	word world, null_communicator, in_place, ignored_status;
	int no_process, root;
	int truncated, error_in_status; /* classes of errors */

	int (*initialized)(int *flag);
	int (*error_class)(int code, int *class);
	int (*query_thread)(int *level);
	int (*version)(char *text, int *length);
	int (*parent)(word *communicator);
	int (*rank)(word communicator, int *rank);
	int (*is_inter)(word communicator, int *flag);
	int (*local_group)(word communicator, word *group);
	int (*remote_group)(word communicator, word *group);
	int (*group_size)(word group, int *size);
	int (*translate)(word group, int count, const int *ranks, word other, int *other_ranks);
	int (*group_free)(word *group);
	int (*type_size)(word type, int64_t *size_bytes);
	int (*topology)(word communicator, int *kind);
	int (*dimensions)(word communicator, int *count);
	int (*graph_degree)(word communicator, int rank, int *count);
	int (*degrees)(word communicator, int *in, int *out, int *is_weighted);

	/* The code of the Fortran and C++ bindings, which stacks leave out. */
	struct agent_range bindings[MAX_BINDINGS];
	size_t binding_count;
};

extern struct library library;
extern const struct agent_api *agent;

struct status {
	int source, tag;
	int64_t bytes;
	bool is_cancelled;
	int error; /* set only by a call that gives MPI_ERR_IN_STATUS */
};

/* False if it is of no known family. Calls nothing in it. */
bool library_recognise(const struct dl_phdr_info *loaded);

/* Call it while no other thread is in MPI. */
void library_find_bindings(void);

/* Once MPI is initialised: tells the recorder who this rank is. */
void library_introduce(int rank, int size, int thread_level);

/* How many neighbours this rank sends to. */
int library_neighbors(word communicator, int rank);

static inline word library_handle(word argument)
{
	return library.is_open_mpi ? argument : (uint32_t)argument;
}

static inline word library_handle_at(const void *handles, size_t index)
{
	return library.is_open_mpi ? ((const word *)handles)[index]
				   : ((const uint32_t *)handles)[index];
}

static inline struct status library_status_at(const void *statuses, size_t index)
{
	const int32_t *cells =
		(const void *)((const char *)statuses + index * library.status_bytes);
	if (library.is_open_mpi)
		return (struct status){ cells[0], cells[1], *(const int64_t *)(cells + 4), cells[3],
					cells[2] };
	int64_t bytes = (int64_t)((uint32_t)cells[1] >> 1) << 32 | (uint32_t)cells[0];
	return (struct status){ cells[2], cells[3], bytes, cells[1] & 1, cells[4] };
}

/* The type is not looked at if the count is 0, since it need not be valid then. */
static inline int64_t library_bytes(int64_t count, word type)
{
	int64_t size_bytes = 0;
	if (count > 0)
		library.type_size(type, &size_bytes);
	return count * size_bytes;
}
