/* Writes the messages of format/emulator_journal.h. The caller keeps other threads out. */
#pragma once

#include "format/emulator_journal.h"

void journal_begin(void);
void journal_end(void);

/* False in a forked child, which leaves the parent's messages alone. */
bool journal_is_own(void);

/* Starts a message. What is put until the next one belongs to it. */
void journal_start(enum journal_type type);
void journal_put(const void *bytes, size_t size_bytes);
void journal_put_text(const char *text);

void journal_flush(void);

/* The number of the calling thread's stack, without the emulator's frames. Not within a message. */
uint32_t journal_stack(void);

/* The same in a signal handler, for the code that was interrupted. */
uint32_t journal_interrupted_stack(void);
