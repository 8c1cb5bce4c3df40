/*
 * Keeps the sampler's signal from failing a system call with EINTR. Since Linux 5.10 on x86-64 and
 * 5.16 on AArch64, a CPU timer fires only on the way back to the program, and so cannot. Before
 * that it can, at a tick that lands between a call's start and its sleep, and SA_RESTART does not
 * cover calls such as `poll`.
 */
#pragma once

#include <ucontext.h>

/* For the sampler's handler: makes such a call run again when it returns. x86-64 only. */
void restart_interrupted_call(ucontext_t *context);
