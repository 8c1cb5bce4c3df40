#include <capstone/capstone.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "symbols/disassemble.h"

enum { INSTRUCTION_BYTES = 4 };

struct aarch64 {
	struct disassembler methods;
	csh handle;
	cs_insn *decoded;
};

static unsigned measure(struct disassembler *self, struct cursor code)
{
	(void)self;
	return MIN(cursor_left(&code), (size_t)INSTRUCTION_BYTES);
}

/* From the encoding, because Capstone 4 does not know the branches that check pointers. */
static enum instruction_kind kind_of(uint32_t word, bool *is_direct_out)
{
	*is_direct_out = true;
	if ((word & 0x7c000000) == 0x14000000) /* b, bl */
		return word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000)
		return INSTRUCTION_BRANCH; /* b.cond; cbz, cbnz, tbz, tbnz */
	*is_direct_out = false;
	if ((word & 0xfe000000) != 0xd6000000)
		return INSTRUCTION_PLAIN;
	unsigned operation = word >> 21 & 7; /* br, blr, ret */
	return operation == 0	? INSTRUCTION_JUMP
	       : operation == 1 ? INSTRUCTION_CALL
				: INSTRUCTION_RETURN;
}

/* Capstone 4 shows pointer authentication and landing pads as numbered hints, or not at all. */
static bool name_protection(uint32_t word, struct instruction *instruction)
{
	static const struct {
		uint32_t word;
		const char *mnemonic, *operands;
	} known[] = {
		{ 0xd50320ff, "xpaclri", "" },	 { 0xd503211f, "pacia1716", "" },
		{ 0xd503215f, "pacib1716", "" }, { 0xd503219f, "autia1716", "" },
		{ 0xd50321df, "autib1716", "" }, { 0xd503233f, "paciasp", "" },
		{ 0xd503237f, "pacibsp", "" },	 { 0xd50323bf, "autiasp", "" },
		{ 0xd50323ff, "autibsp", "" },	 { 0xd503241f, "bti", "" },
		{ 0xd503245f, "bti", "c" },	 { 0xd503249f, "bti", "j" },
		{ 0xd50324df, "bti", "jc" },	 { 0xd65f0bff, "retaa", "" },
		{ 0xd65f0fff, "retab", "" },
	};
	for (size_t i = 0; i < COUNT_OF(known); i++) {
		if (known[i].word != word)
			continue;
		snprintf(instruction->mnemonic, sizeof(instruction->mnemonic), "%s",
			 known[i].mnemonic);
		snprintf(instruction->operands, sizeof(instruction->operands), "%s",
			 known[i].operands);
		return true;
	}
	return false;
}

static void decode(struct disassembler *self, struct cursor code, uint64_t address,
		   struct instruction *instruction_out)
{
	struct aarch64 *arm = (struct aarch64 *)self;
	const uint8_t *bytes = code.at;
	size_t size_bytes = measure(self, code);
	struct instruction result = { .size_bytes = size_bytes, .mnemonic = ".inst" };
	uint32_t word = cursor_u32(&code);
	bool is_direct;
	result.kind = kind_of(word, &is_direct);

	if (name_protection(word, &result)) {
		*instruction_out = result;
		return;
	}
	if (!cs_disasm_iter(arm->handle, &bytes, &size_bytes, &address, arm->decoded)) {
		snprintf(result.operands, sizeof(result.operands), "0x%08x", word);
		*instruction_out = result;
		return;
	}
	snprintf(result.mnemonic, sizeof(result.mnemonic), "%s", arm->decoded->mnemonic);
	snprintf(result.operands, sizeof(result.operands), "%s", arm->decoded->op_str);
	char *number = strrchr(result.operands, '#');
	if (is_direct && number) {
		result.target = strtoull(number + 1, NULL, 0);
		memmove(number, number + 1, strlen(number));
	}
	*instruction_out = result;
}

static void release(struct disassembler *self)
{
	struct aarch64 *arm = (struct aarch64 *)self;
	if (arm->decoded)
		cs_free(arm->decoded, 1);
	cs_close(&arm->handle);
	mem_free(arm);
}

struct disassembler *disassembler_new_aarch64(void)
{
	struct aarch64 *arm = mem_alloc(1, sizeof(*arm));
	if (!arm)
		return NULL;
	arm->methods = (struct disassembler){ measure, decode, release };
	if (cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &arm->handle) == CS_ERR_OK)
		arm->decoded = cs_malloc(arm->handle);
	if (arm->decoded)
		return &arm->methods;
	release(&arm->methods);
	return NULL;
}
