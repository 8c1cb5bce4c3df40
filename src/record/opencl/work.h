/*
 * Puts OpenCL's work on the host's time axis. OpenCL does not say how a device's clock relates to
 * the host's, but a command is stamped as queued during its call, which bounds the offset.
 */
#pragma once

#include "format/opencl_messages.h"
#include "record/run.h"

struct command {
	struct span_row span; /* all but its time, track and depth */
	struct opencl_done done;
	int64_t call_id, call_end_ns;
	uint32_t device, queue;
	bool is_blocking;
};

struct commands {
	struct command *items; /* a vector */
	size_t count, capacity;
};

/* A zeroed struct, with `run` and `process` set, is empty. */
struct opencl_work {
	struct run *run;
	struct process *process;
	struct map devices, lanes;
};

/* Writes commands that have their times, and empties the list. */
void opencl_work_write(struct opencl_work *work, struct commands *commands);
void opencl_work_deinit(struct opencl_work *work);
