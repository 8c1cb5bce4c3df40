/* What a CPU instruction does, told from the text that a recording stores of it. */
#pragma once

#include "model/model.h"

enum isa { ISA_UNKNOWN, ISA_X86, ISA_AARCH64 };

enum opcode_class {
	CLASS_UNKNOWN, /* not stored, or not decoded */
	CLASS_SCALAR_INTEGER,
	CLASS_SCALAR_FLOAT,
	CLASS_VECTOR_64,
	CLASS_VECTOR_128,
	CLASS_VECTOR_256,
	CLASS_VECTOR_512,
	CLASS_VECTOR_SCALABLE, /* SVE */
	CLASS_MEMORY,	       /* loads, stores and atomics, of any width */
	CLASS_BRANCH,	       /* with calls and returns */
	CLASS_OTHER, /* no-ops, fences, system calls; clearing or copying an xmm register */
	CLASS_COUNT
};

struct opcode {
	enum opcode_class class;
	bool uses_memory; /* also true of x86 arithmetic with an operand in memory */
	bool is_wide;	  /* a vector instruction, or a load or store of a whole vector */
	bool is_division; /* or remainder, of integers or floats */
};

enum isa opcode_isa(const struct model *model);

struct opcode opcode_parse(enum isa isa, const char *mnemonic, const char *operands,
			   enum flow flow);

static inline struct opcode opcode_of(const struct model *model, enum isa isa,
				      const struct instruction_row *row)
{
	return opcode_parse(isa, model_text(model, row->mnemonic), model_text(model, row->operands),
			    row->flow);
}

/* The word that scripts match, such as "vector_256", and the words for people. */
const char *opcode_class_key(enum opcode_class class);
const char *opcode_class_title(enum opcode_class class);

/* Whether `word` starts with one of `prefixes`, which are separated by spaces. */
bool opcode_starts_with(const char *word, const char *prefixes);
