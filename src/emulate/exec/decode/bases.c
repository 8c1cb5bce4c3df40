/*
 * Follows pointers that a kernel loads from memory. Each register on the way from such a load to an
 * access gets a second row, with the pointer as it was loaded; or 0, where the code leaves a doubt.
 */
#include <string.h>

#include "base/mem.h"
#include "emulate/exec/decode/builder.h"

#define MOVES "mov cvta add sub and"

static bool is_wide(const struct ptx_function *function, const struct ptx_operand *operand)
{
	return operand->kind == PTX_REGISTER &&
	       ptx_type_bits(function->registers.items[operand->index].type) == 64;
}

static bool loads_memory(const struct program *program, const struct ptx_instruction *instruction)
{
	const struct ptx_operand *address = &instruction->operands[1];
	return opcode_is_one_of(instruction->opcode, "ld ldu") && address->kind == PTX_ADDRESS &&
	       address->count &&
	       !(address->items->kind == PTX_VARIABLE &&
		 slots_find(&program->parameters, address->items->variable));
}

/* The registers in the first operand, which the instruction writes. */
static const struct ptx_operand *results_of(const struct ptx_instruction *instruction,
					    uint32_t *count_out)
{
	const struct ptx_operand *first = instruction->operands;
	*count_out = instruction->operand_count < 2 ? 0
		     : first->kind == PTX_LIST	    ? first->count
						    : 1;
	return *count_out && first->kind == PTX_LIST ? first->items : first;
}

static bool raise_flag(bool *flag, bool value)
{
	bool rises = value && !*flag;
	*flag |= value;
	return rises;
}

static bool spread(const struct builder *builder, struct base *bases,
		   const struct ptx_instruction *instruction)
{
	const struct ptx_function *function = builder->routine->function;
	uint32_t count;
	const struct ptx_operand *to = results_of(instruction, &count);
	bool has_changed = false, moves = count == 1 && is_wide(function, to) &&
					  opcode_is_one_of(instruction->opcode, MOVES);
	for (uint32_t i = 0; i < count; i++)
		if (is_wide(function, &to[i]) && loads_memory(builder->program, instruction))
			has_changed |= raise_flag(&bases[to[i].index].is_loaded, true);
	for (uint32_t i = 0; i < instruction->operand_count; i++) {
		const struct ptx_operand *from = &instruction->operands[i];
		if (from->kind == PTX_ADDRESS && from->count && is_wide(function, from->items))
			has_changed |= raise_flag(&bases[from->items->index].is_address, true);
		if (!i || !moves || !is_wide(function, from))
			continue;
		has_changed |=
			raise_flag(&bases[to->index].is_loaded, bases[from->index].is_loaded);
		has_changed |=
			raise_flag(&bases[from->index].is_address, bases[to->index].is_address);
	}
	return has_changed;
}

struct err *bases_find(struct builder *builder, struct base **bases_out)
{
	const struct ptx_function *function = builder->routine->function;
	struct base *bases = mem_alloc(function->registers.count, sizeof(*bases));
	if (!bases)
		return err_no_memory();
	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		VEC_FOR(instruction, &function->instructions)
			has_changed |= spread(builder, bases, instruction);
	}
	for (size_t i = 0; i < function->registers.count; i++)
		if (bases[i].is_loaded && bases[i].is_address)
			bases[i].row = builder_lasting_register(builder, ROW_WIDE);
	*bases_out = bases;
	return NULL;
}

int64_t bases_row(const struct builder *builder, const struct ptx_operand *operand)
{
	return builder->bases && operand->kind == PTX_REGISTER ? builder->bases[operand->index].row
							       : 0;
}

/* Of a sum of two loaded values, either may be the pointer. */
static int64_t moved_base(const struct decoder *decoder)
{
	const struct ptx_instruction *instruction = decoder->instruction;
	const struct builder *builder = decoder->builder;
	if (!opcode_is_one_of(instruction->opcode, MOVES))
		return builder->zero;
	int64_t first = bases_row(builder, &decoder->operands[1]),
		second = instruction->operand_count > 2 ? bases_row(builder, &decoder->operands[2])
							: 0;
	if (!first == !second || (second && opcode_is_one_of(instruction->opcode, "sub")))
		return builder->zero;
	return first ? first : second;
}

void bases_follow(struct decoder *decoder)
{
	uint32_t count;
	const struct ptx_operand *to = results_of(decoder->instruction, &count);
	for (uint32_t i = 0; i < count; i++) {
		int64_t row = bases_row(decoder->builder, &to[i]);
		if (!row)
			continue;
		int64_t from = loads_memory(decoder->builder->program, decoder->instruction)
				       ? INT64_MIN + to[i].index
				       : moved_base(decoder);
		if (from != row)
			emit_copy(decoder, row, from, PTX_B64);
	}
}
