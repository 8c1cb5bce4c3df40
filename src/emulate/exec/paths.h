/* What running one warp and running a gang of them share. */
#pragma once

#include "emulate/exec/warp.h"

/* Counts a round of a loop, and returns whether the path should pause. */
bool path_should_pause(struct warp *warp, struct path *path, enum warp_outcome *outcome);

void path_note_last_work(struct warp *warp, const struct basic_block *block, uint32_t lanes);

/* Moves the path along an edge, and returns whether it should pause. */
static ALWAYS_INLINE bool path_follow(struct warp *warp, struct path *path, const struct edge *edge,
				      enum warp_outcome *outcome)
{
	if (warp->observer && edge->to->only_exits)
		path_note_last_work(warp, path->block, path->mask);
	path->block = edge->to;
	path->rank = edge->rank;
	return edge->loops && (--warp->turn <= 0 || warp->has_polled) &&
	       path_should_pause(warp, path, outcome);
}

/* Whether the warp has one path, which is ready at a simple block. */
static ALWAYS_INLINE bool warp_can_hurry(const struct warp *warp)
{
	return warp->path_count == 1 && warp->paths->state == PATH_READY &&
	       warp->paths->block->is_simple && !warp->undefined.count;
}

/* For a warp's one path, which is at the end of a block that the lanes of `on` branch from. */
void warp_split(struct warp *warp, uint32_t on, enum warp_outcome *outcome);

/* Runs the rest of the warp's turn, given its outcome so far. */
enum warp_outcome warp_run(struct warp *warp, bool may_hurry, enum warp_outcome outcome);
