/* Machine code as text: Intel syntax on x86, lower case. */
#pragma once

#include "base/cursor.h"

enum instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_BRANCH, /* conditional */
	INSTRUCTION_JUMP,
	INSTRUCTION_CALL,
	INSTRUCTION_RETURN,
};

struct instruction {
	unsigned size_bytes;
	enum instruction_kind kind;
	uint64_t target;    /* of a direct branch, jump or call; else 0 */
	uint64_t slot;	    /* where a jump or call through a fixed address finds its target */
	char mnemonic[48];  /* with its prefixes; "(bad)" for bytes that are no instruction */
	char operands[256]; /* a direct target comes last, as "0x1a2b" */
};

/* One for each instruction set. An object is for one thread at a time. */
struct disassembler {
	/* The size of the first instruction of `code`, which is not empty; at least 1. Fast. */
	unsigned (*measure)(struct disassembler *self, struct cursor code);
	void (*decode)(struct disassembler *self, struct cursor code, uint64_t address,
		       struct instruction *instruction_out);
	void (*free)(struct disassembler *self);
};

/* NULL if memory runs out. */
MUST_USE struct disassembler *disassembler_new_x86(bool is_64_bit);
MUST_USE struct disassembler *disassembler_new_aarch64(void);
