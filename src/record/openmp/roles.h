/* What a frame has to do with an OpenMP runtime. For the draining thread. */
#pragma once

#include "record/run.h"

enum role {
	ROLE_PROGRAM = 1,
	ROLE_SYSTEM, /* libc, the vDSO and the kernel */
	ROLE_AGENT,
	/* The rest are the runtime's, or the agent's functions of the same names. */
	ROLE_INSIDE,  /* no function that programs call */
	ROLE_INVOKER, /* calls a region's body */
	ROLE_FORK,
	ROLE_WAIT,
	ROLE_ENTRY, /* any other that programs call */
};

/* A zeroed struct, with `run` set, is empty. */
struct roles {
	struct run *run;
	struct map by_frame, by_module; /* of the writer's current segment */
	struct map libraries;		/* by image */
};

/* Whether the file is libgomp or libomp, under any of the names that they are shipped with. */
bool roles_is_runtime(const char *path);

enum role roles_of(struct roles *roles, int64_t frame);

/* Call it when the writer has begun a new segment. */
void roles_renew(struct roles *roles);
void roles_deinit(struct roles *roles);
