/* Why a sampled warp did not issue its next instruction. */
#pragma once

#include "base/macros.h"

/* X(constant, NVIDIA's name, plain words) */
#define GPU_STALLS(X)                                                                              \
	X(STALL_OTHER, "misc", "stalled for another reason")                                       \
	X(STALL_SELECTED, "selected", "running")                                                   \
	X(STALL_NOT_SELECTED, "not_selected", "ready, while other warps run")                      \
	X(STALL_LONG_SCOREBOARD, "long_scoreboard", "waiting for global memory")                   \
	X(STALL_SHORT_SCOREBOARD, "short_scoreboard", "waiting for shared memory or slow math")    \
	X(STALL_WAIT, "wait", "waiting for the last instruction")                                  \
	X(STALL_BARRIER, "barrier", "waiting at a barrier")                                        \
	X(STALL_MEMBAR, "membar", "waiting at a memory fence")                                     \
	X(STALL_BRANCH, "branch_resolving", "waiting for a branch")                                \
	X(STALL_NO_INSTRUCTIONS, "no_instructions", "waiting for code to be fetched")              \
	X(STALL_CONSTANT, "imc_miss", "waiting for constant memory")                               \
	X(STALL_DISPATCH, "dispatch_stall", "waiting to be dispatched")                            \
	X(STALL_DRAIN, "drain", "waiting for stores before it ends")                               \
	X(STALL_TENSOR, "gmma", "waiting for the tensor cores")                                    \
	X(STALL_SLEEPING, "sleeping", "sleeping")                                                  \
	X(STALL_GLOBAL_QUEUE, "lg_throttle", "queuing for global or local memory")                 \
	X(STALL_MATH_QUEUE, "math_pipe_throttle", "queuing for an arithmetic unit")                \
	X(STALL_SHARED_QUEUE, "mio_throttle", "queuing for memory or slow math")                   \
	X(STALL_TEXTURE_QUEUE, "tex_throttle", "queuing for the texture unit")

enum stall {
#define CONSTANT(constant, name, words) constant,
	GPU_STALLS(CONSTANT)
#undef CONSTANT
		STALL_COUNT
};

const char *stall_name(enum stall stall);
const char *stall_words(enum stall stall);

/* STALL_OTHER for a name that this version does not know. */
enum stall stall_named(const char *name);

/* Sorts the reasons by their samples, most first. */
void stalls_rank(const int64_t samples[STALL_COUNT], enum stall order_out[STALL_COUNT]);
