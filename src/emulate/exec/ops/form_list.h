/*
 * The instructions that work lane by lane, as a table that forms.h and forms.c each read in their
 * own way. A name is an opcode with `_` for its dots; the decoder itself deals with rounding, .ftz
 * and a float's .sat. Names that no opcode has are steps of other instructions.
 *
 *   FORM(name, the types of the result and of the sources a, b, c and e, the result)
 *   TEST(name, the types of a and b, whether a predicate holds)
 *
 * A result of type f32 has the canonical NaN.
 */
/* clang-format off */
#define FORM1(name, D, A, value) FORM(name, D, A, no, no, no, value)
#define FORM2(name, D, A, B, value) FORM(name, D, A, B, no, no, value)
#define FORM3(name, D, A, B, C, value) FORM(name, D, A, B, C, no, value)
#define UNARY(name, T, value) FORM1(name##_##T, T, T, value)
#define BINARY(name, T, value) FORM2(name##_##T, T, T, T, value)
#define TERNARY(name, T, value) FORM3(name##_##T, T, T, T, T, value)
#define UNSIGNED(KIND, name, value) KIND(name, u16, value) KIND(name, u32, value) KIND(name, u64, value)
#define SIGNED(KIND, name, value) KIND(name, s16, value) KIND(name, s32, value) KIND(name, s64, value)
#define INTEGERS(KIND, name, value) UNSIGNED(KIND, name, value) SIGNED(KIND, name, value)
#define BITS(KIND, name, value) KIND(name, b16, value) KIND(name, b32, value) KIND(name, b64, value)
#define FLOATS(KIND, name, value) KIND(name, f32, value) KIND(name, f64, value)

/* Integers. */
INTEGERS(BINARY, add, a + b)
INTEGERS(BINARY, sub, a - b)
INTEGERS(BINARY, mul_lo, 1u * a * b)
INTEGERS(TERNARY, mad_lo, 1u * a * b + c)
INTEGERS(BINARY, min, MIN(a, b))
INTEGERS(BINARY, max, MAX(a, b))
INTEGERS(TERNARY, sad, c + (a < b ? b - a : a - b))
SIGNED(UNARY, abs, a < 0 ? -a : a)
SIGNED(UNARY, neg, -a)
BINARY(add_sat, s32, SATURATE((int64_t)a + b, INT32_MIN, INT32_MAX))
BINARY(sub_sat, s32, SATURATE((int64_t)a - b, INT32_MIN, INT32_MAX))
BINARY(min_relu, s32, MAX(MIN(a, b), 0))
BINARY(max_relu, s32, MAX(MAX(a, b), 0))

#define PRODUCTS(T, W, wide, bits)                                                                 \
	BINARY(mul_hi, T, (wide)a * b >> bits)                                                     \
	TERNARY(mad_hi, T, ((wide)a * b >> bits) + c)                                              \
	FORM2(mul_wide_##T, W, T, T, (wide)a * b)                                                  \
	FORM3(mad_wide_##T, W, T, T, W, (wide)a * b + c)
PRODUCTS(u16, u32, uint32_t, 16)
PRODUCTS(s16, s32, int32_t, 16)
PRODUCTS(u32, u64, uint64_t, 32)
PRODUCTS(s32, s64, int64_t, 32)
BINARY(mul_hi, u64, (unsigned __int128)a * b >> 64)
BINARY(mul_hi, s64, (__int128)a * b >> 64)
TERNARY(mad_hi, u64, ((unsigned __int128)a * b >> 64) + c)
TERNARY(mad_hi, s64, ((__int128)a * b >> 64) + c)
TERNARY(mad_hi_sat, s32, SATURATE(((int64_t)a * b >> 32) + c, INT32_MIN, INT32_MAX))

#define PRODUCTS_24(T, product)                                                                    \
	BINARY(mul24_lo, T, product)                                                               \
	BINARY(mul24_hi, T, (product) >> 16)                                                       \
	TERNARY(mad24_lo, T, (product) + c)                                                        \
	TERNARY(mad24_hi, T, ((product) >> 16) + c)
PRODUCTS_24(u32, (uint64_t)(a & 0xffffff) * (b & 0xffffff))
PRODUCTS_24(s32, (int64_t)EXTEND(a, 24) * EXTEND(b, 24))

/* A double holds a quotient of 32-bit numbers closely enough, and vectors can divide it. */
#define QUOTIENTS(T, quotient)                                                                     \
	BINARY(div, T, b ? (quotient) : -1u)                                                       \
	BINARY(rem, T, b ? a - (quotient) * b : -1u)
QUOTIENTS(u16, (uint32_t)(int32_t)((float)a / (float)(b | !b)))
QUOTIENTS(s16, (uint32_t)(int32_t)((float)a / (float)(b | !b)))
QUOTIENTS(u32, (uint32_t)((double)a / (b | !b)))
QUOTIENTS(s32, (uint32_t)(int32_t)((double)a / (b == -1 ? 1 : b | !b)) * (b == -1 ? -1 : 1))
BINARY(div, u64, b ? a / b : UINT64_MAX)
BINARY(rem, u64, b ? a % b : UINT64_MAX)
BINARY(div, s64, !b ? -1 : b == -1 ? -a : a / b)
BINARY(rem, s64, !b ? -1 : b == -1 ? 0 : a % b)

#define PART(value, T, index, bits)                                                                \
	(IS_SIGNED_##T ? EXTEND((value) >> (bits) * (index), bits)                                 \
		       : (int32_t)((value) >> (bits) * (index) & ((1u << (bits)) - 1)))
#define DOTS(A, B)                                                                                 \
	FORM3(dp4a_##A##_##B, u32, u32, u32, u32,                                                  \
	      c + PART(a, A, 0, 8) * PART(b, B, 0, 8) + PART(a, A, 1, 8) * PART(b, B, 1, 8) +      \
		      PART(a, A, 2, 8) * PART(b, B, 2, 8) + PART(a, A, 3, 8) * PART(b, B, 3, 8))   \
	FORM3(dp2a_lo_##A##_##B, u32, u32, u32, u32,                                               \
	      c + PART(a, A, 0, 16) * PART(b, B, 0, 8) + PART(a, A, 1, 16) * PART(b, B, 1, 8))     \
	FORM3(dp2a_hi_##A##_##B, u32, u32, u32, u32,                                               \
	      c + PART(a, A, 0, 16) * PART(b, B, 2, 8) + PART(a, A, 1, 16) * PART(b, B, 3, 8))
DOTS(u32, u32)
DOTS(u32, s32)
DOTS(s32, u32)
DOTS(s32, s32)

#define PAIRS(name, T, combine)                                                                    \
	FORM2(name, u32, u32, u32,                                                                 \
	      (combine(PART(a, T, 0, 16), PART(b, T, 0, 16)) & 0xffff) |                           \
		      (uint32_t)combine(PART(a, T, 1, 16), PART(b, T, 1, 16)) << 16)
#define PLUS(a, b) ((a) + (b))
#define MIN_RELU(a, b) MAX(MIN(a, b), 0)
#define MAX_RELU(a, b) MAX(MAX(a, b), 0)
PAIRS(add_u16x2, u32, PLUS)
PAIRS(add_s16x2, s32, PLUS)
PAIRS(min_u16x2, u32, MIN)
PAIRS(min_s16x2, s32, MIN)
PAIRS(max_u16x2, u32, MAX)
PAIRS(max_s16x2, s32, MAX)
PAIRS(min_relu_s16x2, s32, MIN_RELU)
PAIRS(max_relu_s16x2, s32, MAX_RELU)

/* The carry out of a + b + c. A borrow is the lack of a carry out of a + ~b + c. */
FORM3(sum_32, u32, u32, u32, u32, a + b + c)
FORM3(sum_64, u64, u64, u64, u32, a + b + c)
FORM3(carry_32, u32, u32, u32, u32, (a + b < a) | (a + b + c < c))
FORM3(carry_64, u32, u64, u64, u32, (a + b < a) | (a + b + c < c))

/* Bits. */
BITS(BINARY, and, a & b)
BITS(BINARY, or, a | b)
BITS(BINARY, xor, a ^ b)
BITS(UNARY, not, ~a)
BITS(UNARY, cnot, !a)
FORM2(shl_b16, b16, b16, u32, b < 16 ? (uint32_t)a << (b & 31) : 0)
FORM2(shl_b32, b32, b32, u32, a << (b & 31) & -(b < 32))
FORM2(shl_b64, b64, b64, u32, a << (uint64_t)(b & 63) & -(uint64_t)(b < 64))
#define SHIFT_RIGHT(T, W, bits) FORM2(shr_##T, T, T, u32, a >> (W)(b & (bits - 1)) & -(W)(b < bits))
SHIFT_RIGHT(b16, uint32_t, 16)
SHIFT_RIGHT(u16, uint32_t, 16)
SHIFT_RIGHT(b32, uint32_t, 32)
SHIFT_RIGHT(u32, uint32_t, 32)
SHIFT_RIGHT(b64, uint64_t, 64)
SHIFT_RIGHT(u64, uint64_t, 64)
FORM2(shr_s16, s16, s16, u32, a >> MIN(b, 15))
FORM2(shr_s32, s32, s32, u32, a >> MIN(b, 31))
FORM2(shr_s64, s64, s64, u32, a >> (uint64_t)MIN(b, 63))
TERNARY(shf_l_wrap, b32, b << (c & 31) | a >> 1 >> (~c & 31))
TERNARY(shf_r_wrap, b32, a >> (c & 31) | b << 1 << (~c & 31))
TERNARY(shf_l_clamp, b32, ((uint64_t)b << 32 | a) << MIN(c, 32) >> 32)
TERNARY(shf_r_clamp, b32, ((uint64_t)b << 32 | a) >> MIN(c, 32))
FORM1(popc_b32, u32, b32, __builtin_popcount(a))
FORM1(popc_b64, u32, b64, __builtin_popcountll(a))
FORM1(clz_b32, u32, b32, a ? __builtin_clz(a) : 32)
FORM1(clz_b64, u32, b64, a ? __builtin_clzll(a) : 64)
UNARY(brev, b32, bits_reverse(a) >> 32)
UNARY(brev, b64, bits_reverse(a))
#define FIELDS(T, bits, magnitude)                                                                 \
	FORM1(bfind_##T, u32, T, (magnitude) ? 63 - __builtin_clzll(magnitude) : -1)               \
	FORM1(bfind_shiftamt_##T, u32, T, (magnitude) ? __builtin_clzll(magnitude) + bits - 64 : -1) \
	FORM3(bfe_##T, T, T, u32, u32, bits_extract(a, b & 0xff, c & 0xff, bits, IS_SIGNED_##T))
FIELDS(u32, 32, a)
FIELDS(u64, 64, a)
FIELDS(s32, 32, a < 0 ? ~a : a)
FIELDS(s64, 64, a < 0 ? ~a : a)
FORM(bfi_b32, b32, b32, b32, u32, u32, bits_insert(a, b, c & 0xff, e & 0xff, 32))
FORM(bfi_b64, b64, b64, b64, u32, u32, bits_insert(a, b, c & 0xff, e & 0xff, 64))
BINARY(bmsk_clamp, b32, bits_insert(UINT32_MAX, 0, a, b, 32))
BINARY(bmsk_wrap, b32, bits_insert(UINT32_MAX, 0, a & 31, b & 31, 32))
BINARY(szext_clamp, u32, bits_extract(a, 0, MIN(b, 32), 32, false))
BINARY(szext_wrap, u32, bits_extract(a, 0, b & 31, 32, false))
FORM2(szext_clamp_s32, u32, u32, u32, bits_extract(a, 0, MIN(b, 32), 32, true))
FORM2(szext_wrap_s32, u32, u32, u32, bits_extract(a, 0, b & 31, 32, true))
FORM3(fns_b32, u32, u32, u32, s32, bits_find_nth(a, b, c))
#define PERMUTE(name, mode) FORM3(name, u32, u32, u32, u32, bits_permute(a, b, c, mode))
PERMUTE(prmt_b32, 0)
PERMUTE(prmt_f4e_b32, 1)
PERMUTE(prmt_b4e_b32, 2)
PERMUTE(prmt_rc8_b32, 3)
PERMUTE(prmt_ecl_b32, 4)
PERMUTE(prmt_ecr_b32, 5)
PERMUTE(prmt_rc16_b32, 6)
#define MINTERM(n) (-(e >> n & 1) & (n & 4 ? a : ~a) & (n & 2 ? b : ~b) & (n & 1 ? c : ~c))
FORM(lop3_b32, b32, b32, b32, b32, b32,
     MINTERM(0) | MINTERM(1) | MINTERM(2) | MINTERM(3) | MINTERM(4) | MINTERM(5) |
     MINTERM(6) | MINTERM(7))

/* Floats. */
BINARY(add, f32, a + b)
BINARY(sub, f32, a - b)
BINARY(mul, f32, a * b)
BINARY(div, f32, a / b)
UNARY(rcp, f32, 1 / a)
UNARY(sqrt, f32, sqrtf(a))
TERNARY(fma, f32, fmaf(a, b, c))
TERNARY(mad, f32, fmaf(a, b, c))
UNARY(abs, f32, fabsf(a))
UNARY(neg, f32, -a)
BINARY(add, f64, a + b)
BINARY(sub, f64, a - b)
BINARY(mul, f64, a * b)
BINARY(div, f64, a / b)
UNARY(rcp, f64, 1 / a)
UNARY(sqrt, f64, sqrt(a))
TERNARY(fma, f64, fma(a, b, c))
TERNARY(mad, f64, fma(a, b, c))
UNARY(abs, f64, fabs(a))
UNARY(neg, f64, -a)
FORM2(copysign_f32, u32, u32, u32, (a & 0x80000000) | (b & 0x7fffffff))
BINARY(copysign, f64, copysign(b, a))
BINARY(min, f32, LEAST(a, b, float))
BINARY(max, f32, MOST(a, b, float))
BINARY(min, f64, LEAST(a, b, double))
BINARY(max, f64, MOST(a, b, double))
BINARY(min_NaN, f32, isunordered(a, b) ? NAN : LEAST(a, b, float))
BINARY(max_NaN, f32, isunordered(a, b) ? NAN : MOST(a, b, float))
#define XOR_SIGNS(value) \
	float_of_bits(bits_of_float(value) | ((bits_of_float(a) ^ bits_of_float(b)) & 0x80000000))
BINARY(min_xorsign_abs, f32, XOR_SIGNS(LEAST(fabsf(a), fabsf(b), float)))
BINARY(max_xorsign_abs, f32, XOR_SIGNS(MOST(fabsf(a), fabsf(b), float)))
BINARY(min_NaN_xorsign_abs, f32, isunordered(a, b) ? NAN : XOR_SIGNS(MIN(fabsf(a), fabsf(b))))
BINARY(max_NaN_xorsign_abs, f32, isunordered(a, b) ? NAN : XOR_SIGNS(MAX(fabsf(a), fabsf(b))))
FORM1(flush, u32, u32, flushed(a))
FORM1(flush_float, f32, u32, float_of_bits(flushed(a)))
FORM1(tf32_away_on_ties, u32, u32, (a + (a << 1 < 0xff000000 ? 0x1000 : 0)) & 0xffffe000)
FORM1(tf32_finite, u32, u32, a << 1 < 0xff000000 ? a : a - 0x2000)
FLOATS(UNARY, saturate, a > 1 ? 1 : a > 0 ? a : 0)

/* Approximations, which are at least as close here as on a GPU. */
BINARY(div_full, f32, a / b)
BINARY(div_approx, f32, fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b)
FLOATS(UNARY, rcp_approx, 1 / a)
UNARY(sqrt_approx, f32, sqrtf(a))
FLOATS(UNARY, rsqrt_approx, 1 / sqrt(a))
UNARY(sin_approx, f32, sinf(a))
UNARY(cos_approx, f32, cosf(a))
UNARY(lg2_approx, f32, log2f(a))
UNARY(ex2_approx, f32, exp2f(a))
UNARY(tanh_approx, f32, tanhf(a))
/* With .ftz, these take only the upper word of a double, and give only that. */
FORM1(upper_word, u64, u64, a & (a << 1 >> 53 ? 0xffffffff00000000 : 0x8000000000000000))

/* Steps of conversions. */
FORM1(copy_32, u32, u32, a)
FORM1(copy_64, u64, u64, a)
FORM1(from_u8, u32, u32, (uint8_t)a)
FORM1(from_s8, u32, u32, EXTEND(a, 8))
FORM1(from_u16, u32, u16, a)
FORM1(from_s16, s32, s16, a)
FORM1(from_u32, u64, u32, a)
FORM1(from_s32, s64, s32, a)
FORM1(low_word, u32, u64, a)
FORM1(high_word, u32, u64, a >> 32)
FORM2(join_words, u64, u32, u32, (uint64_t)b << 32 | a)
FORM2(join_halves, u32, u32, u32, b << 16 | (a & 0xffff))
FORM2(join_bytes, u32, u32, u32, (b & 0xff) << 8 | (a & 0xff))
FORM1(float_from_u32, f32, u32, a)
FORM1(float_from_s32, f32, s32, a)
FORM1(float_from_u64, f32, u64, a)
FORM1(float_from_s64, f32, s64, a)
FORM1(float_from_double, raw, f64, a)
FORM1(double_from_u32, f64, u32, fabs((double)a))
FORM1(double_from_s32, f64, s32, a)
FORM1(double_from_u64, f64, u64, fabs((double)a))
FORM1(double_from_s64, f64, s64, a)
FORM1(double_from_float, f64, f32, a)
FORM1(sticky_from_u64, f64, u64, sticky_double(a))
FORM1(sticky_from_s64, f64, s64, a < 0 ? -sticky_double(-a) : sticky_double(a))
UNARY(round_nearest, f32, rintf(a))
UNARY(round_to_zero, f32, truncf(a))
UNARY(round_down, f32, floorf(a))
UNARY(round_up, f32, ceilf(a))
UNARY(round_nearest, f64, rint(a))
UNARY(round_to_zero, f64, trunc(a))
UNARY(round_down, f64, floor(a))
UNARY(round_up, f64, ceil(a))
FORM1(s32_from_float, s32, f32, a >= 0x1p31f ? INT32_MAX : (int32_t)(isnan(a) ? 0 : MAX(a, -0x1p31f)))
FORM1(u32_from_float, u32, f32, a >= 0x1p32f ? UINT32_MAX : (uint32_t)(a > 0 ? a : 0))
FORM1(s32_from_double, s32, f64, isnan(a) ? INT32_MIN : (int32_t)SATURATE(a, INT32_MIN, INT32_MAX))
FORM1(u32_from_double, u32, f64, isnan(a) ? 1u << 31 : (uint32_t)SATURATE(a, 0, UINT32_MAX))
FORM1(s64_from_double, s64, f64, a >= 0x1p63 ? INT64_MAX : a >= -0x1p63 ? (int64_t)a : INT64_MIN)
FORM1(u64_from_double, u64, f64,
      isnan(a) ? UINT64_C(1) << 63 : a >= 0x1p64 ? UINT64_MAX : (uint64_t)(a > 0 ? a : 0))

/* Comparisons. The decoder makes the others by swapping and negating these. */
#define COMPARISON(name, T, value) TEST(name##_##T, T, T, value)
#define CLASS(name, T, value) TEST(name##_##T, T, no, value)
UNSIGNED(COMPARISON, equal, a == b)
INTEGERS(COMPARISON, less, a < b)
FLOATS(COMPARISON, equal, a == b)
FLOATS(COMPARISON, less, a < b)
FLOATS(COMPARISON, at_most, a <= b)
FLOATS(COMPARISON, differs, (a < b) | (a > b))
FLOATS(COMPARISON, ordered, !isunordered(a, b))
FLOATS(CLASS, testp_finite, isfinite(a))
FLOATS(CLASS, testp_infinite, isinf(a))
FLOATS(CLASS, testp_number, !isnan(a))
FLOATS(CLASS, testp_notanumber, isnan(a))
FLOATS(CLASS, testp_normal, isnormal(a) || a == 0)
FLOATS(CLASS, testp_subnormal, fpclassify(a) == FP_SUBNORMAL)
FORM3(select_32, u32, u32, u32, pred, c ? a : b)
FORM3(select_64, u64, u64, u64, pred, b ^ ((a ^ b) & (int64_t)c))

#undef FORM
#undef TEST
