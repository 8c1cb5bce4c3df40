#include "emulate/exec/sync.h"

#include <stdio.h>

#include "emulate/exec/undefined.h"

static bool is_strict(const struct warp *warp)
{
	return warp->observer && warp->launch->program->options.is_strict;
}

static struct actor actor_at(const struct warp *warp, const struct path *path, const char *verb)
{
	return warp_actor(warp, path->frame, path->block->last, path->mask, verb);
}

static bool reaches(struct worker *worker, const struct basic_block *from,
		    const struct basic_block *to)
{
	uint64_t key = map_key_pair(from->index, to->index),
		 known = map_get(&worker->reachable, key);
	if (!known) {
		known = 1 + program_reaches(worker->launch->program, from, to);
		err_free(map_put(&worker->reachable, key, known));
	}
	return known - 1;
}

/*
 * A thread may return early, and is then not waited for. It is a fault if it went round the place
 * where others wait, and carried on with the code after it.
 */
static void judge_exits(struct warp *waiter, const struct path *path, const struct warp *warp,
			uint32_t exited, enum fault_kind kind)
{
	const struct basic_block *place = path->block;
	for (const struct frame *frame = path->frame; frame->parent; frame = frame->parent)
		place = frame->call;
	LANES_OF(lane, exited) {
		const struct basic_block *work = warp->last_work[lane];
		if (!work || !reaches(waiter->worker, place, work) ||
		    reaches(waiter->worker, work, place))
			continue;
		struct fault fault = { .kind = kind,
				       .actor = actor_at(waiter, path, "waits"),
				       .other = warp_actor(warp, NULL,
							   work->last - (work->op_count > 1),
							   1u << lane, "goes on"),
				       .threads = __builtin_popcount(exited) };
		snprintf(fault.detail, sizeof(fault.detail), "%s go round it and carry on",
			 kind == FAULT_WARP_MASK ? "lanes that its mask names"
						 : "some threads of the block");
		warp_report(waiter, &fault);
		return;
	}
}

static void judge_masks(struct warp *warp, const struct path *path, const uint32_t *members,
			uint32_t named)
{
	ROW_ALIGNED int32_t unnamed[LANES];
	EACH_LANE(i)
		unnamed[i] = -(int32_t) !(members[i] & lane_bits[i]);
	uint32_t strangers = row_signs(unnamed) & path->mask;
	if (strangers) {
		struct fault fault = { .kind = FAULT_WARP_MASK,
				       .actor = warp_actor(warp, path->frame, path->block->last,
							   strangers, "takes part"),
				       .threads = __builtin_popcount(strangers) };
		snprintf(fault.detail, sizeof(fault.detail), "lane %u is not in its mask 0x%08x",
			 first_lane(strangers), members[first_lane(strangers)]);
		warp_report(warp, &fault);
	}
	if (named & ~warp->alive)
		judge_exits(warp, path, warp, named & ~warp->alive, FAULT_WARP_MASK);
}

static uint32_t lanes_with(const uint32_t *row, uint32_t value)
{
	ROW_ALIGNED int32_t same[LANES];
	EACH_LANE(i)
		same[i] = -(int32_t)(row[i] == value);
	return row_signs(same);
}

static void tell_meeting(struct warp *warp, uint32_t lanes, const uint32_t *members)
{
	while (lanes && warp->observer->lanes_meet) {
		uint32_t mask = members[first_lane(lanes)],
			 group = lanes_with(members, mask) & lanes;
		warp->observer->lanes_meet(warp, group & mask);
		lanes &= ~group;
	}
}

bool sync_exchange(struct warp *warp, const struct path *path)
{
	const struct op *op = path->block->last;
	const uint32_t *sources[EXCHANGE_SOURCES];
	for (size_t i = 0; i < EXCHANGE_SOURCES; i++)
		sources[i] = op_row(path->frame->registers, op->at[i]);
	if (path->mask != warp->alive || warp->observer) {
		uint32_t named = 0;
		if (warp->undefined.count)
			undefined_arrive(warp, path);
		for (unsigned i = 0; i < LANES; i++)
			named |= sources[0][i] & lane_select(path->mask, i);
		if (named & warp->alive & ~path->mask)
			return false;
		if (is_strict(warp)) {
			judge_masks(warp, path, sources[0], named);
			undefined_exchange(warp, op, path->mask, sources);
		}
		if (warp->observer)
			tell_meeting(warp, path->mask, sources[0]);
	}
	exchange_run(warp, op->variant, path->mask, sources);
	return true;
}

static void exchange_staged(struct warp *warp, const struct op *op, uint32_t lanes)
{
	const uint32_t *sources[] = { warp->staged[0], warp->staged[1], warp->staged[2],
				      warp->staged[3] };
	exchange_run(warp, op->variant, lanes, sources);
	if (is_strict(warp))
		undefined_exchange(warp, op, lanes, sources);
	if (warp->observer)
		tell_meeting(warp, lanes, sources[0]);
	for (uint32_t i = warp->path_count; i--;) {
		struct path path = warp->paths[i];
		if (!(path.mask & lanes))
			continue;
		if (!(warp->paths[i].mask &= ~lanes))
			warp->paths[i] = warp->paths[--warp->path_count];
		path.mask &= lanes;
		if (is_strict(warp))
			judge_masks(warp, &path, sources[0], sources[0][first_lane(path.mask)]);
		warp_put(warp, path_along(path, &path.block->next, path.mask));
		i = warp->path_count;
		lanes &= ~path.mask;
	}
}

/* Lanes meet if they use the same kind of exchange and the same mask, wherever they are. */
static bool exchange_some(struct warp *warp)
{
	const struct path *end = warp->paths + warp->path_count;
	for (const struct path *path = warp->paths; path < end; path++) {
		if (path->state != PATH_AT_EXCHANGE)
			continue;
		uint32_t waiting = 0, exchange = path->block->last->variant;
		for (const struct path *other = warp->paths; other < end; other++)
			if (other->state == PATH_AT_EXCHANGE &&
			    other->block->last->variant == exchange)
				waiting |= other->mask;
		for (uint32_t left = path->mask; left;) {
			uint32_t mask = warp->staged[0][first_lane(left)];
			uint32_t group = lanes_with(warp->staged[0], mask) & waiting;
			if (!(mask & warp->alive & ~group)) {
				exchange_staged(warp, path->block->last, group);
				return true;
			}
			left &= ~group;
		}
	}
	return false;
}

void sync_wait_to_exchange(struct warp *warp, struct path path)
{
	for (size_t i = 0; i < EXCHANGE_SOURCES; i++)
		row_merge(warp->staged[i], op_row(path.frame->registers, path.block->last->at[i]),
			  path.mask, ROW_NARROW);
	path.state = PATH_AT_EXCHANGE;
	warp_put(warp, path);
	while (exchange_some(warp))
		continue;
}

static void release(struct warp *warp)
{
	uint32_t count = warp->path_count;
	warp->path_count = 0;
	warp->has_arrived = false;
	for (uint32_t i = 0; i < count; i++) {
		struct path path = warp->paths[i];
		warp_put(warp, path_along(path, &path.block->next, path.mask));
	}
}

static void judge_barrier(struct block *block, const struct barrier *barrier)
{
	struct warp *waiter = &block->warps[first_lane(barrier->waiting)];
	struct path path = waiter->paths[0];
	path.block = sync_place(waiter, &path);
	for (struct warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
		if (warp->newly_exited)
			judge_exits(waiter, &path, warp, warp->newly_exited,
				    FAULT_DIVERGENT_BARRIER);
		warp->newly_exited = 0;
	}
}

void sync_open_if_full(struct block *block, struct barrier *barrier)
{
	uint32_t alive = __builtin_popcount(block->alive);
	if (barrier->expected_warps
		    ? (uint32_t)__builtin_popcount(barrier->arrived) < barrier->expected_warps &&
			      (block->alive & ~barrier->arrived || alive == block->warp_count)
		    : block->alive & ~barrier->arrived)
		return;
	const struct observer *observer = block->warps->observer;
	if (is_strict(block->warps) && barrier->waiting && !barrier->expected_warps)
		judge_barrier(block, barrier);
	if (observer && observer->barrier_opens)
		observer->barrier_opens(block, barrier);
	LANES_OF(index, barrier->waiting & ~barrier->parked) {
		struct warp *warp = &block->warps[index];
		uint32_t variant = warp->paths->block->last->variant;
		if (variant & BARRIER_REDUCES) {
			row_fill(warp->result, barrier->votes, ROW_NARROW);
			warp->result_predicate = -(
				uint32_t)(variant & BARRIER_ALL ? barrier->votes == barrier->threads
								: barrier->votes > 0);
		}
		release(warp);
	}
	block->runnable |= barrier->waiting;
	*barrier = (struct barrier){ 0 };
}

static void arrive_if_whole(struct warp *warp)
{
	for (uint32_t i = 0; i < warp->path_count; i++)
		if (warp->paths[i].state != PATH_AT_BARRIER ||
		    warp->paths[i].barrier != warp->paths->barrier)
			return;
	struct barrier *barrier = &warp->block->barriers[warp->paths->barrier];
	barrier->arrived |= 1u << warp->index;
	if (warp->observer && warp->observer->warp_arrives)
		warp->observer->warp_arrives(warp, barrier);
	if (warp->paths->block->last->variant & BARRIER_ONLY_ARRIVES) {
		release(warp);
	} else {
		barrier->waiting |= 1u << warp->index;
		warp->block->runnable &= ~(1u << warp->index);
		warp->has_arrived = true;
	}
	if (barrier->expected_warps || !(warp->block->alive & ~barrier->arrived))
		sync_open_if_full(warp->block, barrier);
}

static void judge_place(struct warp *warp, const struct path *path, struct barrier *barrier)
{
	if (!barrier->place) {
		barrier->place = path->block;
		barrier->first_thread = warp_thread(warp, first_lane(path->mask));
	}
	if (barrier->place == path->block ||
	    !(barrier->place->last->variant & path->block->last->variant & BARRIER_IS_ALIGNED))
		return;
	struct fault fault = { .kind = FAULT_DIVERGENT_BARRIER,
			       .actor = actor_at(warp, path, "waits"),
			       .other = warp_actor(warp, NULL, barrier->place->last, 1, "waits"),
			       .threads = __builtin_popcount(path->mask),
			       .detail = "threads of one block wait at different barriers" };
	fault.other.thread = barrier->first_thread;
	warp_report(warp, &fault);
}

void sync_barrier(struct warp *warp, struct path path)
{
	const struct op *op = path.block->last;
	uintptr_t registers = path.frame->registers;
	unsigned lane = first_lane(path.mask);
	uint32_t threads = row_get(op_row(registers, op->at[1]), lane, false);
	path.barrier = row_get(op_row(registers, op->at[0]), lane, false) % BARRIERS;
	path.state = PATH_AT_BARRIER;
	struct barrier *barrier = &warp->block->barriers[path.barrier];
	barrier->expected_warps = (threads + LANES - 1) / LANES;
	if (op->variant & BARRIER_REDUCES) {
		const uint32_t *votes = op_row(registers, op->at[2]);
		barrier->votes += __builtin_popcount(*votes & path.mask);
		barrier->threads += __builtin_popcount(path.mask);
	}
	if (!threads && is_strict(warp))
		judge_place(warp, &path, barrier);
	warp_put(warp, path);
	arrive_if_whole(warp);
}

void sync_after_exit(struct warp *warp)
{
	if (!warp->alive) {
		sync_after_warps(warp->block, 1u << warp->index);
		return;
	}
	while (exchange_some(warp))
		continue;
	arrive_if_whole(warp);
}

void sync_after_warps(struct block *block, uint32_t warps)
{
	block->alive &= ~warps;
	block->runnable &= block->alive;
	if (block->alive != block->runnable)
		for (struct barrier *at = block->barriers; at < block->barriers + BARRIERS; at++)
			if (at->waiting)
				sync_open_if_full(block, at);
}

bool sync_force(struct warp *warp)
{
	const struct path *waiter = NULL, *end = warp->paths + warp->path_count;
	for (const struct path *path = warp->paths; path < end; path++)
		if (path->state == PATH_AT_EXCHANGE)
			waiter = path;
	if (!waiter) {
		warp->block->runnable &= ~(1u << warp->index);
		return false;
	}
	uint32_t mask = warp->staged[0][first_lane(waiter->mask)];
	struct fault fault = { .kind = FAULT_WARP_MASK,
			       .actor = actor_at(warp, waiter, "waits"),
			       .threads = __builtin_popcount(waiter->mask) };
	for (const struct path *path = warp->paths; path < end; path++)
		if (path != waiter && path->mask & mask)
			fault.other = warp_actor(warp, path->frame, path->block->last,
						 path->mask & mask, "waits");
	snprintf(fault.detail, sizeof(fault.detail),
		 "its mask 0x%08x names lanes that wait elsewhere, or with another mask", mask);
	warp_report(warp, &fault);
	exchange_staged(warp, waiter->block->last, waiter->mask);
	warp->undefined.count = 0; /* it has been reported */
	return true;
}
