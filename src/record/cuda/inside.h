/* One process's messages about the inside of its kernels: see format/cuda_kernel_messages.h. */
#pragma once

#include "format/cuda_kernel_messages.h"
#include "record/cuda/code.h"

struct inside_gpu {
	uint32_t number; /* on the host */
	bool is_known, is_watched;
	char uuid[48];
};

/* A zeroed struct, with the first three fields set, is empty. */
struct inside {
	struct run *run;
	struct process *process;
	struct names *names;

	struct code code;
	bool has_lost_code, has_noted_replay;
	struct map replays;	     /* by correlation id: the `struct bytes *` of its message */
	VEC(struct inside_gpu) gpus; /* by ordinal */
};

/* Takes a message that cuda.c does not know. False if it makes no sense. */
bool inside_take(struct inside *inside, uint32_t type, struct cursor payload);

/* These see the trace's messages, once they are checked. */
void inside_add_gpu(struct inside *inside, const struct cuda_device *device, const char *uuid);
void inside_add_work(struct inside *inside, const struct cuda_work *work);

/* Adds the counters of a kernel's launch to its attributes, if it was replayed. */
int64_t inside_attributes(struct inside *inside, uint32_t correlation, int64_t attributes);

/* Takes over the names, and leaves them empty. */
void inside_close(struct inside *inside);
