/* Learns of coroutines' stacks. Both wrappers end in a tail call, as a context may be resumed
 * twice. */
#include <ucontext.h>

#include "agent/waits/waits.h"
#include "agent/waits/wrap.h"

/* In a context that was only saved, `uc_stack` holds whatever was in that memory. */
static void note_stack(const ucontext_t *context)
{
#ifdef __x86_64__
	uint64_t pointer = context->uc_mcontext.gregs[REG_RSP];
#else
	uint64_t pointer = context->uc_mcontext.sp;
#endif
	if (pointer - (uintptr_t)context->uc_stack.ss_sp <= context->uc_stack.ss_size)
		waits_using_stack(&context->uc_stack);
}

WRAP(int, swapcontext, ucontext_t *from, const ucontext_t *to)
{
	note_stack(to);
	return REAL(swapcontext)(from, to);
}

WRAP(int, setcontext, const ucontext_t *to)
{
	note_stack(to);
	return REAL(setcontext)(to);
}
