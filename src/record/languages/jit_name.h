/* Splits an entry of a perf map, so that all the compiled versions of a function are one. */
#pragma once

#include "base/macros.h"

/* The texts are not terminated, and point into the entry or are constants. */
struct jit_name {
	const char *name, *file;
	size_t name_bytes, file_bytes;
	uint32_t line;
};

/* Knows V8's "JS:*name /file.js:1:2" and Java's "int Type.name(int)". Others are names as a whole.
 */
struct jit_name jit_name_parse(const char *entry);
