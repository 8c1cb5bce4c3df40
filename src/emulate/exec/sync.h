/* Threads that wait for each other: at a barrier, or to exchange values within a warp. */
#pragma once

#include "emulate/exec/warp.h"

/* The variant of a barrier. Its operands are its number, its count or 0, and a predicate. */
enum {
	BARRIER_IS_ALIGNED = 1, /* all threads must use the same instruction */
	BARRIER_ONLY_ARRIVES = 2,
	BARRIER_COUNTS = 4,
	BARRIER_ALL = 8,
	BARRIER_ANY = 16,
	BARRIER_IS_PLAIN = 32, /* number 0, for the whole block, and nothing more */
	BARRIER_REDUCES = BARRIER_COUNTS | BARRIER_ALL | BARRIER_ANY,
};

/* The variant of an exchange. Its operands are rows: the member mask, then the values. */
enum exchange {
	EXCHANGE_NOTHING,
	EXCHANGE_CONVERGE, /* before an instruction that needs the whole warp */
	EXCHANGE_UP,
	EXCHANGE_DOWN,
	EXCHANGE_BUTTERFLY,
	EXCHANGE_INDEX,
	EXCHANGE_ALL,
	EXCHANGE_ANY,
	EXCHANGE_UNIFORM,
	EXCHANGE_BALLOT,
	EXCHANGE_MATCH_ANY,
	EXCHANGE_MATCH_ALL,
	EXCHANGE_ELECT,
	EXCHANGE_ADD,
	EXCHANGE_AND,
	EXCHANGE_OR,
	EXCHANGE_XOR,
	EXCHANGE_MIN_SIGNED,
	EXCHANGE_MAX_SIGNED,
	EXCHANGE_MIN_UNSIGNED,
	EXCHANGE_MAX_UNSIGNED,
};

/* Leaves the lanes' results in the warp. */
void exchange_run(struct warp *warp, enum exchange exchange, uint32_t lanes,
		  const uint32_t *const sources[EXCHANGE_SOURCES]);

/* The lane that each lane of a shuffle reads. */
void exchange_sources(enum exchange exchange, const uint32_t *const *sources, uint32_t *lanes_out);

/* Does the exchange at the end of the path's block, unless other lanes are yet to come. */
bool sync_exchange(struct warp *warp, const struct path *path);

/* These take over a path that is at the end of its block. */
void sync_wait_to_exchange(struct warp *warp, struct path path);
void sync_barrier(struct warp *warp, struct path path);

void sync_open_if_full(struct block *block, struct barrier *barrier);

/* For whole warps at a plain barrier. False if others wait at another, for sync_barrier() to judge.
 */
static inline bool sync_claim(const struct warp *warp, const struct basic_block *place)
{
	struct barrier *barrier = warp->block->barriers;
	if (!barrier->place) {
		barrier->place = place;
		barrier->first_thread = warp_thread(warp, first_lane(warp->alive));
	}
	return barrier->place == place;
}

/* Moves the warp's one path past the plain barrier at the end of `place`. */
static ALWAYS_INLINE void sync_pass(struct warp *warp, const struct basic_block *place)
{
	warp->paths->block = place->next.to;
	warp->paths->rank = place->next.rank;
}

/* Makes such warps wait. Opening the barrier then has nothing to do for them. */
static ALWAYS_INLINE void sync_park(struct block *block, uint32_t warps)
{
	struct barrier *barrier = block->barriers;
	block->runnable &= ~warps;
	barrier->parked |= warps;
	barrier->waiting |= warps;
	if (!(block->alive & ~(barrier->arrived |= warps)))
		sync_open_if_full(block, barrier);
}

/* The block at whose end a waiting path is. */
static inline const struct basic_block *sync_place(const struct warp *warp, const struct path *path)
{
	return path->block - (warp->block->barriers->parked >> warp->index & 1);
}

/* Lets go of those that only waited for lanes that have now exited. */
void sync_after_exit(struct warp *warp);
void sync_after_warps(struct block *block, uint32_t warps);

/* For a warp whose lanes wait for each other: reports that, and returns whether any were let go. */
bool sync_force(struct warp *warp);
