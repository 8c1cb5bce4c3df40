/*
 * Empties the GPU's L2 cache, by reading other memory through it. Restoring a checkpoint leaves it
 * full of changed lines, whose way to memory would be counted as the next kernel's.
 */
#pragma once

#include "agent/cuda/collect/profiler.h"

/* A zeroed struct has nothing yet. All of it belongs to the current context. */
struct sweep {
	CUfunction reader, discarder; /* the second needs compute capability 8.0 */
	CUdeviceptr memory;
	size_t size_bytes;
};

/* Takes the memory. Call it before the checkpoint is saved. False if there can be no sweep. */
bool sweep_begin(struct sweep *sweep, CUdevice device);

/* Does nothing unless sweep_begin() succeeded. */
void sweep_run(struct sweep *sweep);

void sweep_end(struct sweep *sweep);
