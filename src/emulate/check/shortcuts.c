/*
 * The accesses that need not visit a cell for each word:
 *  - reads of an allocation that no store of the kernel can reach;
 *  - reads of a shared variable that has not been written since the last barrier. They wait in a
 *    log, which the next barrier drops, and which a write to the variable plays back first;
 *  - a warp's use of a whole line, while no other warp's use of the line is in question.
 */
#include "emulate/check/order.h"

static ALWAYS_INLINE bool is_page_set(struct shadow *shadow, uint64_t offset)
{
	return shadow->is_page_set[offset / SHADOW_PAGE_BYTES] || shadow_learn_page(shadow, offset);
}

static bool are_pages_set(struct shadow *shadow, uint64_t start, const struct piece *piece)
{
	const struct pattern *pattern = piece->pattern;
	if (pattern->high - pattern->low < SHADOW_PAGE_BYTES)
		return is_page_set(shadow, start + pattern->low) &&
		       is_page_set(shadow, start + pattern->high);
	LANES_OF(lane, pattern->mask)
		if (!is_page_set(shadow, start + pattern->deltas[lane]))
			return false;
	return true;
}

static ALWAYS_INLINE bool is_line_set(const uint8_t *is_set)
{
	uint8_t all = SHADOW_SET;
	for (unsigned i = 0; i < SHADOW_LINE_BYTES; i++)
		all &= is_set[i];
	return all;
}

static ALWAYS_INLINE bool visit_line(const struct warp *warp, struct shadow *shadow, uint64_t start,
				     uint64_t era, uint64_t own)
{
	struct line *line = shadow_line(shadow, start, era);
	if (!line)
		return false;
	const struct block_order *order = warp->block->shadow;
	uint64_t who = order->block_mask | PACKED_THREAD_MASK;
	uint64_t others[] = { line->write, line->read };
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (others[i] && others[i] - order->block_start >= order->past_span &&
		    (others[i] ^ own) & who)
			return false;
	bool is_set = shadow->is_page_set[start / SHADOW_PAGE_BYTES];
	if (own & PACKED_WRITES) {
		if (!is_set)
			memset(shadow->is_set + start, SHADOW_SET, SHADOW_LINE_BYTES);
		*line = (struct line){ own, 0 };
		return true;
	}
	if (!is_set && !is_line_set(shadow->is_set + start))
		return false;
	line->read = own;
	return true;
}

static ALWAYS_INLINE void visit(struct warp *warp, const struct op *op, const struct piece *piece,
				struct shadow *shadow, uint64_t start, uint64_t era, uint64_t own)
{
	bool is_line = piece->pattern->is_row && piece->bytes == sizeof(uint32_t) &&
		       !(start % SHADOW_LINE_BYTES) && !op->site->order;
	if (!is_line || !visit_line(warp, shadow, start, era, own))
		races_check(warp, op, piece, shadow, start, era, own);
}

static __attribute__((noinline)) void visit_shared(struct warp *warp, const struct op *op,
						   const struct piece *piece, uint64_t own)
{
	const struct block_order *order = warp->block->shadow;
	visit(warp, op, piece, order->shared, piece->address, warp->block->index + 1, own);
}

static void play_back(struct warp *warp, struct read_log *log)
{
	static const struct region shared = { .space = PTX_SHARED };
	for (const struct logged_read *read = log->reads; read < log->reads + log->count; read++)
		visit_shared(warp, read->op,
			     &(struct piece){ .address = read->address,
					      .pattern = &log->patterns[read->pattern],
					      .region = &shared,
					      .bytes = read->bytes },
			     read->own);
	log->count = log->pattern_count = log->logged = 0;
}

static __attribute__((noinline)) bool learn_if_set(struct block_order *order, unsigned variable,
						   const struct piece *piece)
{
	struct read_log *log = order->log;
	const uint8_t *is_set = order->shared->is_set;
	const struct region *region = piece->region;
	if (!(log->examined >> variable & 1) &&
	    !memchr(is_set + region->start, 0, region->size_bytes))
		log->set_ends[variable] = region->start + region->size_bytes;
	log->examined |= 1u << variable;
	LANES_OF(lane, piece->pattern->mask)
		if (!is_set[piece->address + piece->pattern->deltas[lane]])
			return false;
	return true;
}

static __attribute__((noinline)) unsigned add_pattern(struct warp *warp, struct read_log *log,
						      const struct pattern *pattern)
{
	if (log->pattern_count == LOGGED_PATTERNS || log->count == LOGGED_READS)
		play_back(warp, log);
	log->patterns[log->pattern_count] = *pattern;
	log->sources[log->pattern_count] = pattern;
	return log->pattern_count++;
}

static ALWAYS_INLINE void check_shared(struct warp *warp, const struct op *op,
				       const struct piece *piece, uint64_t own)
{
	struct block_order *order = warp->block->shadow;
	struct read_log *log = order->log;
	const struct region *region = piece->region;
	const struct pattern *pattern = piece->pattern;
	/* Variables that share a number are only followed more closely. */
	unsigned variable = (uint32_t)region->start * 0x9e3779b1u >> 27;
	if (own & PACKED_WRITES) {
		if (log->logged >> variable & 1)
			play_back(warp, log);
		log->written |= 1u << variable;
	}
	if (log->written >> variable & 1 || op->site->order ||
	    (log->set_ends[variable] != region->start + region->size_bytes &&
	     !learn_if_set(order, variable, piece))) {
		visit_shared(warp, op, piece, own);
		return;
	}
	uint8_t *hint = &log->hints[op->site->index % COUNT_OF(log->hints)];
	if (*hint >= log->pattern_count || log->sources[*hint] != pattern ||
	    log->patterns[*hint].version != pattern->version || log->count == LOGGED_READS)
		*hint = add_pattern(warp, log, pattern);
	log->logged |= 1u << variable;
	log->reads[log->count++] =
		(struct logged_read){ own, op, piece->address, *hint, piece->bytes };
}

static __attribute__((noinline)) void check_global(struct warp *warp, const struct op *op,
						   const struct piece *piece, uint64_t own)
{
	struct allocation *allocation = piece->region->allocation;
	if (allocation->kind == ALLOCATION_CONSTANT)
		return;
	uint64_t start = piece->address - allocation->address,
		 era = warp->launch->machine->launches;
	/* Pairs with the stores in checker_shadow() and checker_touch(). */
	struct shadow *shadow = __atomic_load_n(&allocation->shadow, __ATOMIC_ACQUIRE);
	if (!shadow || __atomic_load_n(&shadow->era, __ATOMIC_ACQUIRE) != era)
		shadow = checker_touch(warp->worker, allocation);
	if (!shadow->is_only_read || !are_pages_set(shadow, start, piece))
		visit(warp, op, piece, shadow, start, era, own);
}

void shortcuts_check(struct warp *warp, const struct op *op, const struct piece *piece)
{
	const struct site *site = op->site;
	const struct block_order *order = warp->block->shadow;
	uint64_t own = order->now | (uint64_t)site->index << PACKED_SITE_SHIFT |
		       warp_thread(warp, 0) << PACKED_THREAD_SHIFT |
		       (site->kind != ACCESS_LOAD) * PACKED_WRITES;
	bool is_global = piece->region->allocation;
	/* Without a fence or a loop that waits, volatile shared memory only hides a missing
	 * barrier. */
	if (site->order &&
	    (is_global || !site->is_volatile || warp->launch->program->signals_in_shared))
		own |= PACKED_IS_STRONG | (site->scope == SCOPE_DEVICE) * PACKED_IS_DEVICE_WIDE;
	if (is_global)
		check_global(warp, op, piece, own);
	else
		check_shared(warp, op, piece, own);
}
