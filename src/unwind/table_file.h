/* Loads a file's unwind rules, for walking stacks from outside the process. Allocates. */
#pragma once

#include "base/err.h"
#include "unwind/unwind.h"

/*
 * Loads the rules, and builds the search index if the linker left it out, as in static programs.
 * ERR_NOT_FOUND if the file has no rules. Rules of over 1 MB are mapped rather than copied, so a
 * walk raises SIGBUS if their file has been cut short since.
 * Keep `elf_fd` open while the table is in use: code that has no rules is read from it.
 */
MUST_USE struct err *unwind_table_load(int elf_fd, struct unwind_table **table_out);

/* Gives back the memory of mapped rules; they are read again as needed. Accepts NULL. */
void unwind_table_trim(const struct unwind_table *table);

void unwind_table_free(struct unwind_table *table);
