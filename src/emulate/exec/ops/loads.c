/* Loads and stores. */
#include "emulate/exec/access.h"
#include "emulate/exec/ops/ops.h"

enum { GROUP = 8, MAX_ELEMENTS = 4, MAX_BYTES = 32 };

typedef uint32_t words_4 __attribute__((vector_size(16)));
typedef uint32_t words_8 __attribute__((vector_size(32), aligned(4)));

/* Idle lanes have the first active lane's address, so reading for them is safe. */
static ALWAYS_INLINE void gather_words(uint32_t *restrict to, const struct piece *piece)
{
	const struct pattern *pattern = piece->pattern;
	const char *host = piece->host;
	unsigned runs = pattern->runs, repeats = pattern->repeats;
	if (pattern->is_row) {
		row_copy(to, host, ROW_NARROW);
		return;
	}
#pragma GCC unroll 4
	for (unsigned group = 0; group < LANES / GROUP; group++, to += GROUP) {
		const int32_t *deltas = pattern->deltas + group * GROUP;
		if (runs >> group & 1)
			*(words_8 *)to = *(const words_8 *)(host + deltas[0]);
		else if (repeats >> group & 1)
			*(words_8 *)to = (words_8){ 0 } + *(const uint32_t *)(host + deltas[0]);
		else
			for (unsigned i = 0; i < GROUP; i++)
				to[i] = *(const volatile uint32_t *)(host + deltas[i]);
	}
}

static ALWAYS_INLINE void load_words(struct warp *warp, const struct op *op,
				     const struct piece *piece,
				     void *context __attribute__((unused)))
{
	uint32_t *to = op_row(piece->registers, op->at[0]);
	if (piece->pattern->mask == warp->mask) {
		gather_words(to, piece);
		return;
	}
	LANES_OF(lane, piece->pattern->mask)
		to[lane] = *(const uint32_t *)(piece->host + piece->pattern->deltas[lane]);
}

/* Each lane's bytes move at once, as other workers may rely on. */
static ALWAYS_INLINE void copy_at_once(void *to, const void *from, unsigned bytes)
{
	if (bytes == 16)
		*(volatile words_4 *)to = *(const volatile words_4 *)from;
	else if (bytes == 8)
		*(volatile uint64_t *)to = *(const volatile uint64_t *)from;
	else
		memcpy(to, from, bytes);
}

static ALWAYS_INLINE void load_sized(const struct op *op, const struct piece *piece,
				     unsigned element_bytes, unsigned count)
{
	void *rows[MAX_ELEMENTS];
	for (unsigned i = 0; i < count; i++)
		rows[i] = op_row(piece->registers, op->at[i]);
	unsigned spare_bits = op->site->is_signed && element_bytes < 4 ? 32 - 8 * element_bytes : 0;
	const char *host = piece->host;
	const int32_t *deltas = piece->pattern->deltas;
	LANES_OF(lane, piece->pattern->mask) {
		ROW_ALIGNED char bytes[MAX_BYTES];
		copy_at_once(bytes, host + deltas[lane], element_bytes * count);
		for (unsigned i = 0; i < count; i++) {
			uint64_t value = 0;
			memcpy(&value, bytes + i * element_bytes, element_bytes);
			if (element_bytes < 4)
				value = (int32_t)((uint32_t)value << spare_bits) >> spare_bits;
			row_set(rows[i], lane, element_bytes == 8, value);
		}
	}
}

/* Returns whether memory changed. */
static ALWAYS_INLINE bool store_sized(const struct op *op, const struct piece *piece,
				      unsigned element_bytes, unsigned count)
{
	const void *rows[MAX_ELEMENTS];
	for (unsigned i = 0; i < count; i++)
		rows[i] = op_row(piece->registers, op->at[1 + i]);
	char *host = piece->host;
	const int32_t *deltas = piece->pattern->deltas;
	bool compares = op->site->order, has_changed = !compares;
	LANES_OF(lane, piece->pattern->mask) {
		ROW_ALIGNED char bytes[MAX_BYTES];
		for (unsigned i = 0; i < count; i++) {
			uint64_t value = row_get(rows[i], lane, element_bytes == 8);
			memcpy(bytes + i * element_bytes, &value, element_bytes);
		}
		if (compares)
			has_changed |=
				memcmp(host + deltas[lane], bytes, element_bytes * count) != 0;
		copy_at_once(host + deltas[lane], bytes, element_bytes * count);
	}
	return has_changed;
}

#define SIZES(X)                                                                                   \
	X(1, 1)                                                                                    \
	X(1, 2) X(1, 4) X(2, 1) X(2, 2) X(2, 4) X(4, 1) X(4, 2) X(4, 4) X(8, 1) X(8, 2) X(8, 4)

static void load_any(struct warp *warp, const struct op *op, const struct piece *piece,
		     void *context __attribute__((unused)))
{
	const struct site *site = op->site;
	switch (site->element_bytes << 8 | site->bytes) {
#define LOAD(element_bytes, count)                                                                 \
	case element_bytes << 8 | element_bytes * count:                                           \
		load_sized(op, piece, element_bytes, count);                                       \
		break;
		SIZES(LOAD)
	}
	if (site->order && piece->region->space != PTX_LOCAL) {
		warp->has_polled = true;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	}
}

static void store_any(struct warp *warp, const struct op *op, const struct piece *piece,
		      void *context __attribute__((unused)))
{
	const struct site *site = op->site;
	bool has_changed = false;
	if (site->order)
		__atomic_thread_fence(__ATOMIC_RELEASE);
	switch (site->element_bytes << 8 | site->bytes) {
#define STORE(element_bytes, count)                                                                \
	case element_bytes << 8 | element_bytes * count:                                           \
		has_changed = store_sized(op, piece, element_bytes, count);                        \
		break;
		SIZES(STORE)
	}
	warp->has_changed_memory |= has_changed && piece->region->space != PTX_LOCAL;
}

static ALWAYS_INLINE void store_words(struct warp *warp, const struct op *op,
				      const struct piece *piece,
				      void *context __attribute__((unused)))
{
	const struct pattern *pattern = piece->pattern;
	const uint32_t *from = op_row(piece->registers, op->at[1]);
	char *host = piece->host;
	uint32_t left = pattern->mask;
	unsigned runs = pattern->runs;
	warp->has_changed_memory |= piece->region->space != PTX_LOCAL;
	if (pattern->is_row) {
		row_copy(host, from, ROW_NARROW);
		return;
	}
#pragma GCC unroll 4
	for (unsigned lane = 0; lane < LANES; lane += GROUP) {
		if (runs >> lane / GROUP & 1 && (left >> lane & 0xff) == 0xff) {
			*(words_8 *)(host + pattern->deltas[lane]) =
				*(const words_8 *)(from + lane);
			left &= ~(0xffu << lane);
		}
	}
	LANES_OF(lane, left)
		*(uint32_t *)(host + pattern->deltas[lane]) = from[lane];
}

/* A load that the observer lets pass gives zeroes. */
static void clear_results(const struct op *op, uintptr_t registers, uint32_t lanes)
{
	for (unsigned i = 0; i < op->result_count; i++)
		LANES_OF(lane, lanes)
			row_set(op_row(registers, op->at[i]), lane, op->site->element_bytes == 8,
				0);
}

#define ACCESSOR(name, is_wide, move)                                                              \
	static __attribute__((noinline)) HANDLER(name)                                             \
	{                                                                                          \
		uint32_t moved = access_run(warp, op, registers, is_wide, move, NULL);             \
		if (__builtin_expect(moved != warp->mask, false))                                  \
			clear_results(op, registers, warp->mask & ~moved);                         \
		access_prime(&warp->memos[op->site->index], op->site);                             \
	}
ACCESSOR(load_words_narrow, false, load_words)
ACCESSOR(load_words_wide, true, load_words)
ACCESSOR(load_narrow, false, load_any)
ACCESSOR(load_wide, true, load_any)
ACCESSOR(store_words_narrow, false, store_words)
ACCESSOR(store_words_wide, true, store_words)
ACCESSOR(store_narrow, false, store_any)
ACCESSOR(store_wide, true, store_any)

#define REPEATER(name, is_wide, address_at, move)                                                  \
	static __attribute__((noinline)) HANDLER(name##_observed)                                  \
	{                                                                                          \
		struct piece piece;                                                                \
		if (op->site->order || !warp->observer->accesses ||                                \
		    !access_repeat(warp, op, registers, is_wide, address_at, &piece)) {            \
			name(op, registers, warp);                                                 \
			return;                                                                    \
		}                                                                                  \
		warp->observer->accesses(warp, op, &piece);                                        \
		move;                                                                              \
	}                                                                                          \
	static HANDLER(name##_again)                                                               \
	{                                                                                          \
		struct piece piece;                                                                \
		if (warp->observer)                                                                \
			name##_observed(op, registers, warp);                                      \
		else if (access_repeat(warp, op, registers, is_wide, address_at, &piece))          \
			move;                                                                      \
		else                                                                               \
			name(op, registers, warp);                                                 \
	}
REPEATER(load_words_narrow, false, 1, gather_words(op_row(registers, op->at[0]), &piece))
REPEATER(load_words_wide, true, 1, gather_words(op_row(registers, op->at[0]), &piece))
REPEATER(store_words_narrow, false, 0, store_words(warp, op, &piece, NULL))
REPEATER(store_words_wide, true, 0, store_words(warp, op, &piece, NULL))

static bool moves_plain_words(const struct site *site)
{
	return site->bytes == 4 && site->element_bytes == 4 && !site->order;
}

op_handler *ops_loader(const struct site *site)
{
	if (moves_plain_words(site))
		return site->is_wide ? load_words_wide_again : load_words_narrow_again;
	return site->is_wide ? load_wide : load_narrow;
}

op_handler *ops_storer(const struct site *site)
{
	if (moves_plain_words(site))
		return site->is_wide ? store_words_wide_again : store_words_narrow_again;
	return site->is_wide ? store_wide : store_narrow;
}

HANDLER(op_load_parameter)
{
	const char *at = warp->launch->machine->parameters->host + op->variant;
	void *to = op_row(registers, op->at[0]);
	bool is_signed = op->site->is_signed;
	if (op->site->element_bytes == 8)
		row_fill(to, *(const uint64_t *)at, ROW_WIDE);
	else if (op->site->element_bytes == 4)
		row_fill(to, *(const uint32_t *)at, ROW_NARROW);
	else if (op->site->element_bytes == 2)
		row_fill(to, is_signed ? *(const int16_t *)at : *(const uint16_t *)at, ROW_NARROW);
	else
		row_fill(to, is_signed ? *(const int8_t *)at : *(const uint8_t *)at, ROW_NARROW);
}

static void load_bytes(struct warp *warp __attribute__((unused)),
		       const struct op *op __attribute__((unused)), const struct piece *piece,
		       void *words)
{
	LANES_OF(lane, piece->pattern->mask)
		memcpy(((uint32_t(*)[4])words)[lane], piece->host + piece->pattern->deltas[lane],
		       piece->bytes);
}

HANDLER(op_load_some)
{
	uint32_t words[LANES][4] = { 0 };
	const uint32_t *sizes = op_row(registers, op->operands[5]);
	const uint64_t *row = op_row(registers, op->operands[4]);
	ROW_ALIGNED uint64_t addresses[LANES];
	EACH_LANE(i)
		addresses[i] = row[i] + op->site->offset;
	for (uint32_t left = warp->mask; left;) {
		uint32_t size = sizes[first_lane(left)], alike = 0;
		LANES_OF(lane, left)
			alike |= (uint32_t)(sizes[lane] == size) << lane;
		if (size)
			access_lanes(warp, op, addresses, alike, MIN(size, op->site->bytes),
				     load_bytes, words);
		left &= ~alike;
	}
	for (unsigned i = 0; i < 4; i++)
		for (unsigned lane = 0; lane < LANES; lane++)
			((uint32_t *)op_row(registers, op->operands[i]))[lane] = words[lane][i];
}
