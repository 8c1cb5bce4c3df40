/* What a cubin says about the source of its functions. */
#pragma once

#include "base/err.h"

struct cubin_function {
	const char *symbol;
	const char *file; /* NULL without a line table */
	int line;
	bool is_unoptimized;  /* built with -G, and without -dopt */
	const char *compiler; /* or NULL */
};

/* The texts last only for the call. */
typedef struct err *cubin_visitor(void *context, const struct cubin_function *function);

/*
 * Visits each function in the line table. `image` is untrusted, and is changed. Only its headers,
 * symbols, strings, line table and tool note need be filled in.
 */
MUST_USE struct err *cubin_read(void *image, size_t size_bytes, cubin_visitor *visit,
				void *context);
