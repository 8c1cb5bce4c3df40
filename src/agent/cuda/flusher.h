/*
 * Gets records out of CUPTI, which by itself delivers only full buffers, early enough that a crash
 * or a kill loses few: from a thread of ours, after waits, and when the program ends.
 */
#pragma once

#include "base/macros.h"

void flusher_start(void);

/* For a thread that has just waited for the GPU. Takes at most 0.5% of the program's time. */
void flusher_after_wait(int64_t now_ns);

/* Puts the last flush before the exit handlers of libraries that CUPTI has loaded since. */
void flusher_exit_first(void);
