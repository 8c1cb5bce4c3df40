/*
 * Lets a thread survive reading a mapped file that has been cut short: between guard_enter() and
 * guard_leave(), pages that are gone read as zeroes. The thread must not block SIGBUS. Every other
 * SIGBUS gets the treatment that it had before.
 */
#pragma once

#include "base/macros.h"

/* Call it before mapping a file. Thread-safe. */
void guard_install(void);

void guard_enter(void);

/* False if a page was gone, so that nothing read since guard_enter() can be trusted. */
bool guard_leave(void);
