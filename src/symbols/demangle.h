/*
 * Linker names as they read in the source: C++ with scopes and template arguments but without
 * parameters or return type, Rust without its hash, Fortran as module::procedure. Thread-safe.
 * The longest names need a few megabytes of stack.
 */
#pragma once

#include "base/macros.h"

/* A longer symbol is left as it is; a longer name is cut and ends in "...". */
enum { DEMANGLE_MAX_SYMBOL_BYTES = 16384, DEMANGLE_MAX_NAME_BYTES = 16384 };

/* The caller frees the name. NULL if the symbol is not mangled, or memory runs out. */
MUST_USE char *demangle(const char *symbol);

/*
 * The length of a symbol without its version ("@GLIBC_2.2.5") and without the endings that
 * compilers give to parts and copies of a function (".cold", ".isra.0", ".llvm.1234").
 */
size_t demangle_stem_length(const char *symbol);
