/* The stubs through which a file calls functions that are bound at run time. */
#pragma once

#include "symbols/symbol_table.h"

struct plt_stub {
	struct extent extent;
	const char *target; /* the linker's name of what it calls */
};

/* A zeroed struct is empty. */
struct plt {
	VEC(struct plt_stub) stubs; /* sorted */
	struct map slots;	    /* the address of a GOT slot to the name of what it holds */
};

bool plt_section_holds(const struct elf_file *file, uint64_t address);
MUST_USE struct err *plt_load(const struct elf_file *file, const struct symbol_table *table,
			      struct plt *plt);
void plt_deinit(struct plt *plt);
