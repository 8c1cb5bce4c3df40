/* Finds the names nearest to one that was mistyped. Start with `{ .typed = text }`. */
#pragma once

#include "base/macros.h"

enum { SUGGESTIONS_MAX = 3 };

struct suggestions {
	const char *typed;
	const char *names[SUGGESTIONS_MAX]; /* nearest first; borrowed */
	unsigned distances[SUGGESTIONS_MAX];
	size_t count;
	char text[320];
};

void suggestions_offer(struct suggestions *suggestions, const char *name);

/* "; nearest: a, b", to end a message; "" if nothing was offered. */
const char *suggestions_text(struct suggestions *suggestions);
