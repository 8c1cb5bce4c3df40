/* Decodes moves, special registers and conversions. */
#include "emulate/exec/decode/builder.h"
#include "emulate/exec/ops/numbers.h"

static int64_t lane_row(struct decoder *decoder, const char *name)
{
	static const char *const names[] = { "laneid",	    "lanemask_eq", "lanemask_lt",
					     "lanemask_le", "lanemask_gt", "lanemask_ge" };
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		uint32_t *row = strcmp(name, names[i]) == 0
					? builder_alloc(decoder->builder, LANES, sizeof(*row))
					: NULL;
		for (uint32_t lane = 0; row && lane < LANES; lane++) {
			uint32_t own = 1u << lane, below = own - 1;
			row[lane] = (uint32_t[]){ lane,		  own,	 below, below | own,
						  ~(below | own), ~below }[i];
		}
		if (row)
			return (int64_t)(uintptr_t)row;
	}
	return 0;
}

int64_t special_register(struct decoder *decoder, const char *name, enum ptx_type *type_out)
{
	enum { FIXED = -1 };
	/* A name that ends in a dot has an axis. Each block is a cluster of its own. */
	static const struct {
		const char *name;
		int special;
		uint32_t value;
		enum ptx_type type;
	} registers[] = {
		{ "tid.", SPECIAL_THREAD, 0, PTX_U32 },
		{ "ntid.", SPECIAL_BLOCK_SIZE, 0, PTX_U32 },
		{ "ctaid.", SPECIAL_BLOCK, 0, PTX_U32 },
		{ "nctaid.", SPECIAL_GRID_SIZE, 0, PTX_U32 },
		{ "clusterid.", SPECIAL_BLOCK, 0, PTX_U32 },
		{ "nclusterid.", SPECIAL_GRID_SIZE, 0, PTX_U32 },
		{ "cluster_ctaid.", FIXED, 0, PTX_U32 },
		{ "cluster_nctaid.", FIXED, 1, PTX_U32 },
		{ "cluster_ctarank", FIXED, 0, PTX_U32 },
		{ "cluster_nctarank", FIXED, 1, PTX_U32 },
		{ "is_explicit_cluster", FIXED, 0, PTX_PRED },
		{ "warpid", SPECIAL_WARP, 0, PTX_U32 },
		{ "nwarpid", FIXED, 64, PTX_U32 },
		{ "smid", SPECIAL_MULTIPROCESSOR, 0, PTX_U32 },
		{ "nsmid", SPECIAL_MULTIPROCESSORS, 0, PTX_U32 },
		{ "gridid", SPECIAL_LAUNCH, 0, PTX_U64 },
		{ "clock", SPECIAL_CLOCK, 0, PTX_U32 },
		{ "clock64", SPECIAL_CLOCK, 0, PTX_U64 },
		{ "globaltimer", SPECIAL_TIME, 0, PTX_U64 },
		{ "globaltimer_lo", SPECIAL_TIME, 0, PTX_U32 },
		{ "dynamic_smem_size", SPECIAL_DYNAMIC_SHARED, 0, PTX_U32 },
		{ "total_smem_size", SPECIAL_TOTAL_SHARED, 0, PTX_U32 },
		{ "envreg1", SPECIAL_WORKSPACE_HIGH, 0, PTX_U32 },
		{ "envreg2", SPECIAL_WORKSPACE_LOW, 0, PTX_U32 },
		{ "reserved_smem_offset_1", FIXED, RESERVED_SHARED_BYTES / 4, PTX_U32 },
	};
	name++;
	*type_out = PTX_U32;
	for (size_t i = 0; i < COUNT_OF(registers); i++) {
		size_t length = strlen(registers[i].name);
		bool has_axis = registers[i].name[length - 1] == '.';
		if (strncmp(name, registers[i].name, length) != 0 ||
		    strlen(name) != length + has_axis)
			continue;
		unsigned axis = has_axis ? (unsigned)(name[length] - 'x') : 0;
		if (axis > 2)
			return 0;
		*type_out = registers[i].type;
		decoder->builder->program->uses_reserved_shared |= *name == 'r';
		return registers[i].special == FIXED
			       ? constant(decoder, registers[i].value, *type_out)
			       : emit_special(decoder, registers[i].special + axis, *type_out);
	}
	return lane_row(decoder, name);
}

static int64_t join(struct decoder *decoder, const struct ptx_operand *parts, unsigned count,
		    unsigned bits, int64_t to)
{
	if (count == 1)
		return source(decoder, parts, PTX_B32);
	enum form form = bits == 64   ? FORM_join_words
			 : bits == 32 ? FORM_join_halves
				      : FORM_join_bytes;
	int64_t low = join(decoder, parts, count / 2, bits / 2, 0);
	int64_t high = join(decoder, parts + count / 2, count / 2, bits / 2, 0);
	to = to ? to : scratch(decoder, PTX_B32);
	EMIT(decoder, form, to, low, high);
	return to;
}

static void split(struct decoder *decoder, const struct ptx_operand *parts, unsigned count,
		  unsigned bits, int64_t from)
{
	for (unsigned i = 0, shift = 0; i < count; i++, shift += bits / count) {
		if (parts[i].kind == PTX_SINK)
			continue;
		int64_t to = result(decoder, &parts[i], PTX_B32);
		enum form word = shift < 32 ? FORM_low_word : FORM_high_word;
		if (bits / count == 32)
			EMIT(decoder, word, to, from);
		else
			EMIT(decoder, FORM_shr_u32, to,
			     bits == 64 ? VALUE(decoder, word, from) : from,
			     constant(decoder, shift % 32, PTX_U32));
	}
}

void decode_move(struct decoder *decoder)
{
	if (!decoder_need_shape(decoder, 1, 2, 2))
		return;
	enum ptx_type type = decoder->types[0];
	const struct ptx_operand *to = decoder->operands, *from = to + 1;
	const struct ptx_operand *list = to->kind == PTX_LIST	  ? to
					 : from->kind == PTX_LIST ? from
								  : NULL;
	unsigned bits = ptx_type_bits(type);
	if (!list)
		emit_copy(decoder, result(decoder, to, type), source(decoder, from, type), type);
	else if (!decoder_need(decoder,
			       (list->count == 2 || list->count == 4) && bits / list->count >= 8))
		return;
	else if (list == from)
		join(decoder, list->items, list->count, bits, result(decoder, to, type));
	else
		split(decoder, list->items, list->count, bits, source(decoder, from, type));
}

/* To 32 bits, from fewer. */
static int64_t extended(struct decoder *decoder, int64_t row, enum ptx_type type)
{
	bool is_signed = ptx_is_signed(type);
	if (ptx_type_bits(type) == 8)
		return VALUE(decoder, is_signed ? FORM_from_s8 : FORM_from_u8, row);
	return ptx_type_bits(type) == 16
		       ? VALUE(decoder, is_signed ? FORM_from_s16 : FORM_from_u16, row)
		       : row;
}

static int64_t clamped(struct decoder *decoder, int64_t row, enum ptx_type to, bool is_signed,
		       bool is_wide)
{
	static const enum form least[2][2] = { { FORM_min_u32, FORM_min_u64 },
					       { FORM_min_s32, FORM_min_s64 } };
	enum ptx_type type = is_wide ? PTX_B64 : PTX_B32;
	unsigned bits = ptx_type_bits(to) - ptx_is_signed(to);
	uint64_t most = UINT64_MAX >> (64 - bits);
	if (bits < ptx_type_bits(type) - is_signed)
		row = VALUE(decoder, least[is_signed][is_wide], row, constant(decoder, most, type));
	if (is_signed && (!ptx_is_signed(to) || bits < ptx_type_bits(type) - 1))
		row = VALUE(decoder, is_wide ? FORM_max_s64 : FORM_max_s32, row,
			    constant(decoder, ptx_is_signed(to) ? ~most : 0, type));
	return row;
}

static int64_t integer_from_integer(struct decoder *decoder, int64_t row, enum ptx_type to,
				    enum ptx_type from)
{
	bool is_wide = ptx_type_bits(from) == 64, is_signed = ptx_is_signed(from);
	row = extended(decoder, row, from);
	if (take(decoder, "sat"))
		row = clamped(decoder, row, to, is_signed, is_wide);
	if (ptx_type_bits(to) == 64)
		return is_wide ? row
			       : VALUE(decoder, is_signed ? FORM_from_s32 : FORM_from_u32, row);
	return extended(decoder, is_wide ? VALUE(decoder, FORM_low_word, row) : row, to);
}

static int64_t rounded_value(struct decoder *decoder, enum form form, int64_t row, int rounding)
{
	int64_t to = scratch(decoder, forms[form].types[0]);
	emit_rounding(EMIT(decoder, form, to, row), rounding);
	return to;
}

static int64_t with_variant(struct decoder *decoder, op_handler *run, int64_t row, uint32_t variant)
{
	int64_t to = scratch(decoder, PTX_B32);
	emit(decoder, run, 1, OPERANDS(to, row))->variant = variant;
	return to;
}

/* A value on its way through a conversion. */
struct real {
	int64_t row;
	bool is_double;
};

static struct real real_from_integer(struct decoder *decoder, int64_t row, enum ptx_type to,
				     enum ptx_type from, int rounding)
{
	static const enum form steps[3][2][2] = {
		{ { FORM_float_from_u32, FORM_float_from_s32 },
		  { FORM_float_from_u64, FORM_float_from_s64 } },
		{ { FORM_double_from_u32, FORM_double_from_s32 },
		  { FORM_double_from_u64, FORM_double_from_s64 } },
		{ { FORM_double_from_u32, FORM_double_from_s32 },
		  { FORM_sticky_from_u64, FORM_sticky_from_s64 } },
	};
	bool is_signed = ptx_is_signed(from) || ptx_type_bits(from) < 32;
	enum form form = steps[to == PTX_F32   ? 0
			       : to == PTX_F64 ? 1
					       : 2][ptx_type_bits(from) == 64][is_signed];
	return (struct real){ rounded_value(decoder, form, extended(decoder, row, from),
					    to >= PTX_F32 ? rounding : -1),
			      to != PTX_F32 };
}

static struct real real_from_float(struct decoder *decoder, int64_t row, enum ptx_type from,
				   bool flushes)
{
	if (from == PTX_F64)
		return (struct real){ row, true };
	if (from != PTX_F32)
		row = with_variant(decoder, op_small_to_float, row, number_variant(from, 0, 0));
	return (struct real){ flushes ? VALUE(decoder, FORM_flush, row) : row, false };
}

static int64_t integer_from_real(struct decoder *decoder, struct real real, enum ptx_type to)
{
	bool is_signed = ptx_is_signed(to);
	if (ptx_type_bits(to) == 64)
		return VALUE(decoder, is_signed ? FORM_s64_from_double : FORM_u64_from_double,
			     real.is_double ? real.row
					    : VALUE(decoder, FORM_double_from_float, real.row));
	static const enum form steps[2][2] = { { FORM_u32_from_float, FORM_s32_from_float },
					       { FORM_u32_from_double, FORM_s32_from_double } };
	int64_t row = clamped(decoder, VALUE(decoder, steps[real.is_double][is_signed], real.row),
			      to, is_signed, false);
	/* A double's NaN gives the top bit alone. */
	if (real.is_double && !is_signed && ptx_type_bits(to) < 32)
		row = VALUE(decoder, FORM_select_32, row,
			    constant(decoder, UINT64_C(1) << ptx_type_bits(to) >> 1, PTX_U32),
			    VALUE(decoder, FORM_ordered_f64, real.row, real.row));
	return row;
}

static int64_t float_from_real(struct decoder *decoder, struct real real, enum ptx_type to,
			       int rounding, unsigned flags)
{
	int64_t row = real.row;
	if (to < PTX_F32) {
		row = with_variant(decoder, real.is_double ? op_double_to_small : op_float_to_small,
				   row, number_variant(to, flags, MAX(rounding, 0)));
		return to == PTX_TF32
			       ? VALUE(decoder, FORM_shl_b32, row, constant(decoder, 13, PTX_U32))
			       : row;
	}
	if (real.is_double != (to == PTX_F64))
		row = rounded_value(
			decoder, real.is_double ? FORM_float_from_double : FORM_double_from_float,
			row, rounding);
	if (flags & NUMBER_FLUSHES && to == PTX_F32)
		row = VALUE(decoder, real.is_double ? FORM_flush : FORM_flush_float, row);
	if (flags & NUMBER_SATURATES)
		row = VALUE(decoder, to == PTX_F32 ? FORM_saturate_f32 : FORM_saturate_f64, row);
	return row;
}

static bool is_pair(enum ptx_type type)
{
	return type == PTX_F16X2 || type == PTX_BF16X2 || type == PTX_E4M3X2 || type == PTX_E5M2X2;
}

static int64_t convert_pair(struct decoder *decoder, int rounding, unsigned flags)
{
	enum ptx_type to = decoder->types[0], from = decoder->types[1];
	int64_t parts[2];
	for (unsigned i = 0; i < 2; i++) {
		/* Of two floats, the first goes to the upper half. */
		int64_t row = source(decoder, &decoder->operands[is_pair(from) ? 1 : 2 - i], from);
		if (is_pair(from) && i)
			row = VALUE(decoder, FORM_shr_u32, row,
				    constant(decoder, ptx_type_bits(from) / 2, PTX_U32));
		parts[i] = float_from_real(decoder, real_from_float(decoder, row, from, false), to,
					   rounding, flags);
	}
	return VALUE(decoder, ptx_type_bits(to) == 32 ? FORM_join_halves : FORM_join_bytes,
		     parts[0], parts[1]);
}

static int64_t convert_packing(struct decoder *decoder)
{
	enum ptx_type to = decoder->types[0];
	unsigned bits = ptx_type_bits(to), count = bits < 16 ? 4 : 3;
	if (!decoder_need(decoder, take(decoder, "sat") && bits >= 4 && bits <= 16) ||
	    !decoder_need_shape(decoder, count - 1, count, count))
		return 0;
	int64_t row = count == 4 ? source(decoder, &decoder->operands[3], PTX_B32)
				 : decoder->builder->zero;
	int64_t width = constant(decoder, bits, PTX_U32);
	for (unsigned i = 1; i <= 2; i++) {
		int64_t part = clamped(decoder, source(decoder, &decoder->operands[i], PTX_S32), to,
				       true, false);
		row = VALUE(decoder, FORM_bfi_b32, part, VALUE(decoder, FORM_shl_b32, row, width),
			    decoder->builder->zero, width);
	}
	return row;
}

static int64_t convert(struct decoder *decoder)
{
	enum ptx_type to = decoder->types[0], from = decoder->types[1];
	unsigned count = is_pair(to) && from == PTX_F32 ? 3 : 2;
	decoder_need(decoder, ptx_type_bits(to) >= 8 && ptx_type_bits(from) >= 8 &&
				      is_pair(to) == (is_pair(from) || count == 3));
	if (!decoder_need_shape(decoder, 2, count, count))
		return 0;
	if (ptx_is_integer(to) && ptx_is_integer(from))
		return integer_from_integer(decoder, source(decoder, &decoder->operands[1], from),
					    to, from);

	int rounding = take_any(decoder, "rn rz rm rp");
	int whole = take_any(decoder, "rni rzi rmi rpi");
	unsigned flags =
		take(decoder, "ftz") * NUMBER_FLUSHES | take(decoder, "sat") * NUMBER_SATURATES;
	if (to < PTX_F32 && !ptx_is_integer(to))
		flags |= take(decoder, "relu") * NUMBER_RECTIFIES |
			 take(decoder, "satfinite") * NUMBER_STAYS_FINITE;
	if (is_pair(to))
		return convert_pair(decoder, rounding, flags);
	int64_t row = source(decoder, &decoder->operands[1], from);
	if (to == PTX_TF32 && from == PTX_F32 && take(decoder, "rna")) {
		row = VALUE(decoder, FORM_tf32_away_on_ties, row);
		return flags & NUMBER_STAYS_FINITE ? VALUE(decoder, FORM_tf32_finite, row) : row;
	}
	struct real real = ptx_is_integer(from)
				   ? real_from_integer(decoder, row, to, from, rounding)
				   : real_from_float(decoder, row, from,
						     flags & NUMBER_FLUSHES && to != PTX_F16);
	if (whole >= 0 && (whole != ROUND_TO_ZERO || !ptx_is_integer(to)))
		real.row = VALUE(
			decoder,
			(real.is_double ? FORM_round_nearest_f64 : FORM_round_nearest_f32) + whole,
			real.row);
	return ptx_is_integer(to) ? integer_from_real(decoder, real, to)
				  : float_from_real(decoder, real, to, rounding, flags);
}

void decode_convert(struct decoder *decoder)
{
	bool packs = take(decoder, "pack");
	enum ptx_type type = packs ? PTX_B32 : decoder->types[0];
	int64_t row = packs ? convert_packing(decoder) : convert(decoder);
	if (!decoder->is_refused)
		emit_copy(decoder, result(decoder, decoder->operands, type), row, type);
}

#define SPACES "global const param param::entry shared shared::cta shared::cluster local"

/* 0 for a space whose addresses are generic ones. */
static uint64_t take_window(struct decoder *decoder, int *space_out)
{
	*space_out = take_any(decoder, SPACES);
	decoder_need(decoder, *space_out >= 0);
	return *space_out < 4 ? 0 : *space_out == 7 ? LOCAL_WINDOW : SHARED_WINDOW;
}

void decode_convert_address(struct decoder *decoder)
{
	int space;
	uint64_t window = take_window(decoder, &space);
	if (!decoder_need_shape(decoder, 1, 2, 2) ||
	    !decoder_need(decoder, decoder->types[0] == PTX_U64))
		return;
	int64_t to = result(decoder, decoder->operands, PTX_U64),
		from = source(decoder, &decoder->operands[1], PTX_U64);
	window = take(decoder, "to") ? -window : window;
	if (window)
		EMIT(decoder, FORM_add_u64, to, from, constant(decoder, window, PTX_U64));
	else
		emit_copy(decoder, to, from, PTX_U64);
}

void decode_is_space(struct decoder *decoder)
{
	int space;
	uint64_t window = take_window(decoder, &space);
	/* Constant memory and parameters cannot be told from global memory by their address. */
	if (!decoder_need_shape(decoder, 0, 2, 2) || !decoder_need(decoder, window || !space))
		return;
	int64_t offset =
		VALUE(decoder, FORM_sub_u64, source(decoder, &decoder->operands[1], PTX_U64),
		      constant(decoder, window, PTX_U64));
	EMIT(decoder, FORM_less_u64, result(decoder, decoder->operands, PTX_PRED), offset,
	     constant(decoder, window ? WINDOW_BYTES : SHARED_WINDOW, PTX_U64));
}
