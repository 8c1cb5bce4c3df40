/* Atomics and fences. Lanes take their turns in order. */
#include <math.h>

#include "emulate/exec/access.h"
#include "emulate/exec/ops/numbers.h"
#include "emulate/exec/ops/ops.h"

static uint64_t add(enum ptx_type type, uint64_t a, uint64_t b, bool is_shared)
{
	if (type == PTX_F64)
		return bits_of_double(double_of_bits(a) + double_of_bits(b));
	if (ptx_is_half(type))
		return half_compute(HALF_ADD, type, 0, a, b, 0);
	if (type != PTX_F32)
		return a + b;
	if (is_shared)
		return bits_of_float(canonical(float_of_bits(a) + float_of_bits(b)));
	float sum = float_of_bits(flushed(a)) + float_of_bits(flushed(b));
	return flushed(bits_of_float(canonical(sum)));
}

static bool is_less(enum ptx_type type, uint64_t a, uint64_t b)
{
	return type == PTX_S32	 ? (int32_t)a < (int32_t)b
	       : type == PTX_S64 ? (int64_t)a < (int64_t)b
				 : a < b;
}

static uint64_t arrive(uint64_t word, uint64_t count, bool drops)
{
	uint64_t expected =
		(word >> MBARRIER_EXPECTED_SHIFT & MBARRIER_COUNT_MASK) - (drops ? count : 0);
	uint64_t pending = (word - count) & MBARRIER_COUNT_MASK,
		 phase = word >> MBARRIER_PHASE_SHIFT;
	expected &= MBARRIER_COUNT_MASK;
	return (phase ^ !pending) << MBARRIER_PHASE_SHIFT | expected << MBARRIER_EXPECTED_SHIFT |
	       (pending ? pending : expected);
}

static ALWAYS_INLINE uint64_t update(enum atomic atomic, enum ptx_type type, uint64_t old,
				     uint64_t b, uint64_t c, bool is_shared)
{
	switch (atomic) {
	case ATOMIC_ADD:
		return ptx_is_integer(type) ? old + b : add(type, old, b, is_shared);
	case ATOMIC_AND:
		return old & b;
	case ATOMIC_OR:
		return old | b;
	case ATOMIC_XOR:
		return old ^ b;
	case ATOMIC_EXCHANGE:
		return b;
	case ATOMIC_COMPARE:
		return old == b ? c : old;
	case ATOMIC_INCREMENT:
		return old >= b ? 0 : old + 1;
	case ATOMIC_DECREMENT:
		return !old || old > b ? b : old - 1;
	case ATOMIC_MIN:
		return is_less(type, b, old) ? b : old;
	case ATOMIC_MAX:
		return is_less(type, old, b) ? b : old;
	default:
		return arrive(old, b, atomic == ATOMIC_ARRIVE_AND_DROP);
	}
}

/* Neighbouring lanes with one address go as one step, which spares the bus most of its locks. */
#define UPDATER(name, word)                                                                        \
	static void name(struct warp *warp, const struct op *op, const struct piece *piece,        \
			 void *olds)                                                               \
	{                                                                                          \
		const void *b = op_row(piece->registers, op->at[2]);                               \
		const void *c = op_row(piece->registers, op->at[3]);                               \
		const int32_t *deltas = piece->pattern->deltas;                                    \
		bool is_private = piece->region->space != PTX_GLOBAL, is_wide = sizeof(word) == 8; \
		struct memo *memo = &warp->memos[op->site->index];                                 \
		for (uint32_t left = piece->pattern->mask, rest; left; left = rest) {              \
			int32_t delta = deltas[first_lane(left)];                                  \
			word *at = (word *)(piece->host + delta);                                  \
			word old = __atomic_load_n(at, __ATOMIC_ACQUIRE), value;                   \
			do {                                                                       \
				value = old;                                                       \
				for (rest = left; rest && deltas[first_lane(rest)] == delta;       \
				     rest &= rest - 1) {                                           \
					unsigned lane = first_lane(rest);                          \
					row_set(olds, lane, is_wide, value);                       \
					value = update(op->variant & 0xff, op->variant >> 8,       \
						       value, (word)row_get(b, lane, is_wide),     \
						       (word)row_get(c, lane, is_wide),            \
						       is_private);                                \
				}                                                                  \
			} while (!is_private && value != old &&                                    \
				 !__atomic_compare_exchange_n(at, &old, value, true,               \
							      __ATOMIC_ACQ_REL,                    \
							      __ATOMIC_ACQUIRE));                  \
			if (is_private)                                                            \
				*at = value;                                                       \
			warp->has_changed_memory |= value != old;                                  \
			memo->repeats += __builtin_popcount(left ^ rest) -                         \
					 (memo->last_address != piece->address + delta);           \
			memo->last_address = piece->address + delta;                               \
		}                                                                                  \
	}
UPDATER(update_16, uint16_t)
UPDATER(update_32, uint32_t)
UPDATER(update_64, uint64_t)

HANDLER(op_atomic)
{
	ROW_ALIGNED uint64_t olds[LANES] = { 0 };
	unsigned bytes = op->site->bytes;
	access_mover *move = bytes == 8 ? update_64 : bytes == 4 ? update_32 : update_16;
	if (op->site->is_wide)
		access_run(warp, op, registers, true, move, olds);
	else
		access_run(warp, op, registers, false, move, olds);
	row_copy(op_row(registers, op->at[0]), olds, bytes == 8 ? ROW_WIDE : ROW_NARROW);
	warp->has_polled = true;
}

HANDLER(op_fence)
{
	if (op->variant == SCOPE_DEVICE)
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (warp->observer && warp->observer->fences)
		warp->observer->fences(warp, op->variant);
}

HANDLER(op_sleep)
{
	warp->has_polled = true;
}
