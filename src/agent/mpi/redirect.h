/*
 * Puts wrappers in the place of a library's functions: in its symbol table, for whatever the loader
 * resolves from now on, and in the slots that it has filled already. Whoever came before the
 * library in a lookup, such as another PMPI tool, still does.
 */
#pragma once

#include <link.h>

#include "base/macros.h"

struct redirection {
	Elf64_Sym *symbol; /* in the library's table */
	uint64_t original, wrapper;
};

/* Sorts `redirections`. False if the system would not let some page be changed. */
bool redirect_all(const struct dl_phdr_info *loaded, struct redirection *redirections,
		  size_t count);
