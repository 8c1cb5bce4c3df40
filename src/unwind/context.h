/* Registers for walking a stack from inside its own thread. */
#pragma once

#include <ucontext.h>

#include "unwind/unwind.h"

/* Those of the code that a signal interrupted. */
static inline void unwind_registers_of_context(const ucontext_t *context,
					       struct unwind_registers *registers_out)
{
#if defined(__x86_64__)
	static const uint8_t slots[UNWIND_REGISTERS] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
		REG_R8,	 REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
	};
	for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
		registers_out->values[i] = context->uc_mcontext.gregs[slots[i]];
	registers_out->pc = context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
	for (unsigned i = 0; i < UNWIND_SP; i++)
		registers_out->values[i] = context->uc_mcontext.regs[i];
	registers_out->values[UNWIND_SP] = context->uc_mcontext.sp;
	registers_out->pc = context->uc_mcontext.pc;
#endif
	registers_out->known = UINT32_MAX >> (32 - UNWIND_REGISTERS);
}

/* Those that the calling function must preserve. Walk before that function returns. */
static inline __attribute__((always_inline)) void
unwind_registers_here(struct unwind_registers *registers_out)
{
#if defined(__x86_64__)
	__asm__ volatile("mov %%rbx, 24(%1); mov %%rbp, 48(%1); mov %%rsp, 56(%1);"
			 "mov %%r12, 96(%1); mov %%r13, 104(%1); mov %%r14, 112(%1);"
			 "mov %%r15, 120(%1); lea 0(%%rip), %0; nop"
			 : "=a"(registers_out->pc)
			 : "d"(registers_out->values)
			 : "memory");
	registers_out->known = 1 << 3 | 1 << UNWIND_FP | 1 << UNWIND_SP | 0xf << 12;
#elif defined(__aarch64__)
	__asm__ volatile("stp x19, x20, [%1, 152]\n stp x21, x22, [%1, 168]\n"
			 "stp x23, x24, [%1, 184]\n stp x25, x26, [%1, 200]\n"
			 "stp x27, x28, [%1, 216]\n stp x29, x30, [%1, 232]\n"
			 "mov %0, sp\n str %0, [%1, 248]\n adr %0, ."
			 : "=&r"(registers_out->pc)
			 : "r"(registers_out->values)
			 : "memory");
	registers_out->known = UINT32_MAX << 19;
#endif
}
