/*
 * The types of device code. They come from the program's own bytes and may be circular, so all that
 * walks them stops at TYPE_MAX_DEPTH.
 */
#pragma once

#include <stdio.h>

#include "emulate/ptx/ptx.h"

enum { TYPE_MAX_DEPTH = 64 };

enum type_kind {
	TYPE_VOID,
	TYPE_BOOL,
	TYPE_CHAR,
	TYPE_INTEGER,
	TYPE_ENUM,
	TYPE_FLOAT,
	TYPE_POINTER,
	TYPE_REFERENCE,
	TYPE_ARRAY,
	TYPE_STRUCT,
	TYPE_UNION,
	TYPE_FUNCTION,
	/* These only dress their target. */
	TYPE_TYPEDEF,
	TYPE_QUALIFIED, /* `name` is "const" or the like */
};

struct member {
	const char *name; /* "" if it has none */
	const struct type *type;
	int64_t value;	     /* of an enumerator */
	uint64_t bit_offset; /* from the lowest bit of the whole */
	unsigned bit_count;  /* 0 unless it is a bit field */
	bool is_base;
};

struct type {
	enum type_kind kind;
	const char *name;
	uint64_t size_bytes; /* use type_size() */
	bool is_signed;
	const struct type *target; /* NULL only for kinds that have none */
	uint64_t count;		   /* of elements or members */
	struct member *members;
	enum ptx_space space; /* that a pointer's value counts in */
};

extern const struct type type_void, type_bool, type_char, type_int, type_unsigned, type_long,
	type_unsigned_long, type_float, type_double, type_uint3, type_dim3, type_code_pointer;

/* One of C's, by its usual spelling: "unsigned short", "uint8_t". NULL if there is none. */
const struct type *type_builtin(const char *name);

/* Without typedefs and qualifiers. */
const struct type *type_plain(const struct type *type);
uint64_t type_size(const struct type *type);

static inline bool type_is_integral(const struct type *plain)
{
	return plain->kind >= TYPE_BOOL && plain->kind <= TYPE_ENUM;
}

static inline bool type_is_record(const struct type *plain)
{
	return plain->kind == TYPE_STRUCT || plain->kind == TYPE_UNION;
}

/* PTX_F16 or PTX_BF16 for the toolkit's structs of that kind, else PTX_NO_TYPE. */
enum ptx_type type_half_kind(const struct type *plain);

/* "@shared" and so on; NULL for generic addresses. */
const char *type_space_word(enum ptx_space space);

/* As C declares `name`, which may be "". `storage` is NULL, or such a word for the value itself. */
void type_print(FILE *out, const struct type *type, const char *storage, const char *name);

/* With the members of the struct or enum that it leads to, as gdb's `ptype`. */
void type_print_fully(FILE *out, const struct type *type, const char *storage);
