#include "symbols/disassemble.h"

#include "support/test.h"

struct example {
	const char *bytes;
	unsigned size_bytes;
	enum instruction_kind kind;
	const char *mnemonic, *operands;
	uint64_t target;
};

static void check(struct disassembler *disassembler, const struct example *examples, size_t count)
{
	assert_non_null(disassembler);
	for (const struct example *example = examples; example < examples + count; example++) {
		struct cursor code = cursor_over(example->bytes, example->size_bytes);
		struct instruction instruction;
		disassembler->decode(disassembler, code, 0x1000, &instruction);
		assert_string_equal(instruction.mnemonic, example->mnemonic);
		assert_string_equal(instruction.operands, example->operands);
		assert_int_equal(instruction.kind, example->kind);
		assert_int_equal(instruction.target, example->target);
		assert_int_equal(instruction.size_bytes, example->size_bytes);
		assert_int_equal(disassembler->measure(disassembler, code), example->size_bytes);
	}
	disassembler->free(disassembler);
}

static void x86_reads_in_intel_syntax(void **state)
{
	static const struct example examples[] = {
		{ "\x48\xf7\xf1", 3, INSTRUCTION_PLAIN, "div", "rcx", 0 },
		{ "\x48\xf7\x75\xe8", 4, INSTRUCTION_PLAIN, "div", "qword ptr [rbp-0x18]", 0 },
		{ "\xf0\x0f\xc1\x07", 4, INSTRUCTION_PLAIN, "lock xadd", "dword ptr [rdi], eax",
		  0 },
		{ "\xf3\xa4", 2, INSTRUCTION_PLAIN, "rep movsb", "", 0 },
		{ "\x62\xf2\x75\x49\xb8\xc2", 6, INSTRUCTION_PLAIN, "vfmadd231ps",
		  "zmm0 {k1}, zmm1, zmm2", 0 },
		{ "\x7c\xe9", 2, INSTRUCTION_BRANCH, "jl", "0xfeb", 0xfeb },
		{ "\xeb\x08", 2, INSTRUCTION_JUMP, "jmp", "0x100a", 0x100a },
		{ "\xff\xe0", 2, INSTRUCTION_JUMP, "jmp", "rax", 0 },
		{ "\xe8\x00\x01\x00\x00", 5, INSTRUCTION_CALL, "call", "0x1105", 0x1105 },
		{ "\xc3", 1, INSTRUCTION_RETURN, "ret", "", 0 },
		{ "\x48", 1, INSTRUCTION_PLAIN, "(bad)", "", 0 },
	};
	check(disassembler_new_x86(true), examples, COUNT_OF(examples));
}

static void aarch64_reads_with_plain_targets(void **state)
{
	static const struct example examples[] = {
		{ "\x20\x08\xc2\x9a", 4, INSTRUCTION_PLAIN, "udiv", "x0, x1, x2", 0 },
		{ "\xc1\xff\xff\x54", 4, INSTRUCTION_BRANCH, "b.ne", "0xff8", 0xff8 },
		{ "\x80\x00\x00\xb4", 4, INSTRUCTION_BRANCH, "cbz", "x0, 0x1010", 0x1010 },
		{ "\x80\x00\x18\x36", 4, INSTRUCTION_BRANCH, "tbz", "w0, #3, 0x1010", 0x1010 },
		{ "\x04\x00\x00\x14", 4, INSTRUCTION_JUMP, "b", "0x1010", 0x1010 },
		{ "\x20\x02\x1f\xd6", 4, INSTRUCTION_JUMP, "br", "x17", 0 },
		{ "\x40\x00\x00\x94", 4, INSTRUCTION_CALL, "bl", "0x1100", 0x1100 },
		{ "\x20\x00\x3f\xd6", 4, INSTRUCTION_CALL, "blr", "x1", 0 },
		{ "\xc0\x03\x5f\xd6", 4, INSTRUCTION_RETURN, "ret", "", 0 },
		{ "\x3f\x23\x03\xd5", 4, INSTRUCTION_PLAIN, "paciasp", "", 0 },
		{ "\x5f\x24\x03\xd5", 4, INSTRUCTION_PLAIN, "bti", "c", 0 },
		{ "\xff\x0b\x5f\xd6", 4, INSTRUCTION_RETURN, "retaa", "", 0 },
		{ "\xff\xff\xff\xff", 4, INSTRUCTION_PLAIN, ".inst", "0xffffffff", 0 },
	};
	check(disassembler_new_aarch64(), examples, COUNT_OF(examples));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_reads_in_intel_syntax),
		cmocka_unit_test(aarch64_reads_with_plain_targets),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
