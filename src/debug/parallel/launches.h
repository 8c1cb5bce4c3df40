/* Kernels that were launched and have not ended, with the stacks that launched them. */
#pragma once

#include "debug/parallel/snapshot.h"

/* Launches of one kernel from one stack, in any ranks. */
struct unfinished_kernel {
	struct ranks ranks;
	const char *name;
	struct triple grid, block; /* zero for a graph */
	bool is_running;	   /* rather than queued; false if the engine cannot see the GPU */
	size_t count;
	struct debug_frames stack; /* empty if the launch was not seen */
};

struct unfinished {
	VEC(struct unfinished_kernel) kernels; /* oldest first */
	struct ranks incomplete;	       /* those in which some launches were not followed */
	bool is_job;
	struct arena arena;
};

/* Start with a zeroed struct. The snapshots need SNAPSHOT_LAUNCHES. */
MUST_USE struct err *unfinished_find(struct unfinished *unfinished, struct snapshots *snapshots);
void unfinished_deinit(struct unfinished *unfinished);

void unfinished_put(FILE *out, const struct unfinished *unfinished);
json_t *unfinished_json(const struct unfinished *unfinished);
