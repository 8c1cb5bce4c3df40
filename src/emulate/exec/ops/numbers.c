#include "emulate/exec/ops/numbers.h"

#include <fenv.h>

#include "emulate/exec/warp.h"

struct format {
	int exponent_bits, mantissa_bits;
	bool has_infinity;
};

static ALWAYS_INLINE struct format format_of(enum ptx_type type)
{
	switch (type) {
	case PTX_F16:
	case PTX_F16X2:
		return (struct format){ 5, 10, true };
	case PTX_BF16:
	case PTX_BF16X2:
		return (struct format){ 8, 7, true };
	case PTX_E4M3:
	case PTX_E4M3X2:
		return (struct format){ 4, 3, false };
	case PTX_E5M2:
	case PTX_E5M2X2:
		return (struct format){ 5, 2, true };
	default:
		return (struct format){ 8, 10, true };
	}
}

static ALWAYS_INLINE double power_of_two(int exponent)
{
	return double_of_bits((uint64_t)(1023 + exponent) << 52);
}

double small_value(uint32_t bits, enum ptx_type type)
{
	struct format format = format_of(type);
	int width = format.exponent_bits + format.mantissa_bits;
	uint32_t all = (1u << width) - 1, magnitude = bits & all, one = 1u << format.mantissa_bits;
	int exponent = (int)(magnitude >> format.mantissa_bits),
	    bias = (1 << (format.exponent_bits - 1)) - 1;
	double value = ((magnitude & (one - 1)) + (exponent ? one : 0)) *
		       power_of_two(MAX(exponent, 1) - bias - format.mantissa_bits);
	if (format.has_infinity ? magnitude > all - one : magnitude == all)
		value = format.has_infinity && magnitude == all - one + 1 ? INFINITY : NAN;
	return bits >> width & 1 ? -value : value;
}

uint32_t small_round(double value, enum ptx_type type, enum rounding rounding, bool stays_finite)
{
	struct format format = format_of(type);
	int width = format.exponent_bits + format.mantissa_bits;
	uint32_t all = (1u << width) - 1, sign = (uint32_t)(bits_of_double(value) >> 63);
	uint32_t past = format.has_infinity ? all + 1 - (1u << format.mantissa_bits) : all;
	if (isnan(value))
		return all;
	int least = 2 - (1 << (format.exponent_bits - 1));
	int exponent = MAX((int)(bits_of_double(value) >> 52 & 0x7ff) - 1023, least);
	bool grows = rounding == (sign ? ROUND_DOWN : ROUND_UP);
	bool shrinks = rounding == ROUND_TO_ZERO || rounding == (sign ? ROUND_UP : ROUND_DOWN);
	uint64_t magnitude = past;
	if (exponent < 256) {
		double units = fabs(value) * power_of_two(format.mantissa_bits - exponent);
		uint32_t whole = (uint32_t)units;
		double rest = units - whole;
		whole += grows ? rest > 0 : !shrinks && (rest > 0.5 || (rest == 0.5 && whole & 1));
		magnitude = ((uint64_t)(exponent - least) << format.mantissa_bits) + whole;
	}
	if (magnitude >= past)
		magnitude = past - (stays_finite || (shrinks && !isinf(value)));
	return sign << width | (uint32_t)magnitude;
}

static uint32_t flush_small(uint32_t bits, enum ptx_type type)
{
	return (bits & 0x7fff) >> format_of(type).mantissa_bits ? bits : bits & 0x8000;
}

/* The sum, with its lowest bit set if it is not exact, so that it can be rounded again. */
static double sticky_sum(double a, double b)
{
	double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
	if (!isfinite(sum) || error == 0 || bits_of_double(sum) & 1)
		return sum;
	return double_of_bits(bits_of_double(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

static double extreme(double a, double b, bool is_most, unsigned flags)
{
	if (flags & NUMBER_KEEPS_NAN && isunordered(a, b))
		return NAN;
	if (flags & NUMBER_XORS_SIGNS)
		return copysign(extreme(fabs(a), fabs(b), is_most, 0),
				signbit(a) != signbit(b) ? -1 : 1);
	bool is_less = a < b || (a == b && signbit(a));
	return isnan(b) || (!isnan(a) && is_less != is_most) ? a : b;
}

static double clamp(double value, unsigned flags)
{
	if (flags & NUMBER_SATURATES)
		return value > 1 ? 1 : value > 0 ? value : 0;
	return flags & NUMBER_RECTIFIES && value <= 0 ? 0 : value;
}

static double compute(enum half_operation operation, unsigned flags, double a, double b, double c)
{
	switch (operation) {
	case HALF_ADD:
		return sticky_sum(a, b);
	case HALF_SUBTRACT:
		return sticky_sum(a, -b);
	case HALF_MULTIPLY:
		return a * b;
	case HALF_FMA:
		return sticky_sum(a * b, c);
	case HALF_NEGATE:
		return -a;
	case HALF_ABSOLUTE:
		return fabs(a);
	case HALF_MIN:
	case HALF_MAX:
		return extreme(a, b, operation == HALF_MAX, flags);
	case HALF_EXP2:
		return exp2(a);
	default:
		return tanh(a);
	}
}

uint32_t half_compute(enum half_operation operation, enum ptx_type type, unsigned flags, uint32_t a,
		      uint32_t b, uint32_t c)
{
	uint32_t result = 0;
	for (unsigned shift = 0; shift < ptx_type_bits(type); shift += 16) {
		uint32_t parts[] = { a >> shift, b >> shift, c >> shift };
		double values[3];
		for (size_t i = 0; i < 3; i++)
			values[i] = small_value(flags & NUMBER_FLUSHES ? flush_small(parts[i], type)
								       : parts[i],
						type);
		double value =
			clamp(compute(operation, flags, values[0], values[1], values[2]), flags);
		uint32_t bits = small_round(value, type, ROUND_NEAREST, false);
		bool is_tiny = flags & NUMBER_FLUSHES &&
			       (small_round(2 * value, type, ROUND_NEAREST, false) & 0x7fff) >>
				       format_of(type).mantissa_bits < 2;
		result |= (is_tiny ? bits & 0x8000 : bits) << shift;
	}
	return result;
}

HANDLER(op_half)
{
	uint32_t *d = op_row(registers, op->at[0]);
	const uint32_t *a = op_row(registers, op->at[1]), *b = op_row(registers, op->at[2]),
		       *c = op_row(registers, op->at[3]);
	LANES_OF(i, warp->mask)
		d[i] = half_compute(op->variant >> 16, op->variant & 0xff, op->variant >> 8 & 0xff,
				    a[i], b[i], c[i]);
}

HANDLER(op_small_to_float)
{
	float *d = op_row(registers, op->at[0]);
	const uint32_t *a = op_row(registers, op->at[1]);
	enum ptx_type type = op->variant & 0xff;
	bool flushes = op->variant >> 8 & NUMBER_FLUSHES;
	if (format_of(type).exponent_bits == 8) {
		EACH_LANE(i)
			d[i] = float_of_bits(a[i] << 16);
		return;
	}
#ifdef __F16C__
	if (!flushes && ptx_is_half(type)) {
		ROW_ALIGNED uint16_t halves[LANES];
		EACH_LANE(i)
			halves[i] = a[i];
		for (unsigned i = 0; i < LANES; i += 8)
			_mm256_storeu_ps(d + i, _mm256_cvtph_ps(*(const __m128i *)(halves + i)));
		EACH_LANE(i)
			d[i] = canonical(d[i]);
		return;
	}
#endif
	LANES_OF(i, warp->mask)
		d[i] = canonical(
			(float)small_value(flushes ? flush_small(a[i], type) : a[i], type));
}

static uint32_t narrow(double value, uint32_t variant)
{
	unsigned flags = variant >> 8 & 0xff;
	return small_round(clamp(value, flags), variant & 0xff, variant >> 16,
			   flags & NUMBER_STAYS_FINITE);
}

HANDLER(op_double_to_small)
{
	uint32_t *d = op_row(registers, op->at[0]);
	const double *a = op_row(registers, op->at[1]);
	int mantissa_bits = format_of(op->variant & 0xff).mantissa_bits;
	LANES_OF(i, warp->mask) {
		uint64_t bits = bits_of_double(a[i]);
		d[i] = narrow(a[i], op->variant);
		/* Only this conversion keeps a NaN's sign and leading bits. */
		if (isnan(a[i]) && d[i])
			d[i] = (bits >> 48 & 0x8000) | (0x7fff & -1u << (mantissa_bits - 1)) |
			       bits << 12 >> (64 - mantissa_bits);
	}
}

HANDLER(op_float_to_small)
{
	uint32_t *d = op_row(registers, op->at[0]);
	const float *a = op_row(registers, op->at[1]);
	LANES_OF(i, warp->mask)
		d[i] = narrow(a[i], op->variant);
}

HANDLER(op_rounded)
{
	static const int modes[] = {
		[ROUND_TO_ZERO] = FE_TOWARDZERO, [ROUND_DOWN] = FE_DOWNWARD, [ROUND_UP] = FE_UPWARD
	};
	fesetround(modes[op->variant]);
	op->inner(op, registers, warp);
	fesetround(FE_TONEAREST);
}

HANDLER(op_flushed)
{
	enum { LEAST_NORMAL = 0x800000 };
	op_handler *run = op->variant ? op_rounded : op->inner;
	uint32_t *results = op_row(registers, op->at[0]);
	ROW_ALIGNED int32_t is_least[LANES];
	run(op, registers, warp);
	EACH_LANE(i) {
		results[i] = flushed(results[i]);
		is_least[i] = -(results[i] << 1 == 2 * LEAST_NORMAL);
	}
	if (!row_signs(is_least))
		return;
	ROW_ALIGNED float twice[4][LANES];
	struct op again = *op;
	again.at[0] = (int64_t)(uintptr_t)twice[0];
	for (size_t source = 1; source <= 3; source += 2) {
		EACH_LANE(i)
			twice[source][i] =
				2 * ((const float *)op_row(registers, op->at[source]))[i];
		again.at[source] = (int64_t)(uintptr_t)twice[source];
	}
	run(&again, registers, warp);
	LANES_OF(i, row_signs(is_least))
		results[i] -= fabsf(twice[0][i]) < 0x1p-125f ? LEAST_NORMAL : 0;
}

uint32_t bits_permute(uint32_t a, uint32_t b, uint32_t selector, unsigned mode)
{
	/* The selectors that .f4e, .b4e, .rc8, .ecl, .ecr and .rc16 stand for. */
	static const uint16_t fixed[][4] = {
		{ 0x3210, 0x4321, 0x5432, 0x6543 }, { 0x5670, 0x6701, 0x7012, 0x0123 },
		{ 0x0000, 0x1111, 0x2222, 0x3333 }, { 0x3210, 0x3211, 0x3222, 0x3333 },
		{ 0x0000, 0x1110, 0x2210, 0x3210 }, { 0x1010, 0x3232, 0x1010, 0x3232 },
	};
	uint64_t bytes = (uint64_t)b << 32 | a;
	uint32_t result = 0;
	selector = mode ? fixed[mode - 1][selector & 3] : selector;
	for (unsigned i = 0; i < 4; i++, selector >>= 4) {
		uint8_t byte = bytes >> 8 * (selector & 7);
		result |= (uint32_t)(selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
	}
	return result;
}

uint32_t bits_find_nth(uint32_t mask, uint32_t base, int32_t offset)
{
	if (!offset)
		return base < 32 && mask >> base & 1 ? base : UINT32_MAX;
	int32_t step = offset > 0 ? 1 : -1;
	for (uint32_t at = base; at < 32; at += step)
		if (mask >> at & 1 && !(offset -= step))
			return at;
	return UINT32_MAX;
}

static uint64_t low_bits(uint32_t count)
{
	return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

uint64_t bits_extract(uint64_t value, uint32_t start, uint32_t length, unsigned width,
		      bool is_signed)
{
	if (!length)
		return 0;
	uint32_t inside = start < width ? MIN(length, width - start) : 0;
	bool is_negative = is_signed && value >> MIN((uint64_t)start + length - 1, width - 1) & 1;
	return (value >> (start & 63) & low_bits(inside)) | (is_negative ? ~low_bits(inside) : 0);
}

uint64_t bits_insert(uint64_t field, uint64_t value, uint32_t start, uint32_t length,
		     unsigned width)
{
	return start < width ? value ^ ((value ^ field << start) & low_bits(length) << start)
			     : value;
}

uint64_t bits_reverse(uint64_t value)
{
	value = (value >> 1 & 0x5555555555555555) | (value & 0x5555555555555555) << 1;
	value = (value >> 2 & 0x3333333333333333) | (value & 0x3333333333333333) << 2;
	value = (value >> 4 & 0x0f0f0f0f0f0f0f0f) | (value & 0x0f0f0f0f0f0f0f0f) << 4;
	return __builtin_bswap64(value);
}

double sticky_double(uint64_t magnitude)
{
	uint64_t lost = magnitude >> 53 ? 0x7ff : 0;
	return (double)((magnitude & ~lost) | (magnitude & lost ? lost + 1 : 0));
}
