/*
 * Takes a warp's addresses to the host's bytes: checks them, counts them and tells the observer.
 * A site that uses the same region and pattern as last time costs one comparison of rows.
 */
#pragma once

#include "emulate/exec/pattern.h"

/* Moves the data of the lanes in the piece's pattern. */
typedef void access_mover(struct warp *warp, const struct op *op, const struct piece *piece,
			  void *context);

/* For any addresses. A lane whose fault the observer lets pass is left out. Returns the rest. */
uint32_t access_lanes(struct warp *warp, const struct op *op, const uint64_t *addresses,
		      uint32_t mask, unsigned bytes, access_mover *move, void *context);

/* The same for the addresses in the op's operand. */
uint32_t access_operand(struct warp *warp, const struct op *op, access_mover *move, void *context);

/* Under a strict program: false if the site is sure to keep out of the allocation. */
bool access_may_reach(const struct launch *launch, const struct site *site,
		      const struct allocation *allocation);

/* The host's address of a generic one, and how many bytes follow it in its region; or NULL. */
char *access_resolve(struct warp *warp, unsigned lane, uint64_t address, size_t *left_out);

static ALWAYS_INLINE void access_count(struct memo *memo, const struct site *site,
				       struct pattern *pattern, uint64_t address, unsigned bytes)
{
	bool is_shared = memo->region.space == PTX_SHARED;
	uint8_t *known = &pattern->transactions[address % (is_shared ? BANK_BYTES : SECTOR_BYTES)];
	if (__builtin_expect(!*known, false))
		*known = is_shared ? pattern_wavefronts(pattern, address, bytes,
							site->kind == ACCESS_ATOMIC)
				   : pattern_sectors(pattern, address, bytes);
	memo->transactions[is_shared] += *known;
	memo->ideal[is_shared] += pattern->ideal;
}

/* Makes the memo's pattern that of these addresses; false if they are too far apart. */
bool access_relearn(struct pattern *pattern, const void *row, bool is_wide, uint32_t mask);

static ALWAYS_INLINE bool access_is_alike(const struct pattern *pattern, const void *row,
					  bool is_wide, uint32_t mask, uint64_t first)
{
	const uint32_t *narrow = row;
	const uint64_t *wide = row;
#ifdef __AVX2__
	if (mask == ALL_LANES) {
		__m256i differs = _mm256_setzero_si256();
		const char *deltas = (const char *)pattern->deltas;
		for (unsigned i = 0; is_wide && i < LANES / 4; i++)
			differs |= ((const __m256i_u *)row)[i] -
				   _mm256_cvtepi32_epi64(((const __m128i *)deltas)[i]) -
				   _mm256_set1_epi64x((int64_t)first);
		for (unsigned i = 0; !is_wide && i < LANES / 8; i++)
			differs |= _mm256_sub_epi32(((const __m256i_u *)row)[i],
						    ((const __m256i *)deltas)[i]) ^
				   _mm256_set1_epi32((int32_t)first);
		return _mm256_testz_si256(differs, differs);
	}
#endif
	uint64_t wide_differs = 0;
	uint32_t narrow_differs = 0;
	for (unsigned i = 0; is_wide && i < LANES; i++)
		wide_differs |=
			(wide[i] - first - pattern->deltas[i]) & (int64_t)lane_select(mask, i);
	for (unsigned i = 0; !is_wide && i < LANES; i++)
		narrow_differs |=
			(narrow[i] - (uint32_t)first - pattern->deltas[i]) & lane_select(mask, i);
	return !(wide_differs | narrow_differs);
}

/* After an access to words: notes with which addresses the next one is sure to be in order too. */
static ALWAYS_INLINE void access_prime(struct memo *memo, const struct site *site)
{
	const struct pattern *pattern = &memo->pattern;
	uint64_t extent = (uint64_t)((int64_t)pattern->high - pattern->low) + sizeof(uint32_t);
	bool is_fit = extent <= memo->reach_bytes &&
		      !((pattern->all_bits | memo->start) % sizeof(uint32_t));
	memo->least = memo->start - pattern->low - site->offset;
	memo->least_address = memo->region.start - pattern->low;
	/* Only shared memory can be reached with narrow addresses. */
	memo->span = is_fit && (site->is_wide || !memo->host) ? memo->reach_bytes - extent + 1 : 0;
}

/* For words, the usual case without a call: the same lanes repeat their pattern in their region. */
static ALWAYS_INLINE bool access_repeat(struct warp *warp, const struct op *op, uintptr_t registers,
					bool is_wide, unsigned address_at, struct piece *piece_out)
{
	struct memo *memo = &warp->memos[op->site->index];
	const struct pattern *pattern = &memo->pattern;
	const void *row = op_row(registers, op->at[address_at]);
	uint32_t mask = warp->mask;
	uint64_t first = row_get(row, first_lane(mask), is_wide), step = first - memo->least;
	step = is_wide ? step : (uint32_t)step;
	uint64_t address = memo->least_address + step;
	bool is_shared = !is_wide || !memo->host;
	unsigned known = pattern->transactions[is_shared ? 0 : address % SECTOR_BYTES];
	if (mask != pattern->mask || step >= memo->span || step % sizeof(uint32_t) || !known ||
	    !access_is_alike(pattern, row, is_wide, mask, first))
		return false;
	memo->transactions[is_shared] += known;
	memo->ideal[is_shared] += pattern->ideal;
	*piece_out = (struct piece){ is_shared ? warp->shared + address
					       : memo->host + step - pattern->low,
				     address,
				     pattern,
				     &memo->region,
				     sizeof(uint32_t),
				     registers };
	return true;
}

/* Runs an op that has a site. Returns the lanes that were moved. */
static ALWAYS_INLINE uint32_t access_run(struct warp *warp, const struct op *op,
					 uintptr_t registers, bool is_wide, access_mover *move,
					 void *context)
{
	const struct site *site = op->site;
	struct memo *memo = &warp->memos[site->index];
	struct pattern *pattern = &memo->pattern;
	const void *row = op_row(registers, op->at[site->address_at]);
	uint32_t mask = warp->mask;
	uint64_t first = row_get(row, first_lane(mask), is_wide), address = first + site->offset;
	uint64_t offset = (is_wide ? address : (uint32_t)address) - memo->start;
	if (__builtin_expect(offset >= memo->reach_bytes, false) ||
	    (__builtin_expect(pattern->mask != mask ||
				      !access_is_alike(pattern, row, is_wide, mask, first),
			      false) &&
	     !access_relearn(pattern, row, is_wide, mask)) ||
	    (int64_t)offset + pattern->low < 0 ||
	    offset + pattern->high + site->bytes > memo->reach_bytes ||
	    (address | pattern->all_bits) & (site->bytes - 1))
		return access_operand(warp, op, move, context);

	access_count(memo, site, pattern, address, site->bytes);
	uint64_t own = memo->region.start + offset;
	struct piece piece = { memo->host ? memo->host + offset : warp->shared + own,
			       own,
			       pattern,
			       &memo->region,
			       site->bytes,
			       registers };
	const struct observer *observer = warp->observer;
	if (observer && observer->accesses)
		observer->accesses(warp, op, &piece);
	move(warp, op, &piece, context);
	if (observer && site->order && observer->has_accessed)
		observer->has_accessed(warp, op, &piece);
	return mask;
}
