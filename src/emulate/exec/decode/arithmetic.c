/* Decodes arithmetic, comparisons and selections. */
#include <stdio.h>

#include "emulate/exec/decode/builder.h"
#include "emulate/exec/ops/numbers.h"

/* The form whose name is this word, the modifiers that are left, and the types; else FORM_COUNT. */
static enum form find_form(const char *name, const struct decoder *modifiers,
			   const enum ptx_type *types, unsigned type_count)
{
	char key[2 * sizeof(modifiers->opcode)];
	char *end = stpcpy(key, name);
	for (unsigned i = 0; modifiers && i < modifiers->word_count; i++)
		if (modifiers->words[i])
			end = stpcpy(stpcpy(end, "_"), modifiers->words[i]);
	for (unsigned i = 0; i < type_count; i++)
		end = stpcpy(stpcpy(end, "_"), ptx_type_name(types[i]));
	enum form form = 0;
	while (form < FORM_COUNT &&
	       (forms[form].name[0] != key[0] || strcmp(forms[form].name, key) != 0))
		form++;
	return form;
}

void emit_rounding(struct op *op, int rounding)
{
	if (rounding <= ROUND_NEAREST)
		return;
	op->inner = op->run;
	op->run = op_rounded;
	op->variant = rounding;
}

static void decode_half(struct decoder *decoder)
{
	static const struct {
		const char *name;
		unsigned sources;
	} operations[] = {
		[HALF_ADD] = { "add", 2 },	[HALF_SUBTRACT] = { "sub", 2 },
		[HALF_MULTIPLY] = { "mul", 2 }, [HALF_FMA] = { "fma", 3 },
		[HALF_NEGATE] = { "neg", 1 },	[HALF_ABSOLUTE] = { "abs", 1 },
		[HALF_MIN] = { "min", 2 },	[HALF_MAX] = { "max", 2 },
		[HALF_EXP2] = { "ex2", 1 },	[HALF_TANH] = { "tanh", 1 },
	};
	size_t which = 0;
	while (which < COUNT_OF(operations) && strcmp(operations[which].name, decoder->name) != 0)
		which++;
	if (!decoder_need(decoder, which < COUNT_OF(operations)) ||
	    !decoder_need_shape(decoder, 1, operations[which].sources + 1,
				operations[which].sources + 1))
		return;
	take_any(decoder, "rn approx");
	unsigned flags =
		take(decoder, "ftz") * NUMBER_FLUSHES | take(decoder, "sat") * NUMBER_SATURATES |
		take(decoder, "relu") * NUMBER_RECTIFIES | take(decoder, "NaN") * NUMBER_KEEPS_NAN |
		(take(decoder, "xorsign") && take(decoder, "abs")) * NUMBER_XORS_SIGNS;
	int64_t rows[4] = { result(decoder, decoder->operands, PTX_B32) };
	for (unsigned i = 1; i <= operations[which].sources; i++)
		rows[i] = source(decoder, &decoder->operands[i], PTX_B32);
	if (operations[which].sources == 2 && fuse_product(decoder, rows))
		which = HALF_FMA;
	emit(decoder, op_half, 1, rows, operations[which].sources + 1)->variant =
		number_variant(decoder->types[0], flags, which);
}

void decode_arithmetic(struct decoder *decoder)
{
	enum ptx_type type = decoder->types[0];
	if (ptx_is_half(type)) {
		decode_half(decoder);
		return;
	}
	if (strstr(decoder->instruction->opcode, ".cc.")) {
		decode_carry(decoder);
		return;
	}
	bool is_float = type == PTX_F32 || type == PTX_F64;
	bool negates = type == PTX_PRED && strcmp(decoder->name, "not") == 0;
	int rounding = is_float ? take_any(decoder, "rn rz rm rp") : -1;
	bool flushes = is_float && take(decoder, "ftz"),
	     saturates = type == PTX_F32 && take(decoder, "sat");
	enum form form = find_form(negates ? "mov" : decoder->name, decoder, decoder->types,
				   decoder->type_count);
	decoder->word_count = 0;
	if (!decoder_need(decoder, form < FORM_COUNT))
		return;
	const enum ptx_type *types = forms[form].types;
	enum form flush = type == PTX_F64 ? FORM_upper_word : FORM_flush;
	flushes &= type == PTX_F32 || form == FORM_rcp_approx_f64 || form == FORM_rsqrt_approx_f64;
	int64_t rows[OP_NEAR_OPERANDS];
	unsigned count = 1;
	while (count < OP_NEAR_OPERANDS && types[count])
		count++;
	if (!decoder_need_shape(decoder, decoder->type_count, count, count))
		return;
	for (unsigned i = 1; i < count; i++) {
		rows[i] = source(decoder, &decoder->operands[i], types[i]);
		rows[i] = flushes ? VALUE(decoder, flush, rows[i]) : rows[i];
	}
	if (is_float && count == 3 && fuse_product(decoder, rows)) {
		form = type == PTX_F32 ? FORM_fma_f32 : FORM_fma_f64;
		count++;
	}
	int64_t to = result(decoder, decoder->operands, types[0]);
	bool is_product = form == FORM_mul_f32 || form == FORM_div_f32 || form == FORM_fma_f32 ||
			  form == FORM_mad_f32;
	rows[0] = (flushes && !is_product) || saturates ? scratch(decoder, types[0]) : to;
	struct op *op = emit(decoder, forms[form].run, 1, rows, count);
	op->variant = negates ? ALL_LANES : 0;
	emit_rounding(op, rounding);
	if (flushes && is_product) {
		op->inner = forms[form].run;
		op->run = op_flushed;
		flushes = false;
	}
	if (flushes && saturates)
		EMIT(decoder, FORM_saturate_f32, to, VALUE(decoder, flush, rows[0]));
	else if (flushes || saturates)
		EMIT(decoder, flushes ? flush : FORM_saturate_f32, to, rows[0]);
}

void decode_carry(struct decoder *decoder)
{
	struct builder *builder = decoder->builder;
	enum ptx_type type = decoder->types[0];
	bool is_wide = ptx_type_bits(type) == 64,
	     takes_carry = decoder->name[strlen(decoder->name) - 1] == 'c';
	bool multiplies = strncmp(decoder->name, "mad", 3) == 0,
	     subtracts = strncmp(decoder->name, "sub", 3) == 0;
	bool gives_carry = take(decoder, "cc");
	decoder_need(decoder,
		     ptx_is_integer(type) && ptx_type_bits(type) >= 32 &&
			     (multiplies || subtracts || strncmp(decoder->name, "add", 3) == 0));
	if (!decoder_need_shape(decoder, 1, 3 + multiplies, 3 + multiplies))
		return;
	if (!builder->carry)
		builder->carry = builder_lasting_register(builder, ROW_NARROW);

	int64_t a = source(decoder, &decoder->operands[1], type),
		b = source(decoder, &decoder->operands[2], type);
	if (multiplies) {
		enum form product = find_form("mul", decoder, &type, 1);
		decoder->word_count = 0;
		if (!decoder_need(decoder, product < FORM_COUNT && forms[product].types[0] == type))
			return;
		a = VALUE(decoder, product, a, b);
		b = source(decoder, &decoder->operands[3], type);
	}
	int64_t one = constant(decoder, 1, PTX_U32),
		carry = takes_carry ? builder->carry : builder->zero;
	if (subtracts) {
		b = VALUE(decoder, is_wide ? FORM_not_b64 : FORM_not_b32, b);
		carry = VALUE(decoder, FORM_xor_b32, carry, one);
	}
	int64_t next =
		gives_carry ? VALUE(decoder, is_wide ? FORM_carry_64 : FORM_carry_32, a, b, carry)
			    : 0;
	EMIT(decoder, is_wide ? FORM_sum_64 : FORM_sum_32, result(decoder, decoder->operands, type),
	     a, b, carry);
	if (gives_carry)
		EMIT(decoder, FORM_xor_b32, builder->carry, next, subtracts ? one : builder->zero);
}

#define TESTS "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan"

/* Each of TESTS as one of the forms, with its sources swapped or its result negated. */
static const struct test {
	const char *form;
	bool swaps, negates;
} integer_tests[] = {
	{ "equal", 0, 0 }, { "equal", 0, 1 }, { "less", 0, 0 }, { "less", 1, 1 }, { "less", 1, 0 },
	{ "less", 0, 1 },  { "less", 0, 0 },  { "less", 1, 1 }, { "less", 1, 0 }, { "less", 0, 1 },
}, float_tests[] = {
	{ "equal", 0, 0 },   { "differs", 0, 0 }, { "less", 0, 0 },    { "at_most", 0, 0 }, { "less", 1, 0 },
	{ "at_most", 1, 0 }, { "", 0, 0 },	  { "", 0, 0 },	       { "", 0, 0 },	    { "", 0, 0 },
	{ "differs", 0, 1 }, { "equal", 0, 1 },	  { "at_most", 1, 1 }, { "less", 1, 1 },    { "at_most", 0, 1 },
	{ "less", 0, 1 },    { "ordered", 0, 0 }, { "ordered", 0, 1 },
};

struct comparison {
	enum ptx_type type;
	int test, logic;
	bool flushes;
};

static int64_t comparable(struct decoder *decoder, struct comparison how, unsigned operand,
			  unsigned half)
{
	int64_t row = source(decoder, &decoder->operands[operand], how.type);
	if (!ptx_is_half(how.type))
		return how.flushes && how.type == PTX_F32 ? VALUE(decoder, FORM_flush, row) : row;
	int64_t wide = scratch(decoder, PTX_F32);
	row = half ? VALUE(decoder, FORM_shr_u32, row, constant(decoder, 16, PTX_U32)) : row;
	emit(decoder, op_small_to_float, 1, OPERANDS(wide, row))->variant =
		number_variant(how.type, how.flushes * NUMBER_FLUSHES, 0);
	return wide;
}

static void emit_test(struct decoder *decoder, struct comparison how, unsigned half, bool negates,
		      int64_t to)
{
	bool is_integer = ptx_is_integer(how.type);
	if (!decoder_need(decoder, how.test >= 0 && (!is_integer ||
						     how.test < (int)COUNT_OF(integer_tests))))
		return;
	struct test test = is_integer ? integer_tests[how.test] : float_tests[how.test];
	enum ptx_type type = ptx_is_half(how.type) ? PTX_F32 : how.type;
	unsigned bits = ptx_type_bits(type);
	if (is_integer && bits >= 16 && (how.test < 2 || how.test > 5 || !ptx_is_signed(type)))
		type = bits == 16 ? PTX_U16 : bits == 32 ? PTX_U32 : PTX_U64;
	enum form form = find_form(test.form, NULL, &type, 1);
	if (!decoder_need(decoder, form < FORM_COUNT))
		return;
	int64_t a = comparable(decoder, how, 1 + test.swaps, half),
		b = comparable(decoder, how, 2 - test.swaps, half);
	int64_t plain = how.logic < 0 ? to : scratch(decoder, PTX_PRED);
	EMIT(decoder, form, plain, a, b)->variant = test.negates != negates ? ALL_LANES : 0;
	if (how.logic >= 0)
		EMIT(decoder, FORM_and_pred + how.logic, to, plain,
		     source(decoder, &decoder->operands[3], PTX_PRED));
}

/* What `set` gives for true. */
static uint32_t truth_of(enum ptx_type type)
{
	if (type == PTX_F32 || type == PTX_BF16 || type == PTX_BF16X2)
		return type == PTX_F32 ? 0x3f800000 : 0x3f80;
	return ptx_is_half(type) ? 0x3c00 : UINT32_MAX;
}

void decode_compare(struct decoder *decoder)
{
	bool gives_number = strcmp(decoder->name, "set") == 0;
	struct comparison how = { decoder->types[gives_number], take_any(decoder, TESTS),
				  take_any(decoder, "and or xor"), take(decoder, "ftz") };
	unsigned count = 3 + (how.logic >= 0);
	if (!decoder_need_shape(decoder, 1 + gives_number, count, count))
		return;
	bool is_pair = how.type == PTX_F16X2 || how.type == PTX_BF16X2;
	const struct ptx_operand *first = half_of(decoder->operands, 0),
				 *second = half_of(decoder->operands, 1);
	if (!gives_number && second->kind == PTX_SINK) {
		emit_test(decoder, how, 0, false, result(decoder, first, PTX_PRED));
		return;
	}
	int64_t holds[2] = { scratch(decoder, PTX_PRED), scratch(decoder, PTX_PRED) };
	emit_test(decoder, how, 0, false, holds[0]);
	if (!gives_number || is_pair)
		emit_test(decoder, how, is_pair, !is_pair, holds[1]);
	if (!gives_number) {
		emit_copy(decoder, result(decoder, first, PTX_PRED), holds[0], PTX_PRED);
		emit_copy(decoder, result(decoder, second, PTX_PRED), holds[1], PTX_PRED);
		return;
	}
	int64_t yes = constant(decoder, truth_of(decoder->types[0]), PTX_U32),
		no = decoder->builder->zero;
	int64_t to = result(decoder, first, PTX_U32);
	if (is_pair)
		EMIT(decoder, FORM_join_halves, to,
		     VALUE(decoder, FORM_select_32, yes, no, holds[0]),
		     VALUE(decoder, FORM_select_32, yes, no, holds[1]));
	else
		EMIT(decoder, FORM_select_32, to, yes, no, holds[0]);
}

static void emit_selection(struct decoder *decoder, int64_t predicate)
{
	enum ptx_type type = decoder->types[0];
	decoder_need(decoder, type != PTX_PRED);
	EMIT(decoder, row_kind_of(type) == ROW_WIDE ? FORM_select_64 : FORM_select_32,
	     result(decoder, decoder->operands, type), source(decoder, &decoder->operands[1], type),
	     source(decoder, &decoder->operands[2], type), predicate);
}

void decode_select(struct decoder *decoder)
{
	if (decoder_need_shape(decoder, 1, 4, 4))
		emit_selection(decoder, source(decoder, &decoder->operands[3], PTX_PRED));
}

void decode_select_by_sign(struct decoder *decoder)
{
	if (!decoder_need_shape(decoder, 2, 4, 4))
		return;
	bool is_float = decoder->types[1] == PTX_F32;
	int64_t sign = source(decoder, &decoder->operands[3], PTX_B32);
	sign = take(decoder, "ftz") ? VALUE(decoder, FORM_flush, sign) : sign;
	emit_selection(decoder, VALUE(decoder, is_float ? FORM_at_most_f32 : FORM_less_s32,
				      constant(decoder, is_float ? 0 : -1, PTX_B32), sign));
}
