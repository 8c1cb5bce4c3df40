/*
 * Lets a thread survive reading a mapped file that has been cut short: between guard_enter() and
 * guard_leave(), pages that are gone read as zeroes. The thread must not block SIGBUS. Every other
 * SIGBUS gets the treatment that it had before.
 */
#pragma once

#include <setjmp.h>

#include "base/macros.h"

/* Call it before mapping a file. Thread-safe. */
void guard_install(void);

void guard_enter(void);

/* False if a page was gone, so that nothing read since guard_enter() can be trusted. */
bool guard_leave(void);

/*
 * libdw and libelf do not check every allocation. Until guard_leave(), if this thread crashes or
 * aborts after one has failed, it jumps to `rescue`. What it was working on must then be left
 * alone.
 */
void guard_set_rescue(sigjmp_buf *rescue);

/* Jumps there at once. */
_Noreturn void guard_out_of_memory(void);
