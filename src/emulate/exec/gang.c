/*
 * Gives a block's warps their turns. Full warps that are at the same place go as a gang, one basic
 * block at a time, so that branches and barriers cost little more for all than for one. A member's
 * path is out of date until it leaves, which it does for anything but simple blocks.
 */
#include "emulate/exec/paths.h"
#include "emulate/exec/sync.h"

struct group {
	const struct edge *way; /* that it came by */
	uint32_t warps;
};

struct gang {
	struct block *block;
	uint32_t outcomes;
	bool has_met; /* at a barrier, since it last went round a loop */
	unsigned count;
	struct group groups[MAX_WARPS];
};

static void run_alone(struct gang *gang, struct warp *warp, enum warp_outcome outcome)
{
	gang->outcomes |= 1u << warp_run(warp, true, outcome);
}

static ALWAYS_INLINE bool admit(struct warp *warp, const struct basic_block *place)
{
	if (!warp_can_hurry(warp) || warp->paths->block != place || warp->alive != ALL_LANES ||
	    warp->paths->frame != warp->root)
		return false;
	warp->frame = warp->root;
	warp->mask = ALL_LANES;
	return true;
}

static ALWAYS_INLINE void add_group(struct gang *gang, const struct edge *way, uint32_t warps)
{
	for (unsigned i = 0; i < gang->count; i++) {
		if (gang->groups[i].way->to == way->to) {
			gang->groups[i].warps |= warps;
			return;
		}
	}
	gang->groups[gang->count++] = (struct group){ way, warps };
}

static ALWAYS_INLINE struct group take_group(struct gang *gang)
{
	struct group *first = gang->groups;
	for (unsigned i = 1; i < gang->count; i++)
		first = gang->groups[i].way->rank < first->way->rank ? &gang->groups[i] : first;
	struct group group = *first;
	*first = gang->groups[--gang->count];
	return group;
}

/* In a loop without a barrier, a warp does better alone, with its registers in the cache. */
static void follow_each(struct gang *gang, const struct basic_block *from, const struct edge *edge,
			uint32_t warps)
{
	bool may_stay = edge->to->is_simple && (!edge->loops || gang->has_met);
	gang->has_met &= !edge->loops;
	LANES_OF(index, warps) {
		struct warp *warp = &gang->block->warps[index];
		enum warp_outcome outcome = WARP_WAITS;
		warp->paths->block = from;
		if (path_follow(warp, warp->paths, edge, &outcome) || !may_stay) {
			warps &= ~(1u << index);
			run_alone(gang, warp, outcome);
		}
	}
	if (warps)
		add_group(gang, edge, warps);
}

static bool ends_all(const struct basic_block *block)
{
	return block->ending == END_EXIT && block->only_exits;
}

static ALWAYS_INLINE void follow(struct gang *gang, const struct basic_block *from,
				 const struct edge *edge, uint32_t warps)
{
	const struct basic_block *to = edge->to;
	if (!warps)
		return;
	if (edge->loops || (to->only_exits && gang->block->warps->observer) ||
	    !(to->is_simple || ends_all(to)))
		follow_each(gang, from, edge, warps);
	else
		add_group(gang, edge, warps);
}

static void branch(struct gang *gang, const struct basic_block *from, uint32_t warps)
{
	struct block *block = gang->block;
	const struct op *op = from->last;
	uint32_t taken = 0, passed = 0;
	LANES_OF(index, warps) {
		uintptr_t registers = block->warps[index].root->registers;
		uint32_t on = *(const uint32_t *)(registers + op->guard) ^ op->guard_flip;
		taken |= (uint32_t)(on == ALL_LANES) << index;
		passed |= (uint32_t)!on << index;
	}
	uint64_t *threads_off = &block->worker->threads_off[op->instruction];
	*threads_off += LANES * __builtin_popcount(passed);
	LANES_OF(index, warps & ~taken & ~passed) {
		struct warp *warp = &block->warps[index];
		uint32_t on =
			*(const uint32_t *)(warp->root->registers + op->guard) ^ op->guard_flip;
		enum warp_outcome outcome = WARP_WAITS;
		*threads_off += __builtin_popcount(~on);
		warp->paths->block = from;
		warp_split(warp, on, &outcome);
		run_alone(gang, warp, outcome);
	}
	follow(gang, from, &from->next, passed);
	follow(gang, from, &from->target, taken);
}

static void wait_alone(struct gang *gang, const struct basic_block *place, uint32_t warps)
{
	LANES_OF(index, warps) {
		struct warp *warp = &gang->block->warps[index];
		warp->paths->block = place;
		sync_barrier(warp, warp->paths[--warp->path_count]);
	}
}

/* If the gang is the last to come, it goes on, and takes in those that left it. */
static void meet(struct gang *gang, const struct basic_block *place, uint32_t warps)
{
	struct block *block = gang->block;
	struct barrier *barrier = block->barriers;
	uint32_t others = barrier->parked;
	if (block->warps->observer && !sync_claim(&block->warps[first_lane(warps)], place)) {
		wait_alone(gang, place, warps);
		return;
	}
	bool is_last = (others | warps) == block->alive && !barrier->expected_warps;
	/* A fault at the barrier is told from the path of the first warp. */
	LANES_OF(index, is_last ? warps & -warps : warps)
		sync_pass(&block->warps[index], place);
	sync_park(block, warps);
	if (!is_last)
		return;
	LANES_OF(index, place->next.to->is_simple ? others : 0)
		warps |= (uint32_t)admit(&block->warps[index], place->next.to) << index;
	gang->has_met = true;
	follow(gang, place, &place->next, warps);
}

static void leave(struct gang *gang, uint32_t warps)
{
	LANES_OF(index, warps) {
		struct warp *warp = &gang->block->warps[index];
		warp->alive = warp->path_count = 0;
	}
	sync_after_warps(gang->block, warps);
}

static void run_gang(struct gang *gang)
{
	struct warp *members = gang->block->warps;
	struct block_tally *tallies = gang->block->worker->tallies;
	while (gang->count) {
		struct group group = take_group(gang);
		const struct basic_block *place = group.way->to;
		const struct op *first = place->ops, *last = place->last;
		struct block_tally *tally = &tallies[place->index];
		tally->warps += __builtin_popcount(group.warps);
		tally->threads += LANES * __builtin_popcount(group.warps);
		LANES_OF(index, first < last ? group.warps : 0) {
			uintptr_t registers = members[index].root->registers;
			for (const struct op *op = first; op < last; op++)
				op->run(op, registers, &members[index]);
		}
		if (place->ending == END_BARRIER)
			meet(gang, place, group.warps);
		else if (place->ending == END_EXIT)
			leave(gang, group.warps);
		else if (place->ending == END_BRANCH && last->guard)
			branch(gang, place, group.warps);
		else
			follow(gang, place, place->ending ? &place->target : &place->next,
			       group.warps);
	}
}

static uint32_t run_in_order(struct block *block)
{
	struct gang gang;
	gang.block = block;
	gang.outcomes = gang.count = gang.has_met = 0;
	uint32_t runnable = block->runnable, members = 0;
	const struct path *model = block->warps[31 - __builtin_clz(runnable)].paths;
	struct edge way = { (struct basic_block *)model->block, model->rank, false };
	LANES_OF(index, runnable & (runnable - 1) ? runnable : 0)
		members |= (uint32_t)admit(&block->warps[index], way.to) << index;
	LANES_OF(index, runnable & ~members)
		run_alone(&gang, &block->warps[index], WARP_WAITS);
	if (members)
		add_group(&gang, &way, members);
	run_gang(&gang);
	return gang.outcomes;
}

uint32_t warps_run(struct block *block)
{
	const struct launch *launch = block->launch;
	const struct observer *observer = launch->machine->observer;
	bool is_followed = launch->program->options.keeps_registers ||
			   (observer && (observer->steps || observer->pauses));
	if (!is_followed && !launch->machine->seed)
		return run_in_order(block);
	uint32_t outcomes = 0;
	for (uint32_t left = block->runnable; left;) {
		uint32_t later = launch->machine->seed ? left & worker_random(block->worker) : 0;
		unsigned index = first_lane(later ? later : left);
		left &= ~(1u << index);
		outcomes |= 1u << warp_run(&block->warps[index], !is_followed, WARP_WAITS);
	}
	return outcomes;
}
