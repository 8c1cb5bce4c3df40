/* Operations on a value for each of the 32 lanes. Plain loops are left to the vectoriser. */
#pragma once

#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "emulate/exec/program.h"

#define ROW_ALIGNED __attribute__((aligned(32)))
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Rows are equal or apart, so a lane's result never reaches another lane's source. */
#ifdef __clang__
#define EACH_LANE(lane)                                                                            \
	_Pragma("clang loop vectorize(assume_safety)") for (unsigned lane = 0; lane < LANES; lane++)
#else
#define EACH_LANE(lane) _Pragma("GCC ivdep") for (unsigned lane = 0; lane < LANES; lane++)
#endif

#define LANES_OF(lane, mask)                                                                       \
	for (uint32_t left_##lane = (mask), lane;                                                  \
	     left_##lane && (lane = __builtin_ctz(left_##lane), true);                             \
	     left_##lane &= left_##lane - 1)

#define LANE_BITS_4(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
static const uint32_t lane_bits[LANES] ROW_ALIGNED = {
	LANE_BITS_4(0),	 LANE_BITS_4(4),  LANE_BITS_4(8),  LANE_BITS_4(12),
	LANE_BITS_4(16), LANE_BITS_4(20), LANE_BITS_4(24), LANE_BITS_4(28),
};

/* All ones if the lane is in the mask, else 0. */
static ALWAYS_INLINE int32_t lane_select(uint32_t mask, unsigned lane)
{
	return -(int32_t)((mask & lane_bits[lane]) == lane_bits[lane]);
}

static inline unsigned first_lane(uint32_t mask)
{
	return __builtin_ctz(mask);
}

/* The mask of the lanes whose value is negative. */
static ALWAYS_INLINE uint32_t row_signs(const int32_t *row)
{
	uint32_t mask = 0;
#ifdef __AVX2__
	for (unsigned i = 0; i < LANES; i += 8)
		mask |= (uint32_t)_mm256_movemask_ps(_mm256_loadu_ps((const float *)row + i)) << i;
#else
	EACH_LANE(i)
		mask |= lane_bits[i] & (uint32_t)(row[i] >> 31);
#endif
	return mask;
}

/* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): it gives up on loops of 32 */
/* Copies the lanes of the mask. */
static ALWAYS_INLINE void row_merge(void *to, const void *from, uint32_t mask, enum row_kind kind)
{
	uint32_t *narrow = to;
	uint64_t *wide = to;
	if (kind == ROW_PREDICATE) {
		*narrow ^= (*narrow ^ *(const uint32_t *)from) & mask;
	} else if (kind == ROW_NARROW) {
		EACH_LANE(i)
			narrow[i] ^=
				(narrow[i] ^ ((const uint32_t *)from)[i]) & lane_select(mask, i);
	} else {
		EACH_LANE(i)
			wide[i] ^= (wide[i] ^ ((const uint64_t *)from)[i]) &
				   (int64_t)lane_select(mask, i);
	}
}

/* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */

static ALWAYS_INLINE void row_copy(void *to, const void *from, enum row_kind kind)
{
	if (kind == ROW_PREDICATE) {
		*(uint32_t *)to = *(const uint32_t *)from;
		return;
	}
	/* A loop over lanes would become a call of memcpy(). */
	typedef uint32_t eight __attribute__((vector_size(32), aligned(4)));
#pragma GCC unroll 8
	for (unsigned i = 0; i < row_bytes(kind) / sizeof(eight); i++)
		((eight *)to)[i] = ((const eight *)from)[i];
}

static ALWAYS_INLINE void row_fill(void *row, uint64_t value, enum row_kind kind)
{
	if (kind == ROW_WIDE) {
		EACH_LANE(i)
			((uint64_t *)row)[i] = value;
	} else {
		EACH_LANE(i)
			((uint32_t *)row)[i] = (uint32_t)value;
	}
}

static ALWAYS_INLINE uint64_t row_get(const void *row, unsigned lane, bool is_wide)
{
	return is_wide ? ((const uint64_t *)row)[lane] : ((const uint32_t *)row)[lane];
}

static ALWAYS_INLINE void row_set(void *row, unsigned lane, bool is_wide, uint64_t value)
{
	if (is_wide)
		((uint64_t *)row)[lane] = value;
	else
		((uint32_t *)row)[lane] = (uint32_t)value;
}

#define BIT_CAST(name, to, from)                                                                   \
	static ALWAYS_INLINE to name(from value)                                                   \
	{                                                                                          \
		to result;                                                                         \
		memcpy(&result, &value, sizeof(result));                                           \
		return result;                                                                     \
	}
BIT_CAST(float_of_bits, float, uint32_t)
BIT_CAST(bits_of_float, uint32_t, float)
BIT_CAST(double_of_bits, double, uint64_t)
BIT_CAST(bits_of_double, uint64_t, double)
#undef BIT_CAST
