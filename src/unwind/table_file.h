/* Loads a file's unwind rules, for walking stacks from outside the process. Allocates. */
#pragma once

#include "base/err.h"
#include "unwind/unwind.h"

/*
 * Copies the rules, so that later changes to the file do no harm, and builds the search index if
 * the linker left it out, as in static programs. ERR_NOT_FOUND if the file has no rules.
 * Keep `elf_fd` open while the table is in use: code that has no rules is read from it.
 */
MUST_USE struct err *unwind_table_load(int elf_fd, struct unwind_table **table_out);

void unwind_table_free(struct unwind_table *table);
