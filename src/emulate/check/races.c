/* Compares each access with the last ones to the same bytes. */
#include <stdio.h>

#include "emulate/check/order.h"
#include "emulate/exec/ops/ops.h"

/* One warp's access, while it is being checked. */
struct probe {
	struct warp *warp;
	const struct op *op;
	const struct piece *piece;
	const struct checker *checker;
	uint64_t own;			 /* as lane 0 would make it */
	uint64_t who, block_mask;	 /* the bits that name a thread, and a block */
	uint64_t block_start, past_span; /* of the block's accesses before its last barrier */
	uint64_t known; /* the last block and time that a search found to be past */
	uint64_t rival; /* the first that it races with */
	uint32_t racers, unset;
};

static ALWAYS_INLINE bool is_old(const struct probe *probe, uint64_t other)
{
	return !other | (other - probe->block_start < probe->past_span);
}

static ALWAYS_INLINE bool is_plainly_past(const struct probe *probe, uint64_t own, uint64_t other)
{
	return is_old(probe, other) | !((own ^ other) & probe->who);
}

static uint32_t thread_of(uint64_t access)
{
	return (access & PACKED_THREAD_MASK) >> PACKED_THREAD_SHIFT;
}

static const struct site *site_of(struct packing packing, const struct program *program,
				  uint64_t access)
{
	uint64_t below_time = access & ((UINT64_C(1) << packing.time_shift) - 1);
	return program->sites.items[below_time >> PACKED_SITE_SHIFT];
}

struct actor packed_actor(struct packing packing, const struct program *program, uint64_t access)
{
	const struct site *site = site_of(packing, program, access);
	return (struct actor){ &program->instructions.items[site->instruction],
			       (access >> packing.block_shift) - 1, thread_of(access),
			       access_verb(site->kind) };
}

static void stored_bytes(const struct probe *probe, unsigned lane, char *bytes)
{
	const struct site *site = probe->op->site;
	for (unsigned i = 0; i < site->bytes / site->element_bytes; i++) {
		uint64_t value = row_get(op_row(probe->piece->registers, probe->op->at[1 + i]),
					 lane, site->element_bytes == 8);
		memcpy(bytes + i * site->element_bytes, &value, site->element_bytes);
	}
}

/* Threads that all store the same value get the same result in any order. */
static bool stores_the_same(const struct probe *probe, unsigned lane, uint64_t other)
{
	const struct site *site = probe->op->site;
	if (site->kind != ACCESS_STORE || probe->op->run != ops_storer(site) ||
	    site_of(probe->checker->packing, probe->warp->launch->program, other)->kind !=
		    ACCESS_STORE)
		return false;
	const struct pattern *pattern = probe->piece->pattern;
	char own[32], others[32];
	unsigned other_lane = thread_of(other) % LANES;
	stored_bytes(probe, lane, own);
	if (other - (other_lane << PACKED_THREAD_SHIFT) == probe->own &&
	    pattern->mask >> other_lane & 1 && pattern->deltas[other_lane] == pattern->deltas[lane])
		stored_bytes(probe, other_lane, others);
	else
		memcpy(others, probe->piece->host + pattern->deltas[lane], site->bytes);
	return memcmp(own, others, site->bytes) == 0;
}

static __attribute__((noinline)) void examine(struct probe *probe, uint64_t own, uint64_t other)
{
	const struct checker *checker = probe->checker;
	unsigned lane = thread_of(own) % LANES;
	uint64_t moment = other >> checker->packing.time_shift;
	/* An atomic that released comes after its own fence, but is over once it has been seen. */
	bool is_flag = other & PACKED_IS_STRONG && other & PACKED_WRITES;
	if (moment == probe->known || probe->racers >> lane & 1)
		return;
	unsigned level = order_knows(
		probe->warp, lane, (other >> checker->packing.block_shift) - 1, thread_of(other),
		(other & ~probe->block_mask) >> checker->packing.time_shift, is_flag);
	probe->known = level == 3 && !is_flag ? moment : probe->known;
	if (level || (other & PACKED_WRITES && stores_the_same(probe, lane, other)))
		return;
	probe->rival = probe->racers ? probe->rival : other;
	probe->racers |= 1u << lane;
}

static ALWAYS_INLINE void compare(struct probe *probe, uint64_t own, uint64_t other)
{
	uint64_t both = own & other;
	bool are_atomic = both & PACKED_IS_DEVICE_WIDE ||
			  (both & PACKED_IS_STRONG && !((own ^ other) & probe->block_mask));
	if (__builtin_expect((own | other) & PACKED_WRITES && !is_plainly_past(probe, own, other) &&
				     !are_atomic,
			     false))
		examine(probe, own, other);
}

/* Of the uses that may yet race, the newest is kept, and the one that is farthest from it. */
static ALWAYS_INLINE void visit(struct probe *probe, struct cells *cells, unsigned index,
				uint64_t own, bool is_plain_write)
{
	uint64_t *write = &cells->items[index],
		 *uses[] = { write + cells->count, write + 2 * cells->count };
	uint64_t newest = *uses[0], farthest = *uses[1];
	if (__builtin_expect(!is_plainly_past(probe, own, *write), false))
		compare(probe, own, *write);
	if ((own | newest | farthest) & PACKED_WRITES) {
		compare(probe, own, newest);
		compare(probe, own, farthest);
	}
	if (is_plain_write) {
		*write = own;
		*uses[0] = *uses[1] = 0;
		return;
	}
	/* Whoever writes next is in another block than one of these, and workers keep the line. */
	if (farthest && (newest ^ farthest) & probe->block_mask &&
	    !probe->checker->has_strong_sites)
		return;
	uint64_t far = is_old(probe, farthest) ? 0 : (farthest ^ own) & probe->who;
	if (!is_old(probe, newest) && ((newest ^ own) & probe->who) >= far)
		*uses[1] = newest;
	*uses[0] = own;
}

typedef uint64_t four __attribute__((vector_size(32), aligned(8)));

#define ARE_OLD(others)                                                                            \
	((four)((others) == 0) | (four)((others)-probe->block_start < probe->past_span))
#define ARE_PAST(others) (ARE_OLD(others) | (four)((((others) ^ own) & probe->who) == 0))
#define ANY(tests) ((tests)[0] | (tests)[1] | (tests)[2] | (tests)[3])

/* As visit(), for four lanes that plainly use neighbouring words; false if one needs a look. */
static ALWAYS_INLINE bool visit_four(const struct probe *probe, struct cells *cells, unsigned index,
				     unsigned lane, bool is_plain_write)
{
	four own = probe->own + ((lane + (four){ 0, 1, 2, 3 }) << PACKED_THREAD_SHIFT);
	four *write = (four *)&cells->items[index],
	     *newest = (four *)&cells->items[cells->count + index],
	     *farthest = (four *)&cells->items[2 * cells->count + index];
	four doubts =
		~ARE_PAST(*write) | (is_plain_write ? ~(ARE_PAST(*newest) & ARE_PAST(*farthest))
						    : (*newest | *farthest) & PACKED_WRITES);
	if ((is_plain_write || cells->has_writes) && ANY(doubts))
		return false;
	if (is_plain_write) {
		*write = own;
		*newest = *farthest = (four){ 0 };
		return true;
	}
	four open =
		(four)(*farthest == 0) | (four)(((*newest ^ *farthest) & probe->block_mask) == 0);
	if (!probe->checker->has_strong_sites && !ANY(open))
		return true;
	four far = ~ARE_OLD(*farthest) & (*farthest ^ own) & probe->who;
	four moves = ~ARE_OLD(*newest) & (four)(((*newest ^ own) & probe->who) >= far);
	*farthest ^= (*farthest ^ *newest) & moves;
	*newest = own;
	return true;
}

/* Deals with the runs of eight lanes that are plainly in order, and returns the other lanes. */
static ALWAYS_INLINE uint32_t visit_runs(const struct probe *probe, struct shadow *shadow,
					 uint64_t start, uint64_t era, bool is_plain_write)
{
	enum { RUN_BYTES = 32 };
	static const uint8_t all_set[RUN_BYTES] = { [0 ... RUN_BYTES - 1] = true };
	const struct pattern *pattern = probe->piece->pattern;
	uint32_t lanes = pattern->mask;
	LANES_OF(group, probe->own & PACKED_IS_STRONG ? 0 : pattern->runs) {
		uint64_t offset = start + pattern->deltas[8 * group],
			 within = offset % SHADOW_PAGE_BYTES;
		bool is_page_set = shadow->is_page_set[offset / SHADOW_PAGE_BYTES];
		struct cells *cells = shadow_cells(shadow, offset, era, false);
		if ((lanes >> 8 * group & 0xff) != 0xff || within > SHADOW_PAGE_BYTES - RUN_BYTES ||
		    !cells || !cells->shift ||
		    (!is_plain_write && !is_page_set &&
		     memcmp(shadow->is_set + offset, all_set, RUN_BYTES) != 0))
			continue;
		if (is_plain_write && !cells->has_writes)
			cells->has_writes = true;
		if (is_plain_write && !is_page_set)
			memset(shadow->is_set + offset, true, RUN_BYTES);
		for (unsigned i = 0; i < 8; i += 4)
			if (visit_four(probe, cells, within / 4 + i, 8 * group + i, is_plain_write))
				lanes &= ~(0xfu << (8 * group + i));
	}
	return lanes;
}

/* Kernels copy structs with their padding, so some set bytes are enough unless the host cut them.
 */
static ALWAYS_INLINE bool is_unset(const uint8_t *is_set, unsigned bytes)
{
	unsigned any = 0, all = SHADOW_SET;
	for (unsigned i = 0; i < bytes; i++) {
		any |= is_set[i];
		all &= is_set[i];
	}
	return !any || (!all && any & SHADOW_ENDS_COPY);
}

static ALWAYS_INLINE void visit_lanes(struct probe *probe, struct shadow *shadow, uint64_t start,
				      uint64_t era, unsigned bytes, bool is_plain_write)
{
	const struct pattern *pattern = probe->piece->pattern;
	const struct op *op = probe->op;
	bool sets = probe->own & PACKED_WRITES;
	bool needs = op->site->kind == ACCESS_LOAD ||
		     (op->site->kind == ACCESS_ATOMIC && (op->variant & 0xff) != ATOMIC_EXCHANGE);
	struct cells *cells = NULL;
	uint64_t page = UINT64_MAX;
	bool is_page_set = false;
	uint32_t lanes =
		bytes == 4 ? visit_runs(probe, shadow, start, era, is_plain_write) : pattern->mask;
	/* Where neighbouring lanes read one word, the first and the last stand for all. */
	LANES_OF(group, sets ? 0 : pattern->repeats) {
		unsigned first = 8 * group;
		if ((pattern->mask >> first & 0xff) != 0xff)
			continue;
		lanes &= ~(0x7eu << first);
		if (group && pattern->repeats >> (group - 1) & 1 &&
		    (pattern->mask >> (first - 8) & 0xff) == 0xff &&
		    pattern->deltas[first - 1] == pattern->deltas[first])
			lanes &= ~(3u << (first - 1));
	}
	LANES_OF(lane, lanes) {
		uint64_t offset = start + pattern->deltas[lane],
			 own = probe->own + (lane << PACKED_THREAD_SHIFT);
		if (!cells || offset / SHADOW_PAGE_BYTES != page) {
			page = offset / SHADOW_PAGE_BYTES;
			is_page_set = shadow->is_page_set[page];
			if (!(cells = shadow_cells(shadow, offset, era, bytes % 4)))
				checker_out_of_memory(probe->warp->worker);
			if (sets && !cells->has_writes)
				cells->has_writes = true;
		}
		if (!is_page_set && needs && is_unset(shadow->is_set + offset, bytes))
			probe->unset |= 1u << lane;
		if (!is_page_set && sets)
			memset(shadow->is_set + offset, true, bytes);
		/* Registered memory may start anywhere, so its accesses can straddle pages. */
		unsigned first = offset % SHADOW_PAGE_BYTES,
			 last = MIN(first + bytes, SHADOW_PAGE_BYTES) - 1;
		if (bytes == 4 && cells->shift)
			visit(probe, cells, first / 4, own, is_plain_write);
		else
			for (unsigned i = first >> cells->shift; i <= last >> cells->shift; i++)
				visit(probe, cells, i, own, is_plain_write);
	}
}

static struct fault fault_of(const struct probe *probe, enum fault_kind kind, uint32_t lanes)
{
	const struct piece *piece = probe->piece;
	return (struct fault){ .kind = kind,
			       .actor = warp_actor(probe->warp, probe->warp->frame, probe->op,
						   lanes, access_verb(probe->op->site->kind)),
			       .threads = __builtin_popcount(lanes),
			       .address =
				       piece->address + piece->pattern->deltas[first_lane(lanes)],
			       .access_bytes = piece->bytes,
			       .region = *piece->region };
}

static void report_race(const struct probe *probe)
{
	struct warp *warp = probe->warp;
	struct fault fault = fault_of(probe, FAULT_RACE, probe->racers);
	fault.other = packed_actor(probe->checker->packing, warp->launch->program, probe->rival);
	snprintf(fault.detail, sizeof(fault.detail), "%s",
		 probe->own & probe->rival & PACKED_IS_STRONG
			 ? "an atomic's scope is only its own block"
		 : fault.other.block != fault.actor.block
			 ? "no __threadfence() and atomic order the two blocks"
		 : fault.other.thread / LANES != warp->index
			 ? "no __syncthreads() lies between them"
			 : "no __syncwarp() lies between them");
	warp_report(warp, &fault);
}

/* CUB moves whole tiles through shared memory, and drops the items past the end afterwards. */
static bool is_in_cub(const struct instruction *instruction)
{
	const struct ptx_function *function = instruction->routine->function;
	const struct ptx_location *location =
		ptx_location(function->module, instruction->source->location);
	return strstr(location && location->function ? location->function : function->name,
		      "N3cub");
}

void races_check(struct warp *warp, const struct op *op, const struct piece *piece,
		 struct shadow *shadow, uint64_t start, uint64_t era, uint64_t own)
{
	const struct launch *launch = warp->launch;
	const struct block_order *order = warp->block->shadow;
	const struct allocation *allocation = piece->region->allocation;
	struct probe probe = { warp,
			       op,
			       piece,
			       checker_of(launch),
			       .own = own,
			       .who = order->block_mask | PACKED_THREAD_MASK,
			       .block_mask = order->block_mask,
			       .block_start = order->block_start,
			       .past_span = order->past_span };
	bool is_strong = own & PACKED_IS_STRONG, is_plain_write = own & PACKED_WRITES && !is_strong;
	if (piece->bytes != 4)
		visit_lanes(&probe, shadow, start, era, piece->bytes, is_plain_write);
	else if (is_plain_write)
		visit_lanes(&probe, shadow, start, era, 4, true);
	else
		visit_lanes(&probe, shadow, start, era, 4, false);

	if (probe.racers)
		report_race(&probe);
	if (probe.unset &&
	    (allocation || !is_in_cub(&launch->program->instructions.items[op->instruction]))) {
		struct fault fault = fault_of(&probe, FAULT_UNINITIALIZED, probe.unset);
		warp_report(warp, &fault);
	}
	if (is_strong && probe.own & PACKED_WRITES)
		order_release(warp, op, piece);
}
