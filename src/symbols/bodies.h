/* Functions by name, and the places at which a call of one can end. */
#pragma once

#include "symbols/extent.h"
#include "symbols/symbols.h"

/*
 * Calls `take` for each body of code that a call can enter, with its name as in the source, which
 * lasts for the call alone. Copies such as "f.constprop.0" have the name of their original.
 */
MUST_USE struct err *bodies_each(struct symbols *symbols,
				 struct err *(*take)(void *context, const char *name,
						     struct extent extent),
				 void *context);

/* Starts zeroed. */
struct body_shape {
	bool is_chooser;      /* an indirect function: it only picks the code that calls reach */
	bool is_instrumented; /* it calls the hook of -finstrument-functions, in another file */
	/* Its return instructions, and those of the code that it jumps on to. */
	struct addresses returns;
	bool escapes; /* it may also end in a jump to code that is not known */
};

MUST_USE struct err *bodies_examine(struct symbols *symbols, struct extent extent,
				    struct body_shape *shape);

/* Whether the file catches or cleans up after exceptions, and so walks its own stacks. */
bool bodies_has_exceptions(const struct symbols *symbols);
bool bodies_is_go(const struct symbols *symbols);

/* 0 if no segment holds the address. */
uint64_t bodies_file_offset(const struct symbols *symbols, uint64_t vaddr);
