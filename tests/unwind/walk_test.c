/* Walks real stacks. On x86-64 it does so at every single instruction of the code under test. */
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "support/test.h"
#include "unwind/code.h"
#include "unwind/self.h"

#define NOINLINE __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static NOINLINE void recurse(int depth, size_t size_bytes, struct self_stack *stack_out)
{
	ucontext_t context;
	if (depth) {
		recurse(depth - 1, size_bytes, stack_out);
	} else {
		getcontext(&context);
		self_walk(&context, size_bytes, stack_out);
	}
	KEEP(&context);
}

static void walk_agrees_with_libgcc(void **state)
{
	void *expected[SELF_MAX_FRAMES];
	size_t count = backtrace(expected, SELF_MAX_FRAMES);
	for (int round = 0; round < 2; round++) { /* the second is cached */
		struct self_stack stack;
		recurse(20, SIZE_MAX, &stack);
		assert_int_equal(stack.end, UNWIND_COMPLETE);
		assert_true(count >= 5 && stack.count >= 21 + count - 1);
		/* ASan's wrapper of backtrace() adds a frame, and this function's own differs. */
		for (size_t i = 1; i < count - 1; i++)
			assert_int_equal(stack.pcs[stack.count - i] + 1,
					 (uintptr_t)expected[count - i]);
	}
}

static void a_short_copy_or_output_is_too_deep(void **state)
{
	struct self_stack stack;
	for (size_t size_bytes = 0; size_bytes < 8000; size_bytes += 97) {
		recurse(20, size_bytes, &stack);
		assert_int_equal(stack.end, UNWIND_TOO_DEEP);
		assert_in_range(stack.count, 1, 20);
	}
	recurse(SELF_MAX_FRAMES + 1, SIZE_MAX, &stack);
	assert_int_equal(stack.end, UNWIND_TOO_DEEP);
	assert_int_equal(stack.count, SELF_MAX_FRAMES);
}

static size_t read_live_code(const struct unwind_table *table, uint64_t vaddr, size_t size_bytes,
			     uint8_t *bytes_out)
{
	memcpy(bytes_out, (const void *)vaddr, size_bytes);
	return size_bytes;
}

#ifdef __x86_64__

/* Calls `function(argument)` with a trap after each instruction. */
void step_through(void (*function)(void *), void *argument);
extern const char step_start[], step_return[], step_end[];
__asm__(".text; step_through: step_start: .cfi_startproc;"
	"mov %rdi, %rax; mov %rsi, %rdi; push %rax; .cfi_adjust_cfa_offset 8;"
	"pushf; orl $0x100, (%rsp); popf; call *%rax; step_return:"
	"pushf; andl $~0x100, (%rsp); popf; pop %rax; .cfi_adjust_cfa_offset -8; ret;"
	".cfi_endproc; step_end:");

/* Assembly without rules: saved registers, a frame, a loop and a call. */
void bare_pushes(void *function), bare_frame(void *function);
__asm__(".text; bare_pushes: push %rbx; push %rbp; sub $40, %rsp; mov $3, %ebx; mov %rdi, %rbp;"
	"1: xor %edi, %edi; call *%rbp; dec %ebx; jnz 1b; add $40, %rsp; pop %rbp; pop %rbx; ret;"
	"bare_frame: push %rbp; mov %rsp, %rbp; and $-64, %rsp; sub $128, %rsp; mov %rdi, %rax;"
	"xor %edi, %edi; call *%rax; leave; ret");

static struct {
	unsigned steps, complete, wrong, cut;
	size_t deepest;
} seen;

/* A right stack passes through the call in step_through(). */
static void on_step(int number, siginfo_t *info, void *raw_context)
{
	const ucontext_t *context = raw_context;
	const char *pc = (const char *)context->uc_mcontext.gregs[REG_RIP];
	if (pc >= step_start && pc < step_end)
		return;
	struct self_stack stack;
	self_walk(context, SIZE_MAX, &stack);
	size_t depth = 0;
	while (depth < stack.count && stack.pcs[depth] != (uintptr_t)step_return - 1)
		depth++;
	seen.steps++;
	if (stack.end != UNWIND_COMPLETE) {
		seen.cut++;
	} else if (depth == stack.count) {
		seen.wrong++;
	} else {
		seen.complete++;
		seen.deepest = MAX(seen.deepest, depth);
	}
}

static void step(void (*function)(void *), void *argument)
{
	memset(&seen, 0, sizeof(seen));
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };
	sigaction(SIGTRAP, &action, NULL);
	step_through(function, argument);
}

static NOINLINE void leaf(void *unused)
{
	KEEP(unused);
}

static NOINLINE void binds_lazily(void *unused)
{
	KEEP(a64l("warp"));
}

static NOINLINE void reads_the_clock(void *unused)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	KEEP(&now);
}

static NOINLINE void realigns(void *size)
{
	_Alignas(128) char aligned[128];
	char *more = __builtin_alloca((size_t)size);
	leaf(aligned);
	leaf(more);
	KEEP(more);
}

static NOINLINE void calls_realigned(void *size)
{
	char *more = __builtin_alloca((size_t)size);
	realigns(size);
	KEEP(more);
}

extern void _init(void *), _fini(void *); /* NOLINT(bugprone-reserved-identifier) */

static void every_instruction_has_a_complete_stack(void **state)
{
	static const struct {
		const char *name;
		void (*function)(void *);
		void *argument;
		size_t least_depth;
	} cases[] = {
		{ "PLT and resolver", binds_lazily, NULL, 4 },
		{ "vDSO", reads_the_clock, NULL, 3 },
		{ "realigned stack", calls_realigned, (void *)100, 3 },
		{ "_init", _init, NULL, 1 },
		{ "_fini", _fini, NULL, 1 },
		{ "pushes without rules", bare_pushes, leaf, 2 },
		{ "a frame without rules", bare_frame, leaf, 2 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		step(cases[i].function, cases[i].argument);
		if (!seen.steps || seen.complete != seen.steps ||
		    seen.deepest < cases[i].least_depth)
			fail_msg("%s: %u steps, %u cut, %u wrong, depth %zu", cases[i].name,
				 seen.steps, seen.cut, seen.wrong, seen.deepest);
	}
}

extern const char never_returns[], after_last_call[];
__asm__(".text; never_returns: push %rbx; sub $16, %rsp; call *%rdi; after_last_call: xor %eax, "
	"%eax; ret");

static void the_next_functions_return_is_not_taken_for_this_ones(void **state)
{
	const struct unwind_table table = { .read_code = read_live_code };
	struct code_frame frame;
	assert_false(code_find_frame(&table, (uintptr_t)never_returns, false, &frame));
	assert_false(code_find_frame(&table, (uintptr_t)after_last_call, true, &frame));
	assert_true(code_find_frame(&table, (uintptr_t)after_last_call, false, &frame));
}

static void *generate(const char *code, size_t size_bytes)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(page, MAP_FAILED);
	memcpy(page, code, size_bytes);
	self_add_code((uintptr_t)page, (uintptr_t)page + 4096);
	return page;
}

static void (*generated)(void *);

static NOINLINE void has_frame_pointer(void *argument)
{
	KEEP(__builtin_frame_address(0));
	__asm__ volatile("call *%1" : "+D"(argument) : "r"(generated) : "rax", "memory");
	KEEP(&argument);
}

static void frame_pointers_are_followed_but_skip_no_frame(void **state)
{
	/* push %rbp; mov %rsp, %rbp; nop; nop; pop %rbp; ret */
	step(generate("\x55\x48\x89\xe5\x90\x90\x5d\xc3", 8), NULL);
	assert_int_equal(seen.wrong, 0);
	assert_int_equal(seen.complete, 3);

	/* With its caller's frame pointer, this would seem to be called by step_through(). */
	generated = generate("\x90\x90\x90\xc3", 4);
	step(has_frame_pointer, NULL);
	assert_int_equal(seen.cut, 4);
	assert_int_equal(seen.wrong, 0);
}

#endif

#ifdef __aarch64__

/* `slot_out` gets the return address as it lies on the stack. */
static NOINLINE void walk_signed(uint64_t *slot_out, uint64_t *plain_out,
				 struct self_stack *stack_out)
{
	*slot_out = ((const uint64_t *)__builtin_frame_address(0))[1];
	*plain_out = (uintptr_t)__builtin_return_address(0);
	recurse(0, SIZE_MAX, stack_out);
	KEEP(stack_out);
}

static void signed_return_addresses_are_stripped(void **state)
{
	bool was_signed = false;
	/* One signature in 128 is all zeroes, and each depends on the stack pointer. */
	for (int i = 0; i < 8; i++) {
		KEEP(__builtin_alloca(16));
		uint64_t slot, plain;
		struct self_stack stack;
		walk_signed(&slot, &plain, &stack);
		was_signed |= slot != plain;
		assert_int_equal(stack.end, UNWIND_COMPLETE);
		assert_int_equal(stack.pcs[2] + 1, plain);
	}
#ifdef __ARM_FEATURE_PAC_DEFAULT
	if (getauxval(AT_HWCAP) & HWCAP_PACA) {
		assert_true(was_signed);
		return;
	}
#endif
	print_message("this build or CPU does not sign return addresses\n");
	skip();
}

#endif

static struct self_stack in_handler;

static void on_signal(int number)
{
	/* QEMU before 8.2 has no vDSO, and keeps its trampoline in a page that no file backs. */
	static const struct unwind_table live = { .read_code = read_live_code };
	uint64_t trampoline = (uintptr_t)__builtin_return_address(0);
	if (!getauxval(AT_SYSINFO_EHDR))
		self_add_code(trampoline - 4, trampoline + 8)->table = &live;
	recurse(2, SIZE_MAX, &in_handler);
}

static void a_signal_frame_leads_to_the_interrupted_code(void **state)
{
	struct self_stack outside;
	recurse(0, SIZE_MAX, &outside);
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	assert_int_equal(in_handler.end, UNWIND_COMPLETE);
	assert_true(in_handler.count >= outside.count + 4);
	size_t shared = outside.count - 2;
	assert_memory_equal(in_handler.pcs + in_handler.count - shared, outside.pcs + 2,
			    shared * 8);
}

int main(void)
{
	self_load();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(walk_agrees_with_libgcc),
		cmocka_unit_test(a_short_copy_or_output_is_too_deep),
		cmocka_unit_test(a_signal_frame_leads_to_the_interrupted_code),
#ifdef __x86_64__
		cmocka_unit_test(every_instruction_has_a_complete_stack),
		cmocka_unit_test(the_next_functions_return_is_not_taken_for_this_ones),
		cmocka_unit_test(frame_pointers_are_followed_but_skip_no_frame),
#endif
#ifdef __aarch64__
		cmocka_unit_test(signed_return_addresses_are_stripped),
#endif
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
