/*
 * The environment variables that load the agent and lead it to the rings. The recorder sets them
 * for the command, and agents keep them up at each `exec`. Never allocates; safe after `vfork`.
 */
#pragma once

#include <limits.h>

#include "base/macros.h"

#define RING_VARIABLE "WARPLINE_AGENT"
#define RING_LIBRARY_PREFIX "libwarpline-"
#define RING_AGENT_LIBRARY RING_LIBRARY_PREFIX "agent.so"
#define RING_HEAP_LIBRARY RING_LIBRARY_PREFIX "heap.so"
#define RING_MPI_LIBRARY RING_LIBRARY_PREFIX "mpi.so"
#define RING_CUDA_LIBRARY RING_LIBRARY_PREFIX "cuda.so"
#define RING_CUDA_VARIABLE "CUDA_INJECTION64_PATH"
#define RING_NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define RING_ITT_VARIABLE "INTEL_LIBITTNOTIFY64"

struct ring_names {
	char segment[32];	/* the value of RING_VARIABLE */
	char library[PATH_MAX]; /* without spaces or colons, at which LD_PRELOAD is split */
	char cuda[PATH_MAX];	/* "" unless the GPU is traced */
	bool samples_heap;	/* then RING_HEAP_LIBRARY, beside `library`, is preloaded first */
	bool traces_offload;	/* then `library` also serves OpenCL and OpenACC */
};

/* NULL if it is not set. `environment` may be NULL here and below. */
const char *ring_environment_get(char *const *environment, const char *name);

/* Whether the variable names a library other than Warpline's, and so will be left alone. */
bool ring_environment_is_taken(char *const *environment, const char *name);

/* How much memory ring_environment_edit() needs. */
size_t ring_environment_bytes(char *const *environment, const struct ring_names *names);

/*
 * Copies the environment without what any recorder put into it, and then, unless `names` is NULL,
 * adds what loads this one's agent. Entries that stay are shared, and keep their order.
 */
char **ring_environment_edit(char *const *environment, const struct ring_names *names,
			     void *memory);
