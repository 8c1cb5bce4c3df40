#include "emulate/exec/pattern.h"

/* A set of up to a warp's worth of numbers. */
struct few {
	uint64_t used;
	int64_t keys[64];
};

static ALWAYS_INLINE bool is_new(struct few *few, int64_t key)
{
	for (unsigned slot = (uint64_t)key * 0x9e3779b97f4a7c15 >> 58;; slot = (slot + 1) % 64) {
		if (!(few->used >> slot & 1)) {
			few->used |= UINT64_C(1) << slot;
			few->keys[slot] = key;
			return true;
		}
		if (few->keys[slot] == key)
			return false;
	}
}

/* A bit for each 8 lanes whose bits are all set, but perhaps for the first. */
static uint8_t whole_groups(uint32_t lanes)
{
	uint8_t groups = 0;
	for (unsigned i = 0; i < LANES / 8; i++)
		groups |= ((lanes >> 8 * i & 0xfe) == 0xfe) << i;
	return groups;
}

static uint32_t lanes_stepping(const struct pattern *pattern, int32_t step)
{
	ROW_ALIGNED int32_t steps[LANES];
	const int32_t *deltas = pattern->deltas;
	/* The word after the deltas is part of the pattern too, and its lane is shifted out. */
	EACH_LANE(i)
		steps[i] = -(((const int32_t *)pattern)[i + 1] - deltas[i] == step);
	return row_signs(steps) << 1;
}

void pattern_learn(struct pattern *pattern)
{
	int32_t low = 0, high = 0, all_bits = 0;
	for (unsigned i = 0; i < LANES; i++) {
		low = MIN(low, pattern->deltas[i]);
		high = MAX(high, pattern->deltas[i]);
		all_bits |= pattern->deltas[i];
	}
	pattern->version++;
	pattern->low = low;
	pattern->high = high;
	pattern->all_bits = all_bits;
	uint32_t followers = lanes_stepping(pattern, sizeof(uint32_t));
	pattern->is_row = (followers | 1) == ALL_LANES && pattern->mask == ALL_LANES;
	pattern->runs = whole_groups(followers);
	pattern->repeats = whole_groups(lanes_stepping(pattern, 0));
	memset(pattern->transactions, 0, sizeof(pattern->transactions));
}

/* Whether each active lane but the first follows right after the lane before it. */
static bool is_dense(const struct pattern *pattern, unsigned bytes)
{
	uint32_t followers = pattern->mask & (pattern->mask - 1);
	return !(followers & ~(lanes_stepping(pattern, (int32_t)bytes) & pattern->mask << 1));
}

static unsigned count_addresses(const struct pattern *pattern)
{
	struct few seen;
	seen.used = 0;
	LANES_OF(lane, pattern->mask)
		is_new(&seen, pattern->deltas[lane]);
	return __builtin_popcountll(seen.used);
}

unsigned pattern_sectors(struct pattern *pattern, uint64_t address, unsigned bytes)
{
	int64_t start = address % SECTOR_BYTES;
	if (!(pattern->high - pattern->low) || is_dense(pattern, bytes)) {
		pattern->ideal = (pattern->high + bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
		return (start + pattern->high + bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
	}
	struct few sectors;
	sectors.used = 0;
	LANES_OF(lane, pattern->mask)
		is_new(&sectors, (start + pattern->deltas[lane]) >> 5);
	unsigned count = __builtin_popcountll(sectors.used),
		 lanes = __builtin_popcount(pattern->mask);
	unsigned addresses = count == lanes ? lanes : count_addresses(pattern);
	pattern->ideal = (addresses * bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
	return count;
}

/* The most units of `unit_bytes` that these lanes need from any one bank. */
static unsigned conflicts(const struct pattern *pattern, uint32_t lanes, int64_t start,
			  unsigned unit_bytes, bool is_atomic)
{
	struct few units;
	units.used = 0;
	uint8_t needs[BANKS] = { 0 };
	unsigned most = 0, shift = __builtin_ctz(unit_bytes);
	LANES_OF(lane, lanes) {
		int64_t unit = (start + pattern->deltas[lane]) >> shift;
		uint8_t *need = &needs[unit & ((BANKS * BANK_BYTES >> shift) - 1)];
		*need += is_atomic || is_new(&units, unit);
		most = MAX(most, *need);
	}
	return most;
}

unsigned pattern_wavefronts(struct pattern *pattern, uint64_t address, unsigned bytes,
			    bool is_atomic)
{
	enum { ROW_BYTES = BANKS * BANK_BYTES };
	int64_t start = address % BANK_BYTES;
	unsigned unit_bytes = MAX(bytes, BANK_BYTES), width = ROW_BYTES / unit_bytes;
	pattern->ideal = 1;
	if (!is_atomic && pattern->high - pattern->low + unit_bytes <= ROW_BYTES)
		return 1;
	/* Wide accesses go a half or quarter warp at a time, and two at once if lanes share. */
	unsigned merged =
		bytes > BANK_BYTES && !is_atomic &&
		2 * count_addresses(pattern) <= (unsigned)__builtin_popcount(pattern->mask);
	width <<= merged;
	unsigned wavefronts = pattern->ideal = 0;
	for (unsigned first = 0; first < LANES; first += width) {
		uint32_t lanes = pattern->mask & (ALL_LANES >> (LANES - width)) << first;
		wavefronts += conflicts(pattern, lanes, start, unit_bytes, is_atomic);
		pattern->ideal += lanes != 0;
	}
	return wavefronts;
}

unsigned pattern_local_sectors(const uint64_t *addresses, uint32_t mask, unsigned bytes)
{
	struct few sectors;
	sectors.used = 0;
	LANES_OF(lane, mask)
		is_new(&sectors, (int64_t)(addresses[lane] / BANK_BYTES * 4 + lane / 8));
	return __builtin_popcountll(sectors.used) * ((bytes + BANK_BYTES - 1) / BANK_BYTES);
}
