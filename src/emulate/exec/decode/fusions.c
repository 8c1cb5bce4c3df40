/*
 * Fuses a `mul` with an `add` or `sub`, as NVIDIA's assembler does: if none of them names its
 * rounding, and the product has no other kind of use. Of two such products, the first is fused.
 */
#include <string.h>

#include "base/mem.h"
#include "emulate/exec/decode/builder.h"

enum { MAX_NEAR_INSTRUCTIONS = 64 };

static bool is_loose(const struct ptx_instruction *instruction, const char *name)
{
	const char *rest = instruction->opcode;
	if (instruction->operand_count != 3 || !opcode_is_one_of(rest, name))
		return false;
	rest += strlen(name);
	rest += strncmp(rest, ".ftz", 4) == 0 ? 4 : 0;
	enum ptx_type type = *rest ? ptx_type_named(rest + 1, strlen(rest + 1)) : PTX_NO_TYPE;
	return ptx_is_half(type) || type == PTX_F32 || type == PTX_F64;
}

static int64_t negated(struct decoder *decoder, int64_t row)
{
	enum ptx_type type = decoder->types[0];
	if (ptx_is_half(type))
		return VALUE(decoder, FORM_xor_b32, row, constant(decoder, 0x80008000, PTX_B32));
	return VALUE(decoder, type == PTX_F32 ? FORM_neg_f32 : FORM_neg_f64, row);
}

static bool is_sum(const struct ptx_instruction *instruction)
{
	return is_loose(instruction, "add") || is_loose(instruction, "sub");
}

static void rule_out(struct product *products, const struct ptx_operand *operand)
{
	if (operand->kind == PTX_REGISTER)
		products[operand->index].is_ruled_out = true;
	for (uint32_t i = 0; operand->kind >= PTX_LIST && i < operand->count; i++)
		rule_out(products, &operand->items[i]);
}

/* Whether the factors' registers are sure to hold the same values at the use. */
static bool keeps_factors(const struct ptx_instruction *product, const struct ptx_instruction *use)
{
	if (use - product > MAX_NEAR_INSTRUCTIONS)
		return false;
	for (const struct ptx_instruction *at = product; at < use; at++) {
		struct ptx_operand to =
			at->operand_count ? at->operands[0] : (struct ptx_operand){ 0 };
		if (at[1].is_target || to.kind == PTX_LIST || to.kind == PTX_PAIR)
			return false;
		for (size_t i = 1; to.kind == PTX_REGISTER && i < 3; i++)
			if (product->operands[i].kind == PTX_REGISTER &&
			    product->operands[i].index == to.index)
				return false;
	}
	return true;
}

static void note_operand(struct product *products, const struct ptx_instruction *instruction,
			 uint32_t position)
{
	const struct ptx_operand *operand = &instruction->operands[position];
	struct product *product = operand->kind == PTX_REGISTER ? &products[operand->index] : NULL;
	if (product && !position && !product->instruction && !instruction->guard.kind &&
	    is_loose(instruction, "mul")) {
		product->instruction = instruction;
	} else if (product && position && product->instruction && is_sum(instruction) &&
		   strcmp(instruction->opcode + 3, product->instruction->opcode + 3) == 0) {
		product->needs_copies |= !keeps_factors(product->instruction, instruction);
	} else {
		rule_out(products, operand);
	}
}

struct err *products_find(const struct ptx_function *function, struct product **products_out)
{
	struct product *products = mem_alloc(function->registers.count, sizeof(*products));
	if (!products)
		return err_no_memory();
	VEC_FOR(instruction, &function->instructions)
		for (uint32_t i = 0; !function->module->is_debug && i < instruction->operand_count;
		     i++)
			note_operand(products, instruction, i);
	*products_out = products;
	return NULL;
}

static struct product *product_in(const struct decoder *decoder, unsigned position)
{
	const struct ptx_operand *operand = &decoder->operands[position];
	struct product *product =
		operand->kind == PTX_REGISTER ? &decoder->builder->products[operand->index] : NULL;
	return product && product->instruction && !product->is_ruled_out ? product : NULL;
}

bool fuse_product(struct decoder *decoder, int64_t rows[4])
{
	enum ptx_type type = decoder->types[0];
	struct product *product = product_in(decoder, 0);
	for (size_t i = 0; product && i < 2; i++) {
		product->factors[i] = rows[1 + i];
		if (product->needs_copies)
			emit_copy(decoder, product->factors[i] = scratch(decoder, type),
				  rows[1 + i], type);
	}
	unsigned position = product_in(decoder, 1) ? 1 : 2;
	if (!is_sum(decoder->instruction) || !(product = product_in(decoder, position)) ||
	    !product->factors[0])
		return false;
	rows[3] = rows[3 - position];
	rows[1] = product->factors[0];
	rows[2] = product->factors[1];
	int64_t *subtracted = position == 1 ? &rows[3] : &rows[1];
	if (*decoder->name == 's')
		*subtracted = negated(decoder, *subtracted);
	return true;
}
