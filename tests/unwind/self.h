/* Walks this process's own stack the way the recorder does: over a copy, with rules from files. */
#pragma once

#include <ucontext.h>

#include "unwind/unwind.h"

enum { SELF_MAX_FRAMES = 256 };

struct self_stack {
	uint64_t pcs[SELF_MAX_FRAMES];
	size_t count;
	enum unwind_end end;
};

/* Loads the rules of everything that is mapped now. Call it on the main thread. */
void self_load(void);

/* Makes [start, end) known as generated code. */
struct unwind_module *self_add_code(uint64_t start, uint64_t end);

struct unwind_registers self_registers(const ucontext_t *context);

/* A target that sees at most `size_bytes` of the stack, from the stack pointer up. */
struct unwind_target self_target(const struct unwind_registers *registers, size_t size_bytes);

/* Safe in a signal handler. */
void self_walk(const ucontext_t *context, size_t size_bytes, struct self_stack *stack_out);
