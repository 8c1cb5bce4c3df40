#include <Zydis/Zydis.h>
#include <stdio.h>

#include "base/mem.h"
#include "symbols/disassemble.h"

struct x86 {
	struct disassembler methods;
	ZydisDecoder decoder, measurer;
	ZydisFormatter formatter;
};

static unsigned measure(struct disassembler *self, struct cursor code)
{
	ZydisDecodedInstruction decoded;
	ZyanStatus status = ZydisDecoderDecodeInstruction(&((struct x86 *)self)->measurer, NULL,
							  code.at, cursor_left(&code), &decoded);
	return ZYAN_SUCCESS(status) ? decoded.length : 1;
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return INSTRUCTION_BRANCH;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return INSTRUCTION_JUMP;
	case ZYDIS_CATEGORY_CALL:
		return INSTRUCTION_CALL;
	case ZYDIS_CATEGORY_RET:
		return INSTRUCTION_RETURN;
	default:
		return INSTRUCTION_PLAIN;
	}
}

static void split_text(const ZydisFormatterToken *token, struct instruction *instruction)
{
	char *text = instruction->mnemonic;
	size_t room = sizeof(instruction->mnemonic), length = 0;
	do {
		ZydisTokenType type;
		const char *value;
		if (!ZYAN_SUCCESS(ZydisFormatterTokenGetValue(token, &type, &value)))
			return;
		size_t added = strlen(value);
		if (length + added < room && (length || type != ZYDIS_TOKEN_WHITESPACE)) {
			memcpy(text + length, value, added + 1);
			length += added;
		}
		if (type == ZYDIS_TOKEN_MNEMONIC) {
			text = instruction->operands;
			room = sizeof(instruction->operands);
			length = 0;
		}
	} while (ZYAN_SUCCESS(ZydisFormatterTokenNext(&token)));
}

static void decode(struct disassembler *self, struct cursor code, uint64_t address,
		   struct instruction *instruction_out)
{
	struct x86 *x86 = (struct x86 *)self;
	*instruction_out = (struct instruction){ .size_bytes = 1, .mnemonic = "(bad)" };
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	char buffer[1024];
	const ZydisFormatterToken *token;
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&x86->decoder, code.at, cursor_left(&code),
						 &decoded, operands)) ||
	    !ZYAN_SUCCESS(ZydisFormatterTokenizeInstruction(&x86->formatter, &decoded, operands,
							    decoded.operand_count_visible, buffer,
							    sizeof(buffer), address, &token, NULL)))
		return;
	split_text(token, instruction_out);
	instruction_out->size_bytes = decoded.length;
	instruction_out->kind = kind_of(&decoded);

	ZyanU64 absolute;
	if (instruction_out->kind == INSTRUCTION_PLAIN || !decoded.operand_count_visible ||
	    !ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoded, &operands[0], address, &absolute)))
		return;
	if (operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		instruction_out->target = absolute;
	else
		instruction_out->slot = absolute;
}

static void release(struct disassembler *self)
{
	mem_free(self);
}

struct disassembler *disassembler_new_x86(bool is_64_bit)
{
	struct x86 *x86 = mem_alloc(1, sizeof(*x86));
	if (!x86)
		return NULL;
	x86->methods = (struct disassembler){ measure, decode, release };
	ZydisDecoderInit(&x86->decoder,
			 is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
			 is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	x86->measurer = x86->decoder;
	ZydisDecoderEnableMode(&x86->measurer, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

	ZydisFormatter *formatter = &x86->formatter;
	ZydisFormatterInit(formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE);
	static const ZydisFormatterProperty paddings[] = {
		ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
		ZYDIS_FORMATTER_PROP_DISP_PADDING,
		ZYDIS_FORMATTER_PROP_IMM_PADDING,
	};
	for (size_t i = 0; i < COUNT_OF(paddings); i++)
		ZydisFormatterSetProperty(formatter, paddings[i], ZYDIS_PADDING_DISABLED);
	return &x86->methods;
}
