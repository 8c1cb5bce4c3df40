/*
 * A thread that was born while the recorder attached may have inherited some events, and been given
 * them again. Of two that report the same source on the same CPU, only the first to speak counts.
 */
#pragma once

#include "record/perf/events.h"

static inline uint64_t repeats_key(const struct perf_events *events, uint32_t tid, size_t ring,
				   size_t source)
{
	return map_key_pair(tid, ring * events->sources.count + source);
}

static inline bool repeats_has(struct map *firsts, const struct perf_events *events,
			       const struct perf_origin *origin)
{
	size_t position = map_get(&events->ids, origin->id);
	if (!position)
		return false;
	const struct perf_member *member = &events->members.items[position - 1];
	uint64_t key = repeats_key(events, origin->tid, member->ring, member->source);
	size_t first = map_get(firsts, key);
	if (!first)
		err_free(map_put(firsts, key, position));
	return first && first != position;
}

/* For a new thread, whose id another may have had. */
static inline void repeats_forget(struct map *firsts, const struct perf_events *events, int tid)
{
	for (size_t ring = 0; firsts->count && ring < events->rings.count; ring++)
		for (size_t source = 0; source < events->sources.count; source++)
			map_remove(firsts, repeats_key(events, tid, ring, source));
}
