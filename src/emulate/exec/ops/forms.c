#include "emulate/exec/ops/forms.h"

#include "emulate/exec/ops/numbers.h"

/* For each type of the table: X(name, in a row, as a value, in PTX). */
#define TYPES(X)                                                                                   \
	X(no, uint32_t, uint32_t, PTX_NO_TYPE)                                                     \
	X(b16, uint32_t, uint16_t, PTX_B16)                                                        \
	X(u16, uint32_t, uint16_t, PTX_U16)                                                        \
	X(s16, uint32_t, int16_t, PTX_S16)                                                         \
	X(b32, uint32_t, uint32_t, PTX_B32)                                                        \
	X(u32, uint32_t, uint32_t, PTX_U32)                                                        \
	X(s32, int32_t, int32_t, PTX_S32)                                                          \
	X(b64, uint64_t, uint64_t, PTX_B64)                                                        \
	X(u64, uint64_t, uint64_t, PTX_U64)                                                        \
	X(s64, int64_t, int64_t, PTX_S64)                                                          \
	X(raw, float, float, PTX_F32)                                                              \
	X(f32, float, float, PTX_F32)                                                              \
	X(f64, double, double, PTX_F64)

#define DECLARE(name, stored, value, type)                                                         \
	typedef value value_##name;                                                                \
	enum { TYPE_##name = type };                                                               \
	static ALWAYS_INLINE __attribute__((unused))                                               \
	value get_##name(const void *row, unsigned lane)                                           \
	{                                                                                          \
		return (value)((const stored *)row)[lane];                                         \
	}                                                                                          \
	static ALWAYS_INLINE                                                                       \
		__attribute__((unused)) void set_##name(void *row, unsigned lane, value result)    \
	{                                                                                          \
		((stored *)row)[lane] = (stored)result;                                            \
	}
TYPES(DECLARE)
#define set_f32(row, lane, result) set_f32(row, lane, canonical(result))

typedef int32_t value_pred;
enum { TYPE_pred = PTX_PRED };
#define get_pred(row, lane) lane_select(third_predicate, lane)

enum { IS_SIGNED_u32, IS_SIGNED_s32, IS_SIGNED_u64 = 0, IS_SIGNED_s64 };

#define SATURATE(value, least, most) MIN(MAX(value, least), most)
#define EXTEND(value, bits) ((int32_t)((uint32_t)(value) << (32 - (bits))) >> (32 - (bits)))

/* A NaN loses to a number, and -0 is less than +0. */
#define EXTREME(a, b, T, beats, join)                                                              \
	(isnan(a)      ? (b)                                                                       \
	 : (a) == (b)  ? T##_of_bits(bits_of_##T(a) join bits_of_##T(b))                           \
	 : (b)beats(a) ? (b)                                                                       \
		       : (a))
#define LEAST(a, b, T) EXTREME(a, b, T, <, |)
#define MOST(a, b, T) EXTREME(a, b, T, >, &)

#define SOURCE(name, T, index) __attribute__((unused)) value_##T name = get_##T(rows[index], lane)

#define FORM(name, D, A, B, C, E, value)                                                           \
	static HANDLER(run_##name)                                                                 \
	{                                                                                          \
		void *rows[] = { op_row(registers, op->at[0]), op_row(registers, op->at[1]),       \
				 op_row(registers, op->at[2]), op_row(registers, op->at[3]),       \
				 op_row(registers, op->at[4]) };                                   \
		__attribute__((unused)) uint32_t third_predicate = *(const uint32_t *)rows[3];     \
		EACH_LANE(lane) {                                                                  \
			SOURCE(a, A, 1);                                                           \
			SOURCE(b, B, 2);                                                           \
			SOURCE(c, C, 3);                                                           \
			SOURCE(e, E, 4);                                                           \
			set_##D(rows[0], lane, (value_##D)(value));                                \
		}                                                                                  \
	}

#define TEST(name, A, B, holds)                                                                    \
	static HANDLER(run_##name)                                                                 \
	{                                                                                          \
		const void *rows[] = { op_row(registers, op->at[1]),                               \
				       op_row(registers, op->at[2]) };                             \
		ROW_ALIGNED int32_t results[LANES];                                                \
		EACH_LANE(lane) {                                                                  \
			SOURCE(a, A, 0);                                                           \
			SOURCE(b, B, 1);                                                           \
			results[lane] = (holds) ? -1 : 0;                                          \
		}                                                                                  \
		*(uint32_t *)op_row(registers, op->at[0]) = row_signs(results) ^ op->variant;      \
	}

#include "emulate/exec/ops/form_list.h"

#define LOGIC(name, value)                                                                         \
	static HANDLER(run_##name)                                                                 \
	{                                                                                          \
		__attribute__((unused))                                                            \
		uint32_t a = *(const uint32_t *)op_row(registers, op->at[1]),                      \
			 b = *(const uint32_t *)op_row(registers, op->at[2]);                      \
		*(uint32_t *)op_row(registers, op->at[0]) = (value) ^ op->variant;                 \
	}
LOGIC(and_pred, a &b)
LOGIC(or_pred, a | b)
LOGIC(xor_pred, a ^ b)
LOGIC(mov_pred, a)

#define ROW(name, D, A, B, C, E)                                                                   \
	[FORM_##name] = { #name,                                                                   \
			  run_##name,                                                              \
			  { (int)TYPE_##D, (int)TYPE_##A, (int)TYPE_##B, (int)TYPE_##C,            \
			    (int)TYPE_##E } },

const struct form_row forms[FORM_COUNT] = {
#define FORM(name, D, A, B, C, E, value) ROW(name, D, A, B, C, E)
#define TEST(name, A, B, holds) ROW(name, pred, A, B, no, no)
#include "emulate/exec/ops/form_list.h"
	/* clang-format off */
	ROW(and_pred, pred, pred, pred, no, no)
	ROW(or_pred, pred, pred, pred, no, no)
	ROW(xor_pred, pred, pred, pred, no, no)
	ROW(mov_pred, pred, pred, no, no, no)
	/* clang-format on */
};
