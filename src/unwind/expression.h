/* Evaluates the DWARF expressions of unwind rules. */
#pragma once

#include "base/cursor.h"
#include "unwind/unwind.h"

/* The operations (DW_OP_) that the walker also recognises without running them. */
enum { EXPRESSION_DEREF = 0x06, EXPRESSION_BREG0 = 0x70 };

enum expression_result {
	EXPRESSION_OK,
	EXPRESSION_UNKNOWN_REGISTER,
	EXPRESSION_UNREADABLE,
	EXPRESSION_DAMAGED,
};

static inline bool target_read(const struct unwind_target *target, uint64_t address,
			       uint64_t *word_out)
{
	uint64_t offset = address - target->stack_address;
	if (target->stack_bytes >= sizeof(*word_out) &&
	    offset <= target->stack_bytes - sizeof(*word_out)) {
		memcpy(word_out, target->stack + offset, sizeof(*word_out));
		return true;
	}
	return target->read_word && target->read_word(target->context, address, word_out);
}

static inline bool registers_get(const struct unwind_registers *registers, uint64_t number,
				 uint64_t *value_out)
{
	if (number == UNWIND_REGISTERS) /* the program counter, on both architectures */
		*value_out = registers->pc;
	else if (number < UNWIND_REGISTERS && (registers->known >> number & 1))
		*value_out = registers->values[number];
	else
		return false;
	return true;
}

/* The stack starts with `*first` on it, unless that is NULL. */
enum expression_result expression_evaluate(struct cursor program,
					   const struct unwind_target *target,
					   const struct unwind_registers *registers,
					   const uint64_t *first, uint64_t *value_out);
