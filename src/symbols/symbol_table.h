/* The code symbols of a file, by address. Names point into the files, which must stay open. */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "symbols/elf_file.h"
#include "symbols/extent.h"

struct symbol {
	struct extent extent; /* without a size, it reaches to the next symbol */
	const char *name;
	uint8_t binding;
	bool has_size;
	bool is_old_version;
};

/* A zeroed struct is an empty table. */
struct symbol_table {
	VEC(struct symbol) symbols;
	bool is_complete; /* it has local symbols too */
	bool has_aliases;
	struct pool alias_names;
	struct map alias_addresses; /* by the name's number */
};

/* Adds the symbols of a file's tables of one type, SHT_SYMTAB or SHT_DYNSYM. */
MUST_USE struct err *symbol_table_add(struct symbol_table *table, const struct elf_file *file,
				      unsigned type);

/* Call it once, after adding and before asking. `program` has the executable sections. */
void symbol_table_sort(struct symbol_table *table, const struct elf_file *program);

/* Of several names for one address, gives the most public. False if no symbol holds it. */
bool symbol_table_find(const struct symbol_table *table, uint64_t address,
		       struct symbol *symbol_out);

/* For a reserved name such as __libc_malloc, its most public alias, if any; else NULL. */
MUST_USE struct err *symbol_table_public_name(struct symbol_table *table, const char *name,
					      const char **public_name_out);

void symbol_table_deinit(struct symbol_table *table);
