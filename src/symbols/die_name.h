/* What the source calls a function that DWARF describes. */
#pragma once

#include <elfutils/libdw.h>

#include "base/arena.h"
#include "base/err.h"

struct die_name {
	const char *name; /* with its scopes; NULL if it has none */
	bool is_bare;	  /* neither mangled nor in a scope, so a symbol may know better */
	Dwarf_Die place;  /* the entry that says where it is defined */
};

/* Gives the same for a function's body and for each of its inlined copies. */
MUST_USE struct err *die_name_of(struct arena *arena, Dwarf_Die *function,
				 struct die_name *name_out);

/* An attribute's text, also if the entry inherits it; or NULL. */
const char *die_text(Dwarf_Die *die, unsigned attribute);

/* The same for a number; or 0. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute);

/* The entry at the end of a chain of references of one kind. */
Dwarf_Die die_follow(Dwarf_Die die, unsigned attribute);
