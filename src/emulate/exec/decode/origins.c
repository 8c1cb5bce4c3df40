/*
 * Finds the parameters and the variable that each register's value comes from. An access through it
 * must stay in one of their allocations, even if it would land in another that is valid.
 */
#include <string.h>

#include "base/mem.h"
#include "emulate/exec/decode/builder.h"

bool opcode_is_one_of(const char *opcode, const char *names)
{
	size_t length = strcspn(opcode, ".");
	for (const char *at = names; *at; at += strcspn(at, " "), at += *at == ' ')
		if (strncmp(at, opcode, length) == 0 && (at[length] == ' ' || !at[length]))
			return true;
	return false;
}

static bool merge(struct origin *into, struct origin from)
{
	struct origin before = *into;
	into->parameters |= from.parameters;
	into->is_unknown |= from.is_unknown ||
			    (from.variable && into->variable && from.variable != into->variable);
	into->variable = into->variable ? into->variable : from.variable;
	return before.parameters != into->parameters || before.variable != into->variable ||
	       before.is_unknown != into->is_unknown;
}

static struct origin loaded_origin(const struct program *program,
				   const struct ptx_instruction *instruction)
{
	const struct ptx_operand *address = &instruction->operands[1], *base = address->items;
	const struct slot *slot =
		address->kind == PTX_ADDRESS && address->count && base->kind == PTX_VARIABLE
			? slots_find(&program->parameters, base->variable)
			: NULL;
	uint64_t word = slot ? (uint64_t)(slot->offset + base->value) / 8 : UINT64_MAX;
	if (word < 64 && instruction->operands->kind == PTX_REGISTER)
		return (struct origin){ .parameters = UINT64_C(1) << word };
	return (struct origin){ .is_unknown = true };
}

static struct origin origin_of(const struct program *program,
			       const struct ptx_instruction *instruction,
			       const struct origin *origins, bool is_wide)
{
	const char *opcode = instruction->opcode;
	struct origin origin = { 0 };
	if (!opcode_is_one_of(opcode,
			      "mov cvt cvta add sub mad mul shl shr selp and not neg min max"))
		return !is_wide				? origin
		       : opcode_is_one_of(opcode, "ld") ? loaded_origin(program, instruction)
							: (struct origin){ .is_unknown = true };
	for (uint32_t i = 1; i < instruction->operand_count; i++) {
		const struct ptx_operand *operand = &instruction->operands[i];
		struct origin part = { .is_unknown = operand->kind == PTX_LIST };
		if (operand->kind == PTX_REGISTER)
			part = origins[operand->index];
		else if (operand->kind == PTX_VARIABLE)
			part.variable = operand->variable;
		/* What is scaled is an index, wherever it was loaded from. */
		if (opcode_is_one_of(opcode, "mul shl") ||
		    (i < 3 && opcode_is_one_of(opcode, "mad")))
			part.is_unknown &= part.variable != NULL;
		merge(&origin, part);
	}
	return origin;
}

struct err *origins_find(const struct program *program, const struct routine *routine,
			 struct origin **origins_out)
{
	const struct ptx_function *function = routine->function;
	struct origin *origins = mem_alloc(function->registers.count, sizeof(*origins));
	if (!origins)
		return err_no_memory();
	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		VEC_FOR(instruction, &function->instructions) {
			const struct ptx_operand *to = instruction->operands;
			if (instruction->operand_count < 2)
				continue;
			const struct ptx_operand *items = to->kind == PTX_LIST ? to->items : to;
			for (uint32_t i = 0; i < (to->kind == PTX_LIST ? to->count : 1); i++) {
				if (items[i].kind != PTX_REGISTER)
					continue;
				bool is_wide =
					ptx_type_bits(
						function->registers.items[items[i].index].type) ==
					64;
				has_changed |=
					merge(&origins[items[i].index],
					      origin_of(program, instruction, origins, is_wide));
			}
		}
	}
	*origins_out = origins;
	return NULL;
}
