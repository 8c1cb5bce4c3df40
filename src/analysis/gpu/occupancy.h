/* How many blocks of a launch fit on a multiprocessor, and so how many waves the launch takes. */
#pragma once

#include "model/model.h"

enum { WARP_THREADS = 32 };

/* What the recording lacks is 0. */
struct gpu_device {
	const char *name;
	int64_t capability; /* 90 for 9.0 */
	int64_t multiprocessors, bytes_per_s, clock_khz;
	int64_t warps, blocks, registers, shared_bytes; /* of one multiprocessor */
};

struct gpu_shape {
	int64_t grid[3], block[3];
	int64_t registers, shared_bytes, local_bytes;
};

enum occupancy_bound {
	BOUND_UNKNOWN,
	BOUND_WARPS,
	BOUND_BLOCKS,
	BOUND_REGISTERS,
	BOUND_SHARED,
};

/* All 0 if the shape or the GPU is not known. */
struct occupancy {
	enum occupancy_bound bound;
	int64_t resident_blocks; /* on one multiprocessor */
	double theoretical;	 /* their warps, as a share of those that it can hold */
	double blocks, waves;	 /* of the grid */
};

/* `device` is as in a track's row. */
struct gpu_device gpu_device_of(const struct model *model, int64_t device);

struct gpu_shape gpu_shape_of(const struct model *model, int64_t attributes);

/* Takes all of a multiprocessor's shared memory to be on offer, as it is unless a program says so.
 */
struct occupancy occupancy_of(const struct gpu_device *device, const struct gpu_shape *shape);
