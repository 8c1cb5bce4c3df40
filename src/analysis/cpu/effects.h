/*
 * The registers and memory that an instruction reads and writes, told from its text. It covers what
 * compilers put in loops; flags are left out.
 */
#pragma once

#include "analysis/cpu/opcode.h"

/* A register is a bit in a set: general ones first, then vector ones. */
enum { FIRST_VECTOR_REGISTER = 32, REGISTER_COUNT = 64, NO_REGISTER = -1 };

struct access {
	int base, index; /* registers */
	int64_t scale, displacement;
	int64_t size_bytes; /* 0 if the instruction has no access */
	bool is_store;
};

/* Operations that join a value to a register, and whose order could be changed. */
enum accumulation {
	ACCUMULATION_NONE,
	ACCUMULATION_SUM,
	ACCUMULATION_XOR,
	ACCUMULATION_OR,
	ACCUMULATION_AND,
	ACCUMULATION_BOUND,
	ACCUMULATION_COUNT
};

struct effects {
	uint64_t reads, writes; /* with those of the address */
	struct access access;
	int stepped; /* a register to which it only adds `step` */
	int64_t step;
	bool only_compares;
	bool only_moves;
	enum accumulation accumulation;
	bool is_opaque; /* it has operands that its text does not show */
};

struct effects effects_parse(enum isa isa, const char *mnemonic, const char *operands);

static inline struct effects effects_of(const struct model *model, enum isa isa,
					const struct instruction_row *row)
{
	return effects_parse(isa, model_text(model, row->mnemonic),
			     model_text(model, row->operands));
}

static inline uint64_t register_bit(int number)
{
	return number == NO_REGISTER ? 0 : UINT64_C(1) << number;
}
