#include "agent/core/signal_stack.h"

#include <sys/mman.h>

#include "agent/core/system.h"
#include "agent/core/thread.h"
#include "agent/waits/waits.h"

/* The signal stack also serves handlers that ask for one where the program has set none. */
enum {
	GUARD_BYTES = RING_PAGE_BYTES,
	SIGNAL_BYTES = 208 * 1024,
	WORK_BYTES = 48 * 1024,
	TOTAL_BYTES = GUARD_BYTES + SIGNAL_BYTES + WORK_BYTES,
};

/* Room for one of the kernel's frames with wide vector registers, and for a second with ease. */
enum { USABLE_BYTES = 6 * 1024, ROOMY_BYTES = 32 * 1024 };

static atomic_bool has_cramped_stack;
static void *_Atomic next_sigaction;

void signal_stack_switch(void *argument, void (*function)(void *), void *top);
#if defined(__x86_64__)
__asm__(".pushsection .text; .type signal_stack_switch, @function; signal_stack_switch:"
	".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16;"
	"mov %rsp, %rbp; .cfi_def_cfa_register %rbp; mov %rdx, %rsp; call *%rsi;"
	"leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .popsection");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n .balign 4\n .type signal_stack_switch, %function\n"
	"signal_stack_switch: .cfi_startproc\n stp x29, x30, [sp, -16]!\n mov x29, sp\n"
	".cfi_def_cfa x29, 16\n .cfi_offset x29, -16\n .cfi_offset x30, -8\n"
	"mov sp, x2\n blr x1\n mov sp, x29\n ldp x29, x30, [sp], 16\n ret\n"
	".cfi_endproc\n .popsection");
#endif

void signal_stack_run(const struct signal_stack *stack, void (*function)(void *), void *argument)
{
	/* syscall() reads a seventh argument above its return address, given or not. */
	signal_stack_switch(argument, function, stack->memory + TOTAL_BYTES - 16);
}

void signal_stack_prepare(void)
{
	(void)NEXT(sigaction, next_sigaction);
}

static int exchange(const stack_t *wanted, stack_t *old_out)
{
	return (int)syscall(SYS_sigaltstack, wanted, old_out);
}

static bool is_own(const struct signal_stack *stack, const stack_t *setting)
{
	return setting->ss_sp == stack->memory + GUARD_BYTES;
}

/*
 * A sample that interrupts a handler puts a second frame on that handler's stack, and the kernel
 * kills the process if it does not fit. So samples wait for handlers that may run on small stacks.
 */
static void shield(struct sigaction *action)
{
	if (action->sa_flags & SA_ONSTACK)
		action->sa_mask.__val[0] |= UINT64_C(1) << (SAMPLER_SIGNAL - 1);
}

static void shield_all_handlers(void)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (NEXT(sigaction, next_sigaction)(number, NULL, &action) != 0 ||
		    !(action.sa_flags & SA_ONSTACK))
			continue;
		shield(&action);
		NEXT(sigaction, next_sigaction)(number, &action, NULL);
	}
}

EXPORT int sigaction(int number, const struct sigaction *wanted, struct sigaction *old_out)
{
	if (!wanted || !atomic_load(&has_cramped_stack))
		return NEXT(sigaction, next_sigaction)(number, wanted, old_out);
	struct sigaction shielded = *wanted;
	shield(&shielded);
	return NEXT(sigaction, next_sigaction)(number, &shielded, old_out);
}

/* Puts the agent's stack in place if the thread now has none that a sample could use. */
static void settle(struct signal_stack *stack)
{
	stack_t current;
	if (exchange(NULL, &current) != 0 || is_own(stack, &current))
		return;
	stack->declined = (stack_t){ .ss_flags = SS_DISABLE };
	if (current.ss_size >= USABLE_BYTES) {
		if (current.ss_size < ROOMY_BYTES && !atomic_exchange(&has_cramped_stack, true))
			shield_all_handlers();
		return;
	}
	stack->declined = current;
	exchange(&(stack_t){ .ss_sp = stack->memory + GUARD_BYTES, .ss_size = SIGNAL_BYTES }, NULL);
}

bool signal_stack_init(struct signal_stack *stack)
{
	if (stack->memory)
		return true;
	stack->memory = system_map(TOTAL_BYTES);
	if (!stack->memory)
		return false;
	syscall(SYS_mprotect, stack->memory, GUARD_BYTES, PROT_NONE);
	settle(stack);
	return true;
}

void signal_stack_deinit(struct signal_stack *stack)
{
	stack_t current;
	if (!stack->memory || exchange(NULL, &current) != 0)
		return;
	if (!is_own(stack, &current) || exchange(&stack->declined, NULL) == 0)
		system_unmap(stack->memory, TOTAL_BYTES);
	stack->memory = NULL;
}

static int change_stack(const stack_t *wanted, stack_t *old_out)
{
	struct signal_stack *stack = thread_current ? &thread_current->sampler.stack : NULL;
	if (!stack || !stack->memory || !session_owns_memory())
		return exchange(wanted, old_out);

	const uint64_t mask = UINT64_C(1) << (SAMPLER_SIGNAL - 1);
	uint64_t old_mask;
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, &old_mask, sizeof(mask));
	int result = exchange(wanted, old_out);
	KEEP_ERRNO;
	if (result == 0 && old_out && is_own(stack, old_out))
		*old_out = stack->declined;
	if (result == 0 && wanted)
		settle(stack);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &old_mask, NULL, sizeof(mask));
	return result;
}

EXPORT int sigaltstack(const stack_t *wanted, stack_t *old_out)
{
	int result = change_stack(wanted, old_out);
	if (result == 0 && wanted && !(wanted->ss_flags & SS_DISABLE))
		waits_using_stack(wanted);
	return result;
}
