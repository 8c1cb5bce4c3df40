#include "emulate/debug/watches.h"

static struct {
	struct probe_watch all[PROBE_MAX_WATCHES];
	uint32_t used, touched;		   /* a bit for each */
	uint32_t lanes[PROBE_MAX_WATCHES]; /* that accessed it in this instruction */
	void (*on_free)(struct allocation *allocation);
	char before[PROBE_MAX_WATCHES][PROBE_MAX_WATCH_BYTES];
} watches;

static void on_free(struct allocation *allocation)
{
	LANES_OF(i, watches.used)
		if (watches.all[i].start - (uintptr_t)allocation->host < allocation->size_bytes)
			watches.used &= ~(1u << i);
	if (watches.on_free)
		watches.on_free(allocation);
}

void watches_start(struct memory *memory)
{
	watches.on_free = memory->on_free;
	memory->on_free = on_free;
}

void watches_set(const struct probe_watch *wanted)
{
	watches.used = watches.touched = 0;
	for (size_t i = 0; i < PROBE_MAX_WATCHES; i++) {
		watches.all[i] = wanted[i];
		watches.lanes[i] = 0;
		if (!wanted[i].size_bytes || wanted[i].size_bytes > PROBE_MAX_WATCH_BYTES)
			continue;
		watches.used |= 1u << i;
		memcpy(watches.before[i], (const void *)wanted[i].start, wanted[i].size_bytes);
	}
}

void watches_end_block(uint64_t block)
{
	LANES_OF(i, watches.used)
		if (watches.all[i].owner.is_set && watches.all[i].owner.block == block)
			watches.used &= ~(1u << i);
}

void watches_see(enum access_kind kind, const struct piece *piece)
{
	LANES_OF(i, watches.used) {
		const struct probe_watch *watch = &watches.all[i];
		LANES_OF(lane, piece->pattern->mask) {
			uintptr_t start = (uintptr_t)piece->host + piece->pattern->deltas[lane];
			if (start >= watch->start + watch->size_bytes ||
			    start + piece->bytes <= watch->start)
				continue;
			watches.lanes[i] |= 1u << lane;
			if ((watch->on_reads && kind != ACCESS_STORE) ||
			    (watch->on_writes && kind != ACCESS_LOAD))
				watches.touched |= 1u << i;
		}
	}
}

uint32_t watches_check(const struct warp *warp, uint32_t lanes, struct probe_thread *culprit_out)
{
	uint32_t found = 0;
	LANES_OF(i, watches.used) {
		const struct probe_watch *watch = &watches.all[i];
		uint32_t near = watches.lanes[i];
		watches.lanes[i] = 0;
		if (!(watches.touched >> i & 1) &&
		    memcmp(watches.before[i], (const void *)watch->start, watch->size_bytes) == 0)
			continue;
		/* Accesses to local memory are not seen, but its address gives the lane away. */
		uint64_t local = watch->start - (uintptr_t)warp->local;
		if (local < (uint64_t)LANES * warp->launch->stack_bytes)
			near = 1u << local / warp->launch->stack_bytes;
		if (!found)
			*culprit_out = (struct probe_thread){
				warp->block->index,
				warp_thread(warp, first_lane(near ? near : lanes)), true
			};
		found |= 1u << i;
	}
	return found;
}
