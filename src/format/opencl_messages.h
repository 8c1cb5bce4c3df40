/* What the agent says about OpenCL. Texts end in a zero byte. */
#pragma once

#include "base/macros.h"
#include "format/message.h"

enum {
	OPENCL_DEVICE = MESSAGE_BASE_OPENCL + 1,
	OPENCL_CALL,
	OPENCL_DONE,
	OPENCL_LINK,
};

enum opencl_device_type { OPENCL_GPU, OPENCL_CPU, OPENCL_ACCELERATOR, OPENCL_DEVICE_TYPES };

/* The device's name follows. */
struct opencl_device {
	uint64_t memory_bytes;
	uint32_t platform, position; /* among the loader's platforms, and in that one */
	uint32_t type;		     /* enum opencl_device_type */
	uint32_t compute_units;
};

/* Three texts follow: the names of the function and of its work, and a copy's direction. */
struct opencl_call {
	int64_t start_ns, end_ns;
	uint64_t bytes;
	uint64_t global[3], local[3]; /* of a kernel; 0 if not given */
	uint32_t number;	      /* of the call in its process, from 1 */
	uint32_t stack;
	uint32_t queue, platform, position;
	uint8_t kind;	   /* enum span_kind */
	uint8_t work_kind; /* enum span_kind; 0 if it queued nothing */
	uint8_t is_blocking;
	uint8_t moves_bytes;
};

/* The work of a call has ended. Its times are the device's, and 0 if it gave none. */
struct opencl_done {
	int64_t queued_ticks, start_ticks, end_ticks; /* nanoseconds */
	int64_t seen_ns;			      /* on the host: it had ended by then */
	uint32_t number;
	uint32_t unused;
};

/* From the work of one call: to the work of another, or to a call that waited for it. */
struct opencl_link {
	uint32_t from, to;
	uint32_t kind; /* LINK_STREAM_WAIT or LINK_SYNC */
	uint32_t unused;
};
