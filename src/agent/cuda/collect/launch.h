/* One launch of the program's that is about to happen, and whether it may safely run again. */
#pragma once

#include "agent/cuda/collect/profiler.h"

/* Valid while the program's call waits. */
struct launch {
	CUcontext context;
	const char *symbol;
	uint32_t correlation;
	CUlaunchConfig config;
	CUfunction function; /* or a CUkernel */
	void **arguments, **extra;
	bool is_cooperative;
};

/* False unless the call launches one kernel. */
bool launch_read(const struct call_rule *rule, const CUpti_CallbackData *data,
		 struct launch *launch_out);

/* The kernel's name as in the source, cut to fit. */
void launch_name(const struct launch *launch, size_t size_bytes, char *name_out);

/* Whether it is NCCL's or NVSHMEM's, and so runs in step with kernels on other GPUs. */
bool launch_is_collective(const struct launch *launch);

/* Notes which of a cubin's functions call printf. */
void launch_learn_module(const void *cubin, size_t size_bytes);

/*
 * Loads the kernel, and says what running it again would harm, as a clause that follows its name;
 * NULL if nothing is known to.
 */
const char *launch_hazard(const struct launch *launch);

/* The launch is invalid, or the kernel faulted: it would have done the same for the program. */
#define LAUNCH_FAILED CUPTI_ERROR_FORCE_INT

/* Runs the kernel, and waits for it. */
CUptiResult launch_run(const struct launch *launch);

/* Not 0. */
uint64_t launch_hash(const char *symbol);
