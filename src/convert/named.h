/* Code that a foreign file knows only by name. */
#pragma once

#include "base/pool.h"
#include "format/writer.h"

/* A deeper stack stops an import. */
enum { NAMED_MAX_DEPTH = 100000 };

enum name_form {
	NAME_AS_GIVEN,
	NAME_SYMBOL,	/* it may be mangled */
	NAME_SIGNATURE, /* it may be that, or have a return type and parameters */
};

/* A text is NULL or empty if it is unknown. */
struct code_name {
	const char *name, *module, *file;
	enum name_form form;
	bool is_in_kernel;
	int64_t line;
};

/* Remembers recent answers. Start with `writer`, and zeroes. */
struct named {
	struct writer *writer;
	struct pool keys;
	VEC(int64_t) frames;
	struct bytes key;
};

/* Extends `*stack`, which may be 0, by a frame of that code. */
MUST_USE struct err *named_push(struct named *names, const struct code_name *code, int64_t *stack);

void named_deinit(struct named *names);

/* The text's id, as a function of a recording would be named. */
int64_t named_text(struct writer *writer, const char *name, enum name_form form);

/* Finds "scope::name<T>" in "void scope::name<T>(parameters)". */
const char *named_without_signature(const char *name, size_t length, size_t *length_out);

/* By its name in the runtime or driver of CUDA, or in an imitation of those. */
enum span_kind named_kind_of_call(const char *name);
