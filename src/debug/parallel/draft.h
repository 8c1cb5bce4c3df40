/* A text that is printed piece by piece, and then kept in an arena. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/err.h"

/* Start with a zeroed one. */
struct draft {
	FILE *out;
	char *text;
	size_t length;
};

MUST_USE struct err *draft_open(struct draft *draft);

/* Without the newlines at its end. */
MUST_USE struct err *draft_keep(struct draft *draft, struct arena *arena, const char **text_out);

void draft_deinit(struct draft *draft);
