/*
 * A cubin's functions, and the line and inline chain of each instruction. libdw cannot give the
 * chains: a row names its caller by a position in its own sequence, and libdw counts from the
 * first.
 */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "base/pool.h"

struct cubin_symbol {
	const char *name;
	uint32_t index, section;
	struct cursor code;
};

/* Texts last as long as the image and the `struct cubin_lines`. */
struct cubin_line {
	uint32_t section, offset;
	uint32_t line;	 /* 0 past the end of a sequence */
	uint32_t caller; /* 1 + the index of the row that it is inlined in; 0 if it is not */
	const char *file;
	const char *inlined; /* the symbol of the inlined function */
};

/* A zeroed struct is empty. */
struct cubin_lines {
	VEC(struct cubin_symbol) symbols; /* those that start a section of code */
	VEC(struct cubin_line) rows;
	VEC(const struct cubin_line *) sorted;
	struct pool paths;
};

enum { CUBIN_MAX_INLINE_DEPTH = 64 };

/* `image` is untrusted. After an error, `lines` holds what could be read. */
MUST_USE struct err *cubin_lines_read_symbols(struct cubin_lines *lines, void *image,
					      size_t size_bytes);
/* The same, with the rows. A cubin without a line table has none. */
MUST_USE struct err *cubin_lines_read(struct cubin_lines *lines, void *image, size_t size_bytes);

/* Gives the depth of an instruction's chain, which starts with the body of code; 0 if unknown. */
size_t cubin_lines_chain(const struct cubin_lines *lines, uint32_t section, uint32_t offset,
			 const struct cubin_line *chain_out[CUBIN_MAX_INLINE_DEPTH]);

void cubin_lines_deinit(struct cubin_lines *lines);
