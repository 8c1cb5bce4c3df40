/*
 * The device code of a program, as the debugger knows it: the PTX of each module, and the scopes,
 * variables and types of the DWARF that `nvcc -G` leaves in it. All lives until code_release().
 */
#pragma once

#include "base/map.h"
#include "debug/emulated/types.h"

#define CODE_REMEDY "build it with nvcc -g -G"

enum home_kind {
	HOME_UNKNOWN,  /* an expression that is not understood */
	HOME_REGISTER, /* in it */
	HOME_POINTED,  /* at `offset` from the address in the register */
	HOME_VARIABLE, /* at `offset` in a variable of the PTX */
	HOME_CONSTANT, /* `offset` is the value */
};

/* Where a variable is while its thread is within these instructions. */
struct home {
	uint32_t first, end;
	enum home_kind kind;
	char register_name[9];
	const struct ptx_variable *variable;
	int64_t offset;
	bool is_indirect; /* only its address is there */
};

struct variable {
	const char *name;
	const struct type *type;
	bool is_argument;
	uint32_t home_count;
	struct home *homes;
	struct variable *next;
};

struct scope {
	const struct scope *parent;
	const struct scope *owner; /* the function's own scope, perhaps an inlined one */
	struct variable *variables;
	/* Of an owner. It has a parent if it is inlined. */
	const char *name;
	const struct type *result;
	uint32_t line, call_file, call_line;
};

struct function {
	const struct ptx_function *ptx;
	struct module *module;
	const char *name;	     /* as in the source */
	const struct scope **scopes; /* the innermost for each instruction; NULL without DWARF */
};

struct module {
	uint64_t key;
	uint32_t number; /* from 1 */
	struct ptx_module *ptx;
	struct function *functions;
	uint64_t *addresses; /* by `all_variables`; zeroes until the process has loaded it */
	struct variable *globals;
	struct pool names;
	struct map types, enumerators; /* by name: the type */
	const char *problem;	       /* why its DWARF could not be read, or NULL */
};

/* A zeroed struct is empty. */
struct code {
	VEC(struct module *) modules;
	struct arena arena;
};

struct spot {
	const struct function *function;
	uint32_t instruction;
	uint32_t
		hidden; /* inlined calls that begin there, and that the place is still outside of */
};

static inline struct spot spot_in(const struct function *function, uint32_t instruction)
{
	return (struct spot){ function, instruction, 0 };
}

struct spots {
	struct spot *items;
	size_t count, capacity;
};

void code_release(struct code *code);

/* Does nothing if the text is known. */
MUST_USE struct err *code_add(struct code *code, const char *text);

/* Adds what PTX a program's file holds. A file that cannot be read holds none. */
void code_add_file(struct code *code, const char *path);

/* NULL if there is none. */
struct module *code_module(const struct code *code, uint64_t key);

/* Adds the spots that FILE:LINE, FUNCTION, FILE:FUNCTION or *ADDRESS stands for. */
MUST_USE struct err *code_find(const struct code *code, const char *place, struct spots *spots);

/* Instructions have made-up addresses, 16 bytes apart. A spot without a function is none. */
uint64_t spot_address(struct spot spot);
struct spot code_spot_at(const struct code *code, uint64_t address);

/* These two are NULL if the build did not say. */
const struct ptx_location *spot_location(struct spot spot);
const struct scope *spot_scope(struct spot spot);

/* How many inlined calls have their first instruction there. */
uint32_t spot_calls_begun(struct spot spot);

/* Whether a row of the line table begins there. */
bool spot_starts_row(struct spot spot);

/* Whether it is in a kernel's own text, which the host never runs. */
bool spot_is_in_kernel(struct spot spot);

/* The first instruction after those that fetch the arguments. */
uint32_t function_body(const struct function *function);

/* The index of "%r12" or the like; -1 if the function does not use it. */
int64_t function_register(const struct function *function, const char *name);

/* Whether `wanted` is the name, perhaps without its scopes or its template arguments. */
bool code_name_matches(const char *name, const char *wanted, size_t wanted_length);

/* For the files of this folder: fills in the module's scopes, globals and types. */
MUST_USE struct err *dwarf_read(struct arena *arena, struct module *module);

/* How labels and variables appear as addresses in the image below. */
#define IMAGE_CODE (UINT64_C(1) << 60)	   /* + (function << 32) + instruction */
#define IMAGE_VARIABLE (UINT64_C(2) << 60) /* + (variable << 32) + offset */

/* Assembles the module's .debug sections into an ELF file. */
MUST_USE struct err *image_assemble(const struct ptx_module *module, struct bytes *image);

/* A symbol as it reads in the source; NULL if it is not mangled. */
const char *code_source_name(struct arena *arena, const char *symbol);
