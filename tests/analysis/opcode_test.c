#include "analysis/cpu/effects.h"
#include "support/test.h"

static void instructions_have_their_class(void **state)
{
	static const struct {
		enum isa isa;
		const char *mnemonic, *operands;
		enum opcode_class class;
		bool is_division;
	} cases[] = {
		{ ISA_X86, "add", "rax, qword ptr [rdi]", CLASS_SCALAR_INTEGER, false },
		{ ISA_X86, "lea", "rax, [rdi+rsi*4]", CLASS_SCALAR_INTEGER, false },
		{ ISA_X86, "popcnt", "rax, rdi", CLASS_SCALAR_INTEGER, false },
		{ ISA_X86, "idiv", "ecx", CLASS_SCALAR_INTEGER, true },
		{ ISA_X86, "vfmadd231sd", "xmm0, xmm1, qword ptr [rax]", CLASS_SCALAR_FLOAT,
		  false },
		{ ISA_X86, "cvttsd2si", "rax, xmm0", CLASS_SCALAR_FLOAT, false },
		{ ISA_X86, "fdivp", "st1, st0", CLASS_SCALAR_FLOAT, true },
		{ ISA_X86, "paddb", "mm0, mm1", CLASS_VECTOR_64, false },
		{ ISA_X86, "pmaxsd", "xmm0, xmm1", CLASS_VECTOR_128, false },
		{ ISA_X86, "vdivpd", "ymm0, ymm1, ymm2", CLASS_VECTOR_256, true },
		{ ISA_X86, "vaddps", "zmm0 {k1}, zmm1, zmm2", CLASS_VECTOR_512, false },
		{ ISA_X86, "vmovups", "ymm0, ymmword ptr [rax]", CLASS_MEMORY, false },
		{ ISA_X86, "lock add", "dword ptr [rax], 0x1", CLASS_MEMORY, false },
		{ ISA_X86, "rep movsb", "", CLASS_MEMORY, false },
		{ ISA_X86, "pop", "rbx", CLASS_MEMORY, false },
		{ ISA_X86, "pxor", "xmm0, xmm0", CLASS_OTHER, false },
		{ ISA_X86, "pxor", "xmm1, xmm10", CLASS_VECTOR_128, false },
		{ ISA_X86, "nop", "word ptr [rax+rax*1], ax", CLASS_OTHER, false },
		{ ISA_X86, "(bad)", "", CLASS_UNKNOWN, false },
		{ ISA_AARCH64, "udiv", "x0, x1, x2", CLASS_SCALAR_INTEGER, true },
		{ ISA_AARCH64, "fmadd", "s0, s2, s1, s0", CLASS_SCALAR_FLOAT, false },
		{ ISA_AARCH64, "add", "v0.8b, v1.8b, v2.8b", CLASS_VECTOR_64, false },
		{ ISA_AARCH64, "fmla", "v0.4s, v1.4s, v2.s[0]", CLASS_VECTOR_128, false },
		{ ISA_AARCH64, "ldp", "q0, q1, [x0], #0x20", CLASS_MEMORY, false },
		{ ISA_AARCH64, "paciasp", "", CLASS_OTHER, false },
		/* fadd z0.s, z1.s, z2.s; ld1w {z0.s}, p0/z, [x0]; ldadd w0, w0, [x1] */
		{ ISA_AARCH64, ".inst", "0x65820020", CLASS_VECTOR_SCALABLE, false },
		{ ISA_AARCH64, ".inst", "0xa540a000", CLASS_MEMORY, false },
		{ ISA_AARCH64, ".inst", "0xb8200020", CLASS_MEMORY, false },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct opcode got =
			opcode_parse(cases[i].isa, cases[i].mnemonic, cases[i].operands, FLOW_NEXT);
		if (got.class != cases[i].class || got.is_division != cases[i].is_division)
			fail_msg("%s %s: %s", cases[i].mnemonic, cases[i].operands,
				 opcode_class_key(got.class));
	}
}

#define R(number) (UINT64_C(1) << (number))
#define V(number) R(FIRST_VECTOR_REGISTER + (number))

static void instructions_have_their_effects(void **state)
{
	static const struct {
		enum isa isa;
		const char *mnemonic, *operands;
		uint64_t reads, writes;
		int64_t size_bytes, scale, displacement, step;
	} cases[] = {
		{ ISA_X86, "movss", "xmm1, dword ptr [rsi+rax*4-0x8]", R(6) | R(0), V(1), 4, 4, -8,
		  0 },
		{ ISA_X86, "add", "byte ptr [r9], dl", R(9) | R(2), 0, 1, 1, 0, 0 },
		{ ISA_X86, "sub", "r10d, 0x10", R(10), R(10), 0, 1, 0, -16 },
		{ ISA_X86, "xor", "edx, edx", 0, R(2), 0, 1, 0, 0 },
		{ ISA_X86, "div", "sil", R(6) | R(0) | R(2), R(0) | R(2), 0, 1, 0, 0 },
		{ ISA_X86, "vmulsd", "xmm0, xmm1, xmm17", V(1) | V(17), V(0), 0, 1, 0, 0 },
		{ ISA_X86, "vfmadd231ss", "xmm0, xmm1, xmm2", V(0) | V(1) | V(2), V(0), 0, 1, 0,
		  0 },
		{ ISA_AARCH64, "ldr", "d1, [x0, x3, lsl #3]", R(0) | R(3), V(1), 8, 8, 0, 0 },
		{ ISA_AARCH64, "ldrb", "w2, [x1], #1", R(1), R(1) | R(2), 1, 1, 0, 1 },
		{ ISA_AARCH64, "stp", "x29, x30, [sp, #-0x20]!", R(29) | R(30) | R(31), R(31), 16,
		  1, -32, -32 },
		{ ISA_AARCH64, "fmla", "v0.4s, v1.4s, v2.4s", V(0) | V(1) | V(2), V(0), 0, 1, 0,
		  0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct effects got =
			effects_parse(cases[i].isa, cases[i].mnemonic, cases[i].operands);
		if (got.reads != cases[i].reads || got.writes != cases[i].writes ||
		    got.access.size_bytes != cases[i].size_bytes ||
		    got.access.scale != cases[i].scale ||
		    got.access.displacement != cases[i].displacement || got.step != cases[i].step)
			fail_msg("%s %s", cases[i].mnemonic, cases[i].operands);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(instructions_have_their_class),
		cmocka_unit_test(instructions_have_their_effects),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
