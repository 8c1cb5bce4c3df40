#include "emulate/exec/access.h"

#include <stdio.h>

#include "emulate/exec/ops/ops.h"
#include "emulate/exec/parts.h"

/* Lanes farther apart than this are handled in pieces. */
enum { MAX_DELTA = 1 << 29, SHARED_GRAIN = 128 };

/* A region as one site sees it. */
struct view {
	struct region region;
	uint64_t start, reach_bytes;
	char *host;
	const struct allocation *part;
};

bool access_relearn(struct pattern *pattern, const void *row, bool is_wide, uint32_t mask)
{
	uint64_t first = row_get(row, first_lane(mask), is_wide), far = 0;
	if (is_wide) {
		EACH_LANE(i) {
			uint64_t delta = (((const uint64_t *)row)[i] - first) &
					 (int64_t)lane_select(mask, i);
			far |= delta + MAX_DELTA;
			pattern->deltas[i] = (int32_t)delta;
		}
	} else {
		uint32_t narrow_far = 0;
		EACH_LANE(i) {
			uint32_t delta = (((const uint32_t *)row)[i] - (uint32_t)first) &
					 lane_select(mask, i);
			narrow_far |= delta + MAX_DELTA;
			pattern->deltas[i] = (int32_t)delta;
		}
		far = narrow_far;
	}
	pattern->mask = far < 2 * MAX_DELTA ? mask : 0;
	pattern_learn(pattern);
	return pattern->mask;
}

static struct region region_of(struct allocation *allocation)
{
	return (struct region){ allocation->address, allocation->size_bytes, PTX_GLOBAL, allocation,
				NULL };
}

static struct region slot_region(const struct launch *launch, const struct slot *slot)
{
	uint64_t size_bytes = slot->size_bytes ? slot->size_bytes : launch->dynamic_shared_bytes;
	return (struct region){ slot->offset, size_bytes, PTX_SHARED, NULL, slot->variable };
}

static uint64_t distance(const struct region *region, uint64_t address)
{
	uint64_t end = region->start + region->size_bytes;
	return address < region->start ? region->start - address
	       : address < end	       ? 0
				       : address - end + 1;
}

/* The variable that the address lies in or nearest to, unless the code shows which is meant. */
static struct region shared_variable(const struct launch *launch, const struct origin *origin,
				     uint64_t address)
{
	const struct slots *slots = &launch->program->shared;
	const struct slot *meant = origin->is_unknown ? NULL : slots_find(slots, origin->variable);
	if (meant)
		return slot_region(launch, meant);
	if (address < RESERVED_SHARED_BYTES && launch->program->uses_reserved_shared)
		return (struct region){ 0, RESERVED_SHARED_BYTES, PTX_SHARED, NULL, NULL };
	struct region nearest = { .space = PTX_SHARED };
	VEC_FOR(slot, slots) {
		struct region region = slot_region(launch, slot);
		if (!nearest.variable || distance(&region, address) < distance(&nearest, address))
			nearest = region;
	}
	return nearest;
}

static struct view view_shared(const struct launch *launch, const struct origin *origin,
			       uint64_t address)
{
	if (launch->program->options.is_strict) {
		struct region region = shared_variable(launch, origin, address);
		return (struct view){ region, region.start, region.size_bytes, NULL, NULL };
	}
	uint64_t start = launch->program->uses_reserved_shared ? 0 : RESERVED_SHARED_BYTES;
	return (struct view){ { start, launch->shared_bytes - start, PTX_SHARED, NULL, NULL },
			      start,
			      align_up(launch->shared_bytes, SHARED_GRAIN) - start,
			      NULL,
			      NULL };
}

/* The word of the kernel's parameters that the lowest of these bits stands for. */
static uint64_t parameter_at(const struct launch *launch, uint64_t bits)
{
	return ((const uint64_t *)launch->machine->parameters->host)[__builtin_ctzll(bits)];
}

/* The allocation that the address was computed from, if `found` cannot be that one. */
static struct allocation *meant_instead(const struct launch *launch, const struct origin *origin,
					const struct allocation *found)
{
	if (origin->is_unknown)
		return NULL;
	struct memory *memory = &launch->machine->memory;
	struct allocation *meant = NULL;
	if (origin->variable && origin->variable->address)
		meant = memory_find(memory, origin->variable->address);
	for (uint64_t left = origin->parameters; left && (!meant || meant != found);
	     left &= left - 1) {
		uint64_t pointer = parameter_at(launch, left);
		struct allocation *at = memory_before(memory, pointer);
		if (at && pointer - at->address <= at->size_bytes && (!meant || at == found))
			meant = at;
	}
	return meant == found ? NULL : meant;
}

bool access_may_reach(const struct launch *launch, const struct site *site,
		      const struct allocation *allocation)
{
	return site->space <= PTX_CONST && !meant_instead(launch, &site->origin, allocation);
}

static bool is_inside_of(const struct allocation *allocation, uint64_t address)
{
	return address - allocation->address < allocation->size_bytes;
}

/* For an address in a live allocation that has parts or permissions. */
static struct view view_annotated(struct allocation *whole, const struct site *site,
				  uint64_t address)
{
	uint64_t start, end;
	const struct allocation *part = parts_find(whole, address, &start, &end);
	bool is_open =
		!((part ? part : whole)->denied >> site->kind & 1) &&
		(!part || (!part->is_pool && !part->is_freed && is_inside_of(part, address)));
	return (struct view){ { start, end - start, PTX_GLOBAL, whole, NULL },
			      start,
			      is_open ? end - start : 0,
			      allocation_at(whole, start),
			      part };
}

static struct view view_global(const struct launch *launch, const struct site *site,
			       uint64_t address)
{
	struct memory *memory = &launch->machine->memory;
	struct allocation *allocation = memory_before(memory, address);
	bool is_exact =
		memory->is_strict || (allocation && allocation->kind == ALLOCATION_REGISTERED);
	uint64_t reach_bytes =
		allocation ? align_up(allocation->size_bytes, is_exact ? 1 : MEMORY_GRAIN) : 0;
	if (!allocation || address - allocation->address >= reach_bytes) {
		allocation = memory_nearest(memory, address);
		reach_bytes = 0;
	}
	struct allocation *meant =
		memory->is_strict ? meant_instead(launch, &site->origin, allocation) : NULL;
	if (meant)
		return (struct view){ .region = region_of(meant) };
	if (!allocation)
		return (struct view){ .region.space = PTX_GLOBAL };
	if (allocation->is_freed || (allocation->is_dormant && memory->is_strict) ||
	    (allocation->kind == ALLOCATION_CONSTANT && site->kind != ACCESS_LOAD))
		reach_bytes = 0;
	if (reach_bytes && (allocation->parts.count || allocation->denied))
		return view_annotated(allocation, site, address);
	return (struct view){ region_of(allocation), allocation->address, reach_bytes,
			      allocation->host, NULL };
}

static struct view view_local(const struct warp *warp, const struct origin *origin)
{
	const struct frame *frame = warp->frame;
	const struct slot *slot =
		origin->is_unknown || !origin->variable
			? NULL
			: slots_find(&frame->routine->variables, origin->variable);
	struct region region = { 0, frame->local_end, PTX_LOCAL, NULL, NULL };
	if (slot)
		region = (struct region){ frame->local_start + slot->offset, slot->size_bytes,
					  PTX_LOCAL, NULL, NULL };
	return (struct view){ region, region.start, region.size_bytes, warp->local, NULL };
}

static struct view view_of(const struct warp *warp, const struct site *site, uint64_t address)
{
	enum ptx_space space = site->space;
	uint64_t window = 0;
	/* An address a little below a window is an access that went out of it. */
	if (space == PTX_GENERIC && address - SHARED_WINDOW + WINDOW_BYTES < 2 * WINDOW_BYTES) {
		space = PTX_SHARED;
		window = SHARED_WINDOW;
	} else if (space == PTX_GENERIC &&
		   address - LOCAL_WINDOW + WINDOW_BYTES < 2 * WINDOW_BYTES) {
		space = PTX_LOCAL;
		window = LOCAL_WINDOW;
	}
	struct view view = space == PTX_SHARED
				   ? view_shared(warp->launch, &site->origin, address - window)
			   : space == PTX_LOCAL ? view_local(warp, &site->origin)
						: view_global(warp->launch, site, address);
	view.start = view.region.start + window;
	return view;
}

static void report(struct warp *warp, const struct op *op, const struct view *view,
		   uint64_t address, uint32_t lanes, unsigned bytes, bool is_inside)
{
	struct fault fault = {
		.kind = is_inside ? FAULT_MISALIGNED : FAULT_OUT_OF_BOUNDS,
		.actor = warp_actor(warp, warp->frame, op, lanes, access_verb(op->site->kind)),
		.threads = __builtin_popcount(lanes),
		.address = address - (view->start - view->region.start),
		.access_bytes = bytes,
		.region = view->region,
		.part = view->part,
	};
	if (fault.region.space == PTX_SHARED) {
		fault.address = (int32_t)fault.address;
		fault.region = shared_variable(warp->launch, &op->site->origin, fault.address);
	}
	const struct allocation *allocation = view->part ? view->part : view->region.allocation;
	bool is_within =
		view->part ? is_inside_of(allocation, address) : !distance(&view->region, address);
	if (is_within && address & ((bytes & -bytes) - 1))
		fault.kind = FAULT_MISALIGNED;
	if (allocation && is_within && (allocation->is_freed || allocation->is_dormant))
		fault.kind = FAULT_USE_AFTER_FREE;
	else if (allocation && is_within && allocation->denied >> op->site->kind & 1)
		fault.kind = FAULT_FORBIDDEN;
	else if (view->part && (!is_within || allocation->is_pool))
		snprintf(fault.detail, sizeof(fault.detail),
			 "it lands in a part of the pool that is not handed out");
	else if (allocation && is_within && !view->reach_bytes)
		snprintf(fault.detail, sizeof(fault.detail),
			 "kernels may only read constant memory");
	else if (!is_inside && !is_within && view->region.space == PTX_GLOBAL &&
		 memory_find(&warp->launch->machine->memory, address))
		snprintf(fault.detail, sizeof(fault.detail), "it lands in another allocation");
	warp_report(warp, &fault);
}

static void move_local(struct warp *warp, const struct op *op, const struct view *view,
		       const uint64_t *addresses, struct piece piece, access_mover *move,
		       void *context)
{
	struct memo *memo = &warp->memos[op->site->index];
	struct pattern *pattern = &memo->pattern;
	uint32_t mask = pattern->mask, stack_bytes = warp->launch->stack_bytes;
	unsigned first = first_lane(mask);
	if (pattern->high != pattern->low) {
		memo->transactions[2] += pattern_local_sectors(addresses, mask, piece.bytes);
	} else {
		unsigned quarters = !!(mask & 0xff) + !!(mask & 0xff00) + !!(mask & 0xff0000) +
				    (mask > 0xffffff);
		memo->transactions[2] += quarters * ((piece.bytes + 3) / 4);
	}
	EACH_LANE(i)
		pattern->deltas[i] += (int32_t)((i - first) * stack_bytes) & lane_select(mask, i);
	pattern->runs = pattern->repeats = pattern->is_row = 0;
	pattern->high = INT32_MAX;
	piece.host = view->host + (size_t)first * stack_bytes + piece.address;
	move(warp, op, &piece, context);
}

static void move_piece(struct warp *warp, const struct op *op, const struct view *view,
		       const uint64_t *addresses, uint32_t lanes, unsigned bytes,
		       access_mover *move, void *context)
{
	struct memo *memo = &warp->memos[op->site->index];
	const struct allocation *allocation = view->region.allocation;
	access_relearn(&memo->pattern, addresses, true, lanes);
	uint64_t address = addresses[first_lane(lanes)], offset = address - view->start;
	memo->region = view->region;
	memo->start = view->start;
	memo->host = view->host;
	/* What a kernel allocates, a kernel may free at any time. */
	bool lasts = view->region.space == PTX_SHARED ||
		     (allocation && allocation->kind != ALLOCATION_HEAP);
	memo->reach_bytes = lasts ? view->reach_bytes : 0;
	struct piece piece = { .address = view->region.start + offset,
			       .pattern = &memo->pattern,
			       .region = &memo->region,
			       .bytes = bytes,
			       .registers = warp->frame->registers };
	if (view->region.space == PTX_LOCAL) {
		move_local(warp, op, view, addresses, piece, move, context);
		return;
	}
	if (allocation && op->site->order && allocation_is_on_host(allocation))
		__atomic_store_n(&warp->launch->polls_host, true, __ATOMIC_RELAXED);
	piece.host = allocation ? view->host + offset : warp->shared + piece.address;
	access_count(memo, op->site, &memo->pattern, address, bytes);
	const struct observer *observer = warp->observer;
	if (observer && observer->accesses)
		observer->accesses(warp, op, &piece);
	move(warp, op, &piece, context);
	if (observer && op->site->order && observer->has_accessed)
		observer->has_accessed(warp, op, &piece);
}

uint32_t access_lanes(struct warp *warp, const struct op *op, const uint64_t *addresses,
		      uint32_t mask, unsigned bytes, access_mover *move, void *context)
{
	uint32_t moved = 0;
	uint64_t alignment = bytes & -bytes;
	while (mask) {
		uint64_t first = addresses[first_lane(mask)];
		struct view view = view_of(warp, op->site, first);
		uint64_t starts = view.reach_bytes >= bytes ? view.reach_bytes - bytes + 1 : 0;
		ROW_ALIGNED int32_t near[LANES], inside[LANES], aligned[LANES];
		EACH_LANE(i) {
			near[i] = -(addresses[i] - first + MAX_DELTA < 2 * MAX_DELTA);
			inside[i] = -(addresses[i] - view.start < starts);
			aligned[i] = -!(addresses[i] & (alignment - 1));
		}
		uint32_t own = mask & -mask, within = row_signs(inside) & row_signs(near) & mask;
		uint32_t good = within & row_signs(aligned);
		if (own & good) {
			move_piece(warp, op, &view, addresses, good, bytes, move, context);
			moved |= good;
			mask &= ~good;
			continue;
		}
		/* Other lanes outside the region may belong to another, so each has its own look.
		 */
		uint32_t bad = own & within ? within & ~good : own;
		report(warp, op, &view, first, bad, bytes, own & within);
		mask &= ~bad;
	}
	return moved;
}

uint32_t access_operand(struct warp *warp, const struct op *op, access_mover *move, void *context)
{
	const struct site *site = op->site;
	const void *row = op_row(warp->frame->registers, op->at[site->address_at]);
	ROW_ALIGNED uint64_t addresses[LANES];
	if (site->is_wide) {
		EACH_LANE(i)
			addresses[i] = ((const uint64_t *)row)[i] + site->offset;
	} else {
		EACH_LANE(i)
			addresses[i] = ((const uint32_t *)row)[i] + (uint32_t)site->offset;
	}
	return access_lanes(warp, op, addresses, warp->mask, site->bytes, move, context);
}

/* The live allocation that a pointer is into, or just past. */
static struct allocation *pointed_to(struct memory *memory, uint64_t pointer)
{
	struct allocation *at = memory_before(memory, pointer);
	return at && !at->is_freed && pointer - at->address <= at->size_bytes ? at : NULL;
}

/* A parameter may point into the allocation, or be the distance from an original to its copy. */
static bool leads_into(struct memory *memory, uint64_t parameter, uint64_t base,
		       const struct allocation *found)
{
	return found == pointed_to(memory, parameter) ||
	       found == pointed_to(memory, base + parameter) ||
	       found == pointed_to(memory, base - parameter);
}

HANDLER(op_check_base)
{
	const struct site *site = op->site;
	const uint64_t *addresses = op_row(registers, op->at[0]),
		       *bases = op_row(registers, op->at[1]);
	const struct memo *memo = &warp->memos[site->index];
	ROW_ALIGNED int32_t doubts[LANES];
	EACH_LANE(i) {
		uint64_t address = addresses[i] + site->offset;
		bool is_near =
			address - bases[i] + MEMORY_LEAST_GAP_BYTES < 2 * MEMORY_LEAST_GAP_BYTES;
		bool is_known = (address - memo->start < memo->reach_bytes) &
				(bases[i] - memo->start < memo->reach_bytes);
		doubts[i] = -(int32_t)(!is_near & !is_known & (bases[i] != 0));
	}
	struct memory *memory = &warp->launch->machine->memory;
	LANES_OF(lane, row_signs(doubts) & warp->mask) {
		uint64_t address = addresses[lane] + site->offset;
		struct allocation *meant = pointed_to(memory, bases[lane]);
		if (!meant || is_inside_of(meant, address))
			continue;
		const struct allocation *found = memory_find(memory, address);
		bool is_astray = found;
		for (uint64_t left = site->origin.parameters; left; left &= left - 1)
			is_astray &= !leads_into(memory, parameter_at(warp->launch, left),
						 bases[lane], found);
		if (is_astray)
			report(warp, op,
			       &(struct view){ .region = region_of(meant),
					       .start = meant->address },
			       address, 1u << lane, site->bytes, false);
	}
}

char *access_resolve(struct warp *warp, unsigned lane, uint64_t address, size_t *left_out)
{
	struct view view = view_of(warp, &(struct site){ .origin.is_unknown = true }, address);
	uint64_t offset = address - view.start;
	if (offset >= view.reach_bytes)
		return NULL;
	*left_out = view.reach_bytes - offset;
	if (view.region.space == PTX_GLOBAL)
		return view.host + offset;
	return (view.region.space == PTX_LOCAL ? warp_local(warp, lane) : warp->shared) +
	       view.region.start + offset;
}
