#include "emulate/check/order.h"

enum { OF_THREAD, OF_WARP, OF_BLOCK };

static struct block_order *order_of(const struct warp *warp)
{
	return warp->block->shadow;
}

static uint32_t set_barrier_time(const struct block *block, uint32_t time)
{
	struct block_order *order = block->shadow;
	memset(order->log, 0, offsetof(struct read_log, set_ends));
	order->past_span = (uint64_t)time << checker_of(block->launch)->packing.time_shift;
	return order->barrier_time = time;
}

/* Once the clock has run out, all of the block's accesses count as ordered. */
static uint32_t tick(const struct block *block)
{
	struct block_order *order = block->shadow;
	const struct checker *checker = checker_of(block->launch);
	if (order->time == checker->last_time)
		return set_barrier_time(block, order->time + 1);
	order->now += UINT64_C(1) << checker->packing.time_shift;
	return ++order->time;
}

static struct knowledge *lock_knowledge(const struct launch *launch)
{
	pthread_mutex_lock(&checker_of(launch)->lock);
	return &checker_of(launch)->knowledge;
}

static void unlock_knowledge(struct worker *worker)
{
	struct checker *checker = checker_of(worker->launch);
	bool has_failed = checker->knowledge.has_failed;
	pthread_mutex_unlock(&checker->lock);
	if (has_failed)
		checker_out_of_memory(worker);
}

static void fence_lanes(struct warp *warp, uint32_t lanes, enum access_scope scope)
{
	struct block_order *order = order_of(warp);
	struct warp_order *own = &order->warps[warp->index];
	uint32_t time = tick(warp->block);
	if (!own->has_fenced)
		memset(own->released, 0, sizeof(own->released));
	own->has_fenced = true;
	for (unsigned reach = 0; reach <= scope - SCOPE_BLOCK; reach++) {
		order->last_fence[reach] = own->last_fence[reach] = time;
		LANES_OF(lane, lanes) {
			own->released[reach][lane][OF_THREAD] = time;
			own->released[reach][lane][OF_WARP] = own->met_any;
			own->released[reach][lane][OF_BLOCK] = order->barrier_time;
		}
	}
}

void order_fence(struct warp *warp, enum access_scope scope)
{
	fence_lanes(warp, warp->mask, scope);
}

void order_meet(struct warp *warp, uint32_t lanes)
{
	struct warp_order *own = &order_of(warp)->warps[warp->index];
	uint32_t time = own->met_any = tick(warp->block), known[LANES] = { 0 };
	memcpy(own->fenced, own->last_fence, sizeof(own->fenced));
	if (lanes == warp->alive) {
		own->met_all = time;
		return;
	}
	if (!own->has_met_some)
		memset(own->met, 0, sizeof(own->met));
	own->has_met_some = true;
	LANES_OF(lane, lanes) {
		EACH_LANE(i)
			known[i] = MAX(known[i], own->met[lane][i]);
		known[lane] = time;
	}
	LANES_OF(lane, lanes)
		memcpy(own->met[lane], known, sizeof(known));
}

/* Shared addresses, the numbers of barriers, and releases within a block are the block's own. */
static uint64_t place_in_block(const struct block *block, uint64_t address)
{
	return hash_u64(hash_u64(block->index + 1) + address);
}

static uint64_t place_of_barrier(const struct block *block, const struct barrier *barrier)
{
	return place_in_block(block, LOCAL_WINDOW + (barrier - block->barriers));
}

void order_arrive(struct warp *warp, const struct barrier *barrier)
{
	if (!barrier->expected_warps)
		return;
	struct block *block = warp->block;
	order_meet(warp, warp->alive);
	struct knowledge *knowledge = lock_knowledge(warp->launch);
	struct knower *place = knowledge_place(knowledge, place_of_barrier(block, barrier));
	knowledge_mark(knowledge, place, party_of(block->index, warp_thread(warp, 0), OF_WARP),
		       tick(block));
	knowledge_learn(knowledge, place, order_of(warp)->warps[warp->index].knower);
	unlock_knowledge(warp->worker);
}

void order_open(struct block *block, const struct barrier *barrier)
{
	struct block_order *order = block->shadow;
	bool is_whole = !(block->alive & ~barrier->waiting);
	uint32_t learners = is_whole ? 0 : barrier->waiting;
	if (is_whole) {
		set_barrier_time(block, tick(block));
		memcpy(order->fenced, order->last_fence, sizeof(order->fenced));
		for (uint32_t i = 0; i < block->warp_count; i++)
			learners |= (uint32_t)order->warps[i].has_learned << i;
	}
	if (!learners)
		return;
	struct knowledge *knowledge = lock_knowledge(block->launch);
	LANES_OF(index, learners) {
		struct warp_order *warp = &order->warps[index];
		if (is_whole)
			knowledge_learn(knowledge, knowledge_need(knowledge, &order->knower),
					warp->knower);
		else
			knowledge_learn(
				knowledge, knowledge_need(knowledge, &warp->knower),
				knowledge_place(knowledge, place_of_barrier(block, barrier)));
		warp->has_learned = !is_whole;
	}
	unlock_knowledge(block->worker);
}

/* A fence by one thread, then a barrier, then a flag from another thread is a release too. */
static void release_lane(struct knowledge *knowledge, const struct warp *warp, unsigned lane,
			 unsigned reach, uint64_t key)
{
	const struct block_order *order = order_of(warp);
	const struct warp_order *own = &order->warps[warp->index];
	uint32_t times[] = { 0, own->fenced[reach], order->fenced[reach] };
	for (unsigned level = 0; own->has_fenced && level < COUNT_OF(times); level++)
		times[level] = MAX(times[level], own->released[reach][lane][level]);
	if (!(times[OF_THREAD] | times[OF_WARP] | times[OF_BLOCK]))
		return;
	struct knower *place = knowledge_place(knowledge, key);
	for (unsigned level = 0; level < COUNT_OF(times); level++)
		knowledge_mark(knowledge, place,
			       party_of(warp->block->index, warp_thread(warp, lane), level),
			       times[level]);
	knowledge_learn(knowledge, place, own->knower);
	knowledge_learn(knowledge, place, order->knower);
}

void order_release(struct warp *warp, const struct op *op, const struct piece *piece)
{
	const struct block_order *order = order_of(warp);
	if (op->site->order >= ORDER_RELEASE)
		fence_lanes(warp, piece->pattern->mask, op->site->scope);
	if (!order->last_fence[0])
		return;
	bool is_wide = piece->region->space == PTX_GLOBAL && op->site->scope == SCOPE_DEVICE;
	struct knowledge *knowledge = lock_knowledge(warp->launch);
	__atomic_store_n(&checker_of(warp->launch)->has_releases, true, __ATOMIC_RELAXED);
	LANES_OF(lane, piece->pattern->mask) {
		uint64_t address = piece->address + piece->pattern->deltas[lane];
		if (is_wide)
			release_lane(knowledge, warp, lane, 1, address);
		if (!is_wide || order->last_fence[0] != order->last_fence[1])
			release_lane(knowledge, warp, lane, 0,
				     place_in_block(warp->block, address));
	}
	unlock_knowledge(warp->worker);
}

/* Programs leave out the fence after the flag, as CUDA's own guide does, so none is asked for. */
void order_acquire(struct warp *warp, const struct op *op, const struct piece *piece)
{
	if (op->site->kind == ACCESS_STORE ||
	    !__atomic_load_n(&checker_of(warp->launch)->has_releases, __ATOMIC_RELAXED))
		return;
	struct warp_order *own = &order_of(warp)->warps[warp->index];
	struct knowledge *knowledge = lock_knowledge(warp->launch);
	uint64_t last = 0;
	LANES_OF(lane, piece->pattern->mask) {
		uint64_t address = piece->address + piece->pattern->deltas[lane];
		uint64_t keys[] = { address, place_in_block(warp->block, address) };
		for (size_t i = 0; address != last && i < COUNT_OF(keys); i++) {
			struct knower *place = map_get_pointer(&knowledge->places, keys[i]);
			if (place)
				knowledge_learn(knowledge, knowledge_need(knowledge, &own->knower),
						place);
			own->has_learned |= place != NULL;
		}
		last = address;
	}
	unlock_knowledge(warp->worker);
}

unsigned order_knows(const struct warp *warp, unsigned lane, uint64_t block, uint32_t thread,
		     uint32_t time, bool is_flag)
{
	const struct block_order *order = order_of(warp);
	const struct warp_order *own = &order->warps[warp->index];
	if (block == warp->block->index && thread / LANES == warp->index &&
	    (time < own->met_all || (own->has_met_some && time < own->met[lane][thread % LANES])))
		return 1;
	if (!own->knower && !order->knower)
		return 0;
	unsigned level = knowledge_search(lock_knowledge(warp->launch),
					  (struct knower *[]){ own->knower, order->knower }, block,
					  thread, is_flag ? 0 : time);
	unlock_knowledge(warp->worker);
	return level;
}
