/* Charges, joined into the rows of a table. */
#pragma once

#include "analysis/graph/path.h"

enum blame_key {
	BLAME_FUNCTION,
	BLAME_LINE,
	BLAME_KERNEL,	/* only work on a device */
	BLAME_OWN_LINE, /* the user's line, with all that it calls */
};

struct blame_row {
	const char *kind;   /* a word that scripts match */
	const char *name;   /* of the function, call, kernel or cause */
	struct place place; /* by function: its line with most time */
	uint32_t process;   /* that had most of it */
	int64_t time_ns;
	struct interval longest;
};

struct blame_rows {
	struct blame_row *items; /* a vector, most time first */
	size_t count, capacity;
};

MUST_USE struct err *blame_make(const struct graph *graph, const struct charges *charges,
				enum blame_key key, struct blame_rows *rows);

/* The user's place that a stack is charged to, or else the best there is; all 0 for no stack. */
struct place blame_place(const struct graph *graph, uint32_t stack);
