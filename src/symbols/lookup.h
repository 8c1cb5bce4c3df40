/* The inside of symbols.h: the state of an open file, and its lookups, which need a guard. */
#pragma once

#include "base/arena.h"
#include "symbols/debug_info.h"
#include "symbols/frame_bounds.h"
#include "symbols/plt.h"
#include "symbols/symbols.h"

struct symbols {
	struct elf_file program, debug, shared, embedded;
	struct arena lasting;
	struct symbols_summary summary;
	const char *name; /* of the file */
	bool is_fortran, has_changed;
	bool is_abandoned; /* memory ran out inside a library, which cannot go on from there */

	struct symbol_table table;
	struct debug_info *dwarf;
	struct disassembler *disassembler;
	struct frame_bounds bounds;
	struct plt plt;
	bool has_bounds, has_plt;

	struct arena cache;
	struct map bodies; /* their start to a `struct symbols_function` */
	struct map copies; /* the address of a text in a file to its copy */
	struct map names;  /* the address of a symbol's name to its name in the source */
};

MUST_USE struct err *lookup_chain(struct symbols *symbols, uint64_t address,
				  struct symbols_chain *chain);
MUST_USE struct err *lookup_instruction(struct symbols *symbols, uint64_t address,
					struct symbols_instruction *instruction);
MUST_USE struct err *lookup_starts(struct symbols *symbols, uint64_t address, uint64_t end,
				   struct addresses *starts);
