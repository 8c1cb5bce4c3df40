/* Arithmetic as a GPU does it, where C has no such operator: small floats, NaNs and bit fields. */
#pragma once

#include <math.h>

#include "emulate/exec/rows.h"

enum rounding { ROUND_NEAREST, ROUND_TO_ZERO, ROUND_DOWN, ROUND_UP };

/* Every NaN that 32-bit arithmetic makes is this one. */
static ALWAYS_INLINE float canonical(float value)
{
	return isnan(value) ? float_of_bits(0x7fffffff) : value;
}

/* A subnormal float becomes a zero of its sign. */
static ALWAYS_INLINE uint32_t flushed(uint32_t bits)
{
	return bits & 0x7f800000 ? bits : bits & 0x80000000;
}

/* `type` is a float of under 32 bits, or tf32 in its low 19 bits; for a pair, one of its halves. */
double small_value(uint32_t bits, enum ptx_type type);
uint32_t small_round(double value, enum ptx_type type, enum rounding rounding, bool stays_finite);

enum half_operation {
	HALF_ADD,
	HALF_SUBTRACT,
	HALF_MULTIPLY,
	HALF_FMA,
	HALF_NEGATE,
	HALF_ABSOLUTE,
	HALF_MIN,
	HALF_MAX,
	HALF_EXP2,
	HALF_TANH,
};

enum number_flag {
	NUMBER_FLUSHES = 1,
	NUMBER_SATURATES = 2, /* to between 0 and 1 */
	NUMBER_RECTIFIES = 4,
	NUMBER_KEEPS_NAN = 8,
	NUMBER_XORS_SIGNS = 16,
	NUMBER_STAYS_FINITE = 32,
};

/* On f16 or bf16, or on both halves of a pair. */
uint32_t half_compute(enum half_operation operation, enum ptx_type type, unsigned flags, uint32_t a,
		      uint32_t b, uint32_t c);

/* The variant of these ops: a type, flags, and an operation or a rounding. */
static inline uint32_t number_variant(enum ptx_type type, unsigned flags, unsigned how)
{
	return type | flags << 8 | how << 16;
}

HANDLER(op_half);
HANDLER(op_small_to_float);
HANDLER(op_double_to_small);
HANDLER(op_float_to_small);

/* Runs `inner` with the rounding that the variant names. */
HANDLER(op_rounded);

/* The same for a product or quotient with .ftz, which is tiny if it would be with a wider exponent.
 */
HANDLER(op_flushed);

uint32_t bits_permute(uint32_t a, uint32_t b, uint32_t selector, unsigned mode);
uint32_t bits_find_nth(uint32_t mask, uint32_t base, int32_t offset);
uint64_t bits_extract(uint64_t value, uint32_t start, uint32_t length, unsigned width,
		      bool is_signed);
uint64_t bits_insert(uint64_t field, uint64_t value, uint32_t start, uint32_t length,
		     unsigned width);
uint64_t bits_reverse(uint64_t value);

/* The nearest doubles lose what a second rounding needs. This keeps it, in the lowest bit. */
double sticky_double(uint64_t magnitude);
