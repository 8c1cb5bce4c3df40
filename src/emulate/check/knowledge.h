/*
 * Which accesses a warp knows to be over, through flags, locks and barriers other than the block's.
 *
 * Vector clocks would be as long as a grid has threads. Here a release leaves at its address only
 * how far its own thread, warp and block had come, and a link to what they knew; an acquire is one
 * more link. The links are searched only for two accesses that nothing simpler orders. Where
 * history is dropped to save room, more counts as known, so a race may be missed but none is made
 * up.
 *
 * For one thread at a time. A zeroed struct is empty.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

/* An address, a warp or a block. */
struct knower;

struct knowledge {
	struct arena arena;
	struct map places; /* by a key of the caller's: the knower */
	struct map marks;  /* by knower and party */
	struct map links;  /* by two knowers */
	uint64_t now, searches;
	uint32_t knowers;
	VEC(struct knower *) pending;
	bool has_failed; /* memory ran out */
};

/* A thread, a warp or a block. */
static inline uint64_t party_of(uint64_t block, uint32_t thread, unsigned level)
{
	return block << 12 | (level == 0 ? thread : level == 1 ? 1024 + thread / 32 : 2048);
}

/* Makes `*knower` if it is NULL, and returns it. */
struct knower *knowledge_need(struct knowledge *knowledge, struct knower **knower);
struct knower *knowledge_place(struct knowledge *knowledge, uint64_t key);

/* From now on it knows the party's accesses before this time of their block's. */
void knowledge_mark(struct knowledge *knowledge, struct knower *knower, uint64_t party,
		    uint32_t time);

/* From now on it knows what the other knows now. Either may be NULL. */
void knowledge_learn(struct knowledge *knowledge, struct knower *knower, struct knower *other);

/* 1 + the widest level of party at which one of the two knows of the access; 0 if neither does. */
unsigned knowledge_search(struct knowledge *knowledge, struct knower *const knowers[2],
			  uint64_t block, uint32_t thread, uint32_t time);

void knowledge_clear(struct knowledge *knowledge);
