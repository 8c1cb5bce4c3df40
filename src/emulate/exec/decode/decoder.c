/* Takes an instruction apart, and hands it to the code for its opcode. */
#include <stdlib.h>

#include "emulate/exec/decode/builder.h"
#include "emulate/exec/rows.h"

bool decoder_need_shape(struct decoder *decoder, unsigned types, unsigned least_operands,
			unsigned most_operands)
{
	unsigned count = decoder->instruction->operand_count;
	return decoder_need(decoder, decoder->type_count == types && count >= least_operands &&
					     count <= most_operands);
}

static bool take_part(struct decoder *decoder, const char *word, size_t length)
{
	for (unsigned i = 0; i < decoder->word_count; i++) {
		const char *own = decoder->words[i];
		if (own && strncmp(own, word, length) == 0 && !own[length]) {
			decoder->words[i] = NULL;
			return true;
		}
	}
	return false;
}

bool take(struct decoder *decoder, const char *word)
{
	return take_part(decoder, word, strlen(word));
}

int take_any(struct decoder *decoder, const char *words)
{
	for (int position = 0; *words; position++) {
		size_t length = strcspn(words, " ");
		if (take_part(decoder, words, length))
			return position;
		words += length + (words[length] == ' ');
	}
	return -1;
}

enum row_kind row_kind_of(enum ptx_type type)
{
	unsigned bits = ptx_type_bits(type);
	return type == PTX_PRED ? ROW_PREDICATE
	       : bits > 64	? ROW_NONE
	       : bits == 64	? ROW_WIDE
				: ROW_NARROW;
}

int64_t scratch(struct decoder *decoder, enum ptx_type type)
{
	return builder_register(decoder->builder, row_kind_of(type));
}

int64_t constant(struct decoder *decoder, uint64_t value, enum ptx_type type)
{
	return builder_constant(decoder->builder, type == PTX_PRED ? -(uint64_t) !!value : value,
				row_kind_of(type));
}

struct op *emit(struct decoder *decoder, op_handler *run, unsigned result_count,
		const int64_t *operands, unsigned count)
{
	struct op *op = builder_add(decoder->builder, run, result_count, operands, count);
	const struct ptx_operand *guard = &decoder->instruction->guard;
	if (guard->kind) {
		op->guard = INT64_MIN + guard->index;
		op->guard_flip = guard->is_negated ? ALL_LANES : 0;
	}
	op->starts_instruction = !decoder->has_emitted;
	decoder->has_emitted = true;
	return op;
}

int64_t emit_value(struct decoder *decoder, enum form form, int64_t *operands, unsigned count)
{
	operands[0] = scratch(decoder, forms[form].types[0]);
	emit(decoder, forms[form].run, 1, operands, count);
	return operands[0];
}

void emit_copy(struct decoder *decoder, int64_t to, int64_t from, enum ptx_type type)
{
	enum row_kind kind = row_kind_of(type);
	EMIT(decoder,
	     kind == ROW_PREDICATE ? FORM_mov_pred
	     : kind == ROW_WIDE	   ? FORM_copy_64
				   : FORM_copy_32,
	     to, from);
}

int64_t emit_special(struct decoder *decoder, enum special special, enum ptx_type type)
{
	int64_t row = scratch(decoder, type);
	emit(decoder, row_kind_of(type) == ROW_WIDE ? op_special_wide : op_special, 1, &row, 1)
		->variant = special;
	return row;
}

static uint64_t constant_bits(const struct ptx_operand *operand, enum ptx_type type)
{
	uint64_t bits = operand->value;
	if (type == PTX_F32 && operand->kind == PTX_DOUBLE)
		return bits_of_float((float)double_of_bits(bits));
	if (type == PTX_F64 && operand->kind == PTX_FLOAT)
		return bits_of_double(float_of_bits(bits));
	return operand->is_negated ? !bits : bits;
}

/* An address in the variable's own space. That of a frame's variable is in local memory. */
static int64_t variable_address(struct decoder *decoder, const struct ptx_operand *operand,
				enum ptx_type type)
{
	struct builder *builder = decoder->builder;
	const struct program *program = builder->program;
	const struct ptx_variable *variable = operand->variable;
	const struct slot *slot = slots_find(&program->shared, variable);
	if (slot)
		return constant(decoder, slot->offset + operand->value, type);
	int64_t start = builder->local_start;
	if (variable->space <= PTX_CONST) {
		decoder_need(decoder, variable->address && row_kind_of(type) == ROW_WIDE);
		return constant(decoder, variable->address + operand->value, type);
	}
	if (!(slot = slots_find(&builder->routine->variables, variable))) {
		slot = slots_find(&program->parameters, variable);
		decoder_need(decoder, slot && row_kind_of(type) == ROW_WIDE);
		start = emit_special(decoder, SPECIAL_PARAMETERS, PTX_U64);
	}
	int64_t offset = constant(decoder, (slot ? slot->offset : 0) + operand->value, PTX_U64);
	int64_t address = VALUE(decoder, FORM_add_u64, start, offset);
	return row_kind_of(type) == ROW_WIDE ? address : VALUE(decoder, FORM_low_word, address);
}

static int64_t fit(struct decoder *decoder, int64_t row, enum row_kind has, enum ptx_type type)
{
	if (has == ROW_WIDE && row_kind_of(type) == ROW_NARROW)
		return VALUE(decoder, FORM_low_word, row);
	return decoder_need(decoder, has && has == row_kind_of(type)) ? row
								      : decoder->builder->zero;
}

int64_t source(struct decoder *decoder, const struct ptx_operand *operand, enum ptx_type type)
{
	struct builder *builder = decoder->builder;
	enum ptx_type own = PTX_NO_TYPE;
	int64_t row = INT64_MIN + operand->index;
	switch (operand->kind) {
	case PTX_REGISTER:
		row = fit(decoder, row, builder->registers.items[operand->index].kind, type);
		if (operand->is_negated && decoder_need(decoder, type == PTX_PRED))
			return VALUE(decoder, FORM_xor_pred, row,
				     constant(decoder, true, PTX_PRED));
		if (operand->value)
			return VALUE(decoder,
				     row_kind_of(type) == ROW_WIDE ? FORM_add_u64 : FORM_add_u32,
				     row, constant(decoder, operand->value, type));
		return row;
	case PTX_SPECIAL:
		row = special_register(decoder, operand->name, &own);
		return fit(decoder, row, row ? row_kind_of(own) : ROW_NONE, type);
	case PTX_INTEGER:
	case PTX_FLOAT:
	case PTX_DOUBLE:
		/* Forms that only move a float's bits take them as an integer. */
		own = operand->kind == PTX_DOUBLE && row_kind_of(type) == ROW_NARROW ? PTX_F32
										     : type;
		decoder_need(decoder,
			     operand->kind != PTX_INTEGER || type < PTX_F32 || !operand->value);
		return constant(decoder, constant_bits(operand, own), type);
	case PTX_VARIABLE:
		return variable_address(decoder, operand, type);
	case PTX_FUNCTION:
		if (!decoder_need(decoder,
				  operand->function->definition && row_kind_of(type) == ROW_WIDE))
			return builder->zero;
		return constant(decoder, operand->function->definition->address, type);
	default:
		decoder_need(decoder, operand->kind == PTX_SINK);
		return builder->zero;
	}
}

int64_t result(struct decoder *decoder, const struct ptx_operand *operand, enum ptx_type type)
{
	if (operand->kind == PTX_SINK || !decoder_need(decoder, operand->kind == PTX_REGISTER))
		return scratch(decoder, type);
	enum row_kind has = decoder->builder->registers.items[operand->index].kind;
	if (has && has == row_kind_of(type))
		return INT64_MIN + operand->index;
	int64_t row = scratch(decoder, type);
	if (decoder_need(decoder, has == ROW_WIDE && row_kind_of(type) == ROW_NARROW &&
					  decoder->fix_count < MAX_FIXES)) {
		decoder->fixes[decoder->fix_count].to = INT64_MIN + operand->index;
		decoder->fixes[decoder->fix_count].from = row;
		decoder->fixes[decoder->fix_count++].is_signed = ptx_is_signed(type);
	}
	return row;
}

const struct ptx_operand *items_of(struct decoder *decoder, const struct ptx_operand *operand,
				   unsigned count)
{
	bool is_list = operand->kind == PTX_LIST;
	if (!decoder_need(decoder, count == (is_list ? operand->count : 1)))
		return NULL;
	return is_list ? operand->items : operand;
}

const struct ptx_operand *half_of(const struct ptx_operand *operand, unsigned index)
{
	static const struct ptx_operand sink = { .kind = PTX_SINK };
	return operand->kind == PTX_PAIR ? &operand->items[index] : index ? &sink : operand;
}

/* Hints to caches and schedulers change no result. */
static void decode_hint(struct decoder *decoder)
{
	decoder->word_count = 0;
}

static void decode_policy(struct decoder *decoder)
{
	decoder->word_count = 0;
	if (decoder_need_shape(decoder, 1, 1, 4))
		emit_copy(decoder, result(decoder, decoder->operands, PTX_B64),
			  decoder->builder->zero, PTX_B64);
}

static void decode_active_mask(struct decoder *decoder)
{
	if (decoder_need_shape(decoder, 1, 1, 1))
		emit(decoder, op_special, 1, OPERANDS(result(decoder, decoder->operands, PTX_B32)))
			->variant = SPECIAL_ACTIVE_MASK;
}

static void decode_sleep(struct decoder *decoder)
{
	emit(decoder, op_sleep, 0, NULL, 0);
}

static void decode_trap(struct decoder *decoder)
{
	emit(decoder, op_trap, 0, NULL, 0);
}

/* Sorted. Any other opcode is looked up among the forms. */
static const struct opcode {
	const char *name;
	decoding *decode;
} opcodes[] = {
	{ "activemask", decode_active_mask },
	{ "addc", decode_carry },
	{ "applypriority", decode_hint },
	{ "atom", decode_atomic },
	{ "bar", decode_barrier },
	{ "barrier", decode_barrier },
	{ "bra", decode_branch },
	{ "brkpt", decode_trap },
	{ "brx", decode_switch },
	{ "call", decode_call },
	{ "cp", decode_copy },
	{ "createpolicy", decode_policy },
	{ "cvt", decode_convert },
	{ "cvta", decode_convert_address },
	{ "discard", decode_hint },
	{ "elect", decode_elect },
	{ "exit", decode_return },
	{ "fence", decode_fence },
	{ "griddepcontrol", decode_hint },
	{ "isspacep", decode_is_space },
	{ "ld", decode_load },
	{ "ldmatrix", decode_tile_access },
	{ "ldu", decode_load },
	{ "madc", decode_carry },
	{ "match", decode_match },
	{ "mbarrier", decode_mbarrier },
	{ "membar", decode_fence },
	{ "mma", decode_mma },
	{ "mov", decode_move },
	{ "movmatrix", decode_transpose },
	{ "nanosleep", decode_sleep },
	{ "pmevent", decode_hint },
	{ "prefetch", decode_hint },
	{ "prefetchu", decode_hint },
	{ "red", decode_atomic },
	{ "redux", decode_reduce },
	{ "ret", decode_return },
	{ "selp", decode_select },
	{ "set", decode_compare },
	{ "setmaxnreg", decode_hint },
	{ "setp", decode_compare },
	{ "shfl", decode_shuffle },
	{ "slct", decode_select_by_sign },
	{ "st", decode_store },
	{ "stmatrix", decode_tile_access },
	{ "subc", decode_carry },
	{ "suld", decode_surface },
	{ "sust", decode_surface },
	{ "tex", decode_texture },
	{ "tld4", decode_texture },
	{ "trap", decode_trap },
	{ "vote", decode_vote },
	{ "wmma", decode_wmma },
};

static int compare_opcode(const void *name, const void *opcode)
{
	return strcmp(name, ((const struct opcode *)opcode)->name);
}

static void split_opcode(struct decoder *decoder)
{
	const char *opcode = decoder->instruction->opcode;
	decoder->name = decoder->opcode;
	if (!decoder_need(decoder, strlen(opcode) < sizeof(decoder->opcode)))
		return;
	char *rest = memcpy(decoder->opcode, opcode, strlen(opcode) + 1);
	strsep(&rest, ".");
	for (const char *word; (word = strsep(&rest, "."));) {
		enum ptx_type type = ptx_type_named(word, strlen(word));
		if (type &&
		    decoder_need(decoder, decoder->type_count < MAX_TYPES && row_kind_of(type)))
			decoder->types[decoder->type_count++] = type;
		else if (!type && decoder_need(decoder, decoder->word_count < MAX_WORDS))
			decoder->words[decoder->word_count++] = word;
	}
}

/* The name of something that the instruction needs and the program lacks, or NULL. */
static const char *missing_name(const struct ptx_operand *operands, unsigned count)
{
	for (const struct ptx_operand *at = operands; at < operands + count; at++) {
		const char *name = at->kind >= PTX_LIST ? missing_name(at->items, at->count) : NULL;
		if (at->kind == PTX_FUNCTION && !at->function->definition)
			name = at->function->name;
		else if (at->kind == PTX_VARIABLE && at->variable->space <= PTX_CONST &&
			 !at->variable->address)
			name = at->variable->name;
		else if (at->kind == PTX_SPECIAL)
			name = at->name;
		if (name)
			return name;
	}
	return NULL;
}

static void emit_refusal(struct decoder *decoder)
{
	const struct ptx_instruction *instruction = decoder->instruction;
	const char *name = missing_name(instruction->operands, instruction->operand_count);
	const char *reason = arena_printf(
		&decoder->builder->program->arena, "the emulator does not support `%s`%s%s%s",
		instruction->opcode, name ? " with `" : "", name ? name : "", name ? "`" : "");
	decoder->has_emitted = false;
	emit(decoder, op_unsupported, 0, NULL, 0)->detail = reason ? reason : instruction->opcode;
}

void decode_instruction(struct builder *builder, const struct ptx_instruction *instruction)
{
	struct program *program = builder->program;
	struct decoder decoder = { .builder = builder,
				   .instruction = instruction,
				   .operands = instruction->operands,
				   .index = program->instructions.count - 1 };
	const struct ptx_operand *guard = &instruction->guard;
	if (guard->kind && builder->registers.items[guard->index].kind != ROW_PREDICATE) {
		err_keep_first(&builder->err,
			       err_new(ERR_MALFORMED, "PTX line %u: its guard is no predicate",
				       instruction->ptx_line));
		return;
	}
	size_t ops = program->ops.count, blocks = program->blocks.count,
	       exits = builder->exits.count;
	split_opcode(&decoder);
	const struct opcode *opcode =
		bsearch(decoder.name, opcodes, COUNT_OF(opcodes), sizeof(*opcodes), compare_opcode);
	if (!decoder.is_refused)
		(opcode ? opcode->decode : decode_arithmetic)(&decoder);
	for (unsigned i = 0; i < decoder.fix_count; i++)
		EMIT(&decoder, decoder.fixes[i].is_signed ? FORM_from_s32 : FORM_from_u32,
		     decoder.fixes[i].to, decoder.fixes[i].from);
	if (program->blocks.count == blocks)
		bases_follow(&decoder);
	for (unsigned i = 0; i < decoder.word_count; i++)
		decoder_need(&decoder, !decoder.words[i]);
	if (decoder.is_refused) {
		program->ops.count = ops;
		program->blocks.count = blocks;
		builder->exits.count = exits;
		emit_refusal(&decoder);
	} else if (!decoder.has_emitted) {
		emit(&decoder, op_nothing, 0, NULL, 0);
	}
}
