/* Decodes the instructions that end a block: jumps, calls, barriers and exchanges in a warp. */
#include "emulate/exec/decode/builder.h"
#include "emulate/exec/sync.h"

static void end_with(struct decoder *decoder, enum ending ending, uint32_t variant,
		     const int64_t *operands, unsigned count)
{
	emit(decoder, op_nothing, 0, operands, count)->variant = variant;
	builder_end_block(decoder->builder, ending, (struct exits){ 0 });
}

void decode_branch(struct decoder *decoder)
{
	take(decoder, "uni");
	if (!decoder_need_shape(decoder, 0, 1, 1) ||
	    !decoder_need(decoder, decoder->operands->kind == PTX_LABEL))
		return;
	emit(decoder, op_nothing, 0, NULL, 0);
	builder_end_block(decoder->builder, END_BRANCH,
			  (struct exits){ .target = decoder->operands->index });
}

void decode_switch(struct decoder *decoder)
{
	take(decoder, "uni");
	const struct ptx_operand *cases = &decoder->operands[1];
	if (!decoder_need_shape(decoder, 0, 2, 2) ||
	    !decoder_need(decoder, take(decoder, "idx") && cases->kind == PTX_TARGETS))
		return;
	for (uint32_t i = 0; i < cases->count; i++)
		decoder_need(decoder, cases->items[i].kind == PTX_LABEL);
	emit(decoder, op_nothing, 0, OPERANDS(source(decoder, decoder->operands, PTX_U32)));
	builder_end_block(decoder->builder, END_SWITCH, (struct exits){ .cases = cases });
}

static struct slot *slots_of(struct decoder *decoder, const struct ptx_operand *list,
			     uint32_t *count_out)
{
	struct slot *slots = builder_alloc(decoder->builder, list->count, sizeof(*slots));
	for (uint32_t i = 0; slots && i < list->count; i++) {
		const struct ptx_operand *item = &list->items[i];
		const struct slot *slot =
			item->kind == PTX_VARIABLE
				? slots_find(&decoder->builder->routine->variables, item->variable)
				: NULL;
		if (decoder_need(decoder, slot))
			slots[i] = *slot;
	}
	*count_out = list->count;
	return slots;
}

void decode_call(struct decoder *decoder)
{
	take(decoder, "uni");
	struct call *call = builder_alloc(decoder->builder, 1, sizeof(*call));
	const struct ptx_operand *at = decoder->operands,
				 *end = at + decoder->instruction->operand_count;
	if (call && at < end && at->kind == PTX_LIST)
		call->results = slots_of(decoder, at++, &call->result_count);
	if (!decoder_need(decoder, call && at < end))
		return;
	if (at + 1 < end && at[1].kind == PTX_LIST)
		call->arguments = slots_of(decoder, at + 1, &call->argument_count);
	const struct ptx_function *callee = at->kind == PTX_FUNCTION ? at->function : NULL;
	op_handler *builtin =
		callee && !callee->definition
			? ops_builtin(callee->name, call->argument_count, call->result_count)
			: NULL;
	if (builtin) {
		emit(decoder, builtin, 0, NULL, 0)->detail = call;
		return;
	}
	emit(decoder, op_nothing, 0, OPERANDS(source(decoder, at, PTX_U64)))->detail = call;
	if (callee && callee->definition)
		call->callee = map_get_pointer(&decoder->builder->program->routine_at,
					       callee->definition->address);
	builder_end_block(decoder->builder, END_CALL, (struct exits){ 0 });
}

void decode_return(struct decoder *decoder)
{
	take(decoder, "uni");
	bool exits = *decoder->name == 'e' || !decoder->builder->routine->index;
	end_with(decoder, exits ? END_EXIT : END_RETURN, 0, NULL, 0);
}

/* Moves what the exchange or barrier left in the warp to an operand, unless that is a sink. */
static void take_outcome(struct decoder *decoder, const struct ptx_operand *to, enum ptx_type type)
{
	if (to->kind != PTX_SINK)
		emit(decoder, type == PTX_PRED ? op_take_predicate : op_take_result, 1,
		     OPERANDS(result(decoder, to, type)));
}

static void take_both(struct decoder *decoder)
{
	take_outcome(decoder, half_of(decoder->operands, 0), PTX_B32);
	take_outcome(decoder, half_of(decoder->operands, 1), PTX_PRED);
}

void decode_barrier(struct decoder *decoder)
{
	const struct ptx_operand *at = decoder->operands;
	if (take(decoder, "warp")) {
		if (decoder_need(decoder, take(decoder, "sync")) &&
		    decoder_need_shape(decoder, 0, 1, 1))
			end_with(decoder, END_EXCHANGE, EXCHANGE_NOTHING,
				 OPERANDS(source(decoder, at, PTX_B32)));
		return;
	}
	take(decoder, "cta");
	uint32_t variant = take(decoder, "aligned") || !decoder->name[3] ? BARRIER_IS_ALIGNED : 0;
	int action = take_any(decoder, "sync arrive red"), logic = take_any(decoder, "popc and or");
	unsigned reduces = action == 2, least = 1 + 2 * reduces;
	if (!decoder_need(decoder, action >= 0 && reduces == (logic >= 0)) ||
	    !decoder_need_shape(decoder, reduces, least, least + 1))
		return;
	variant |= reduces ? BARRIER_COUNTS << logic : action == 1 ? BARRIER_ONLY_ARRIVES : 0;
	unsigned count = decoder->instruction->operand_count;
	int64_t zero = decoder->builder->zero;
	variant |= !action && count == 1 && at->kind == PTX_INTEGER && !at->value ? BARRIER_IS_PLAIN
										  : 0;
	end_with(decoder, END_BARRIER, variant,
		 OPERANDS(source(decoder, &at[reduces], PTX_U32),
			  count > least ? source(decoder, &at[reduces + 1], PTX_U32) : zero,
			  reduces ? source(decoder, &at[count - 1], PTX_PRED) : zero));
	if (reduces)
		take_outcome(decoder, at, logic ? PTX_PRED : PTX_U32);
}

void emit_convergence(struct decoder *decoder)
{
	decoder_need(decoder, take(decoder, "sync") && take(decoder, "aligned"));
	end_with(decoder, END_EXCHANGE, EXCHANGE_CONVERGE,
		 OPERANDS(constant(decoder, ALL_LANES, PTX_B32)));
}

/* Checks the shape of an exchange whose last operand is its mask, and gives that. */
static int64_t mask_of(struct decoder *decoder, int mode, unsigned types, unsigned count)
{
	decoder_need(decoder, mode >= 0 && take(decoder, "sync"));
	return decoder_need_shape(decoder, types, count, count)
		       ? source(decoder, &decoder->operands[count - 1], PTX_B32)
		       : 0;
}

void decode_shuffle(struct decoder *decoder)
{
	const struct ptx_operand *at = decoder->operands;
	int mode = take_any(decoder, "up down bfly idx");
	int64_t mask = mask_of(decoder, mode, 1, 5);
	if (!mask)
		return;
	end_with(decoder, END_EXCHANGE, EXCHANGE_UP + mode,
		 OPERANDS(mask, source(decoder, &at[1], PTX_B32), source(decoder, &at[2], PTX_B32),
			  source(decoder, &at[3], PTX_B32)));
	take_both(decoder);
}

void decode_vote(struct decoder *decoder)
{
	int mode = take_any(decoder, "all any uni ballot");
	int64_t mask = mask_of(decoder, mode, 1, 3);
	if (!mask)
		return;
	int64_t votes =
		VALUE(decoder, FORM_select_32, constant(decoder, ALL_LANES, PTX_B32),
		      decoder->builder->zero, source(decoder, &decoder->operands[1], PTX_PRED));
	end_with(decoder, END_EXCHANGE, EXCHANGE_ALL + mode, OPERANDS(mask, votes));
	take_outcome(decoder, decoder->operands,
		     EXCHANGE_ALL + mode == EXCHANGE_BALLOT ? PTX_B32 : PTX_PRED);
}

void decode_match(struct decoder *decoder)
{
	int mode = take_any(decoder, "any all");
	int64_t mask = mask_of(decoder, mode, 1, 3);
	if (!mask)
		return;
	int64_t high = decoder->types[0] == PTX_B64
			       ? VALUE(decoder, FORM_high_word,
				       source(decoder, &decoder->operands[1], PTX_B64))
			       : decoder->builder->zero;
	end_with(decoder, END_EXCHANGE, EXCHANGE_MATCH_ANY + mode,
		 OPERANDS(mask, source(decoder, &decoder->operands[1], PTX_B32), high));
	take_both(decoder);
}

void decode_reduce(struct decoder *decoder)
{
	int mode = take_any(decoder, "add and or xor min max");
	int64_t mask = mask_of(decoder, mode, 1, 3);
	if (!decoder_need(decoder, mask && ptx_is_integer(decoder->types[0])))
		return;
	enum exchange exchange = EXCHANGE_ADD + mode;
	if (exchange >= EXCHANGE_MIN_SIGNED && decoder->types[0] != PTX_S32)
		exchange += EXCHANGE_MIN_UNSIGNED - EXCHANGE_MIN_SIGNED;
	end_with(decoder, END_EXCHANGE, exchange,
		 OPERANDS(mask, source(decoder, &decoder->operands[1], PTX_B32)));
	take_both(decoder);
}

void decode_elect(struct decoder *decoder)
{
	int64_t mask = mask_of(decoder, 0, 0, 2);
	if (!mask)
		return;
	end_with(decoder, END_EXCHANGE, EXCHANGE_ELECT, OPERANDS(mask));
	take_both(decoder);
}
