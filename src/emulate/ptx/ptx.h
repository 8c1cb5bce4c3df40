/*
 * PTX text as a tree, with every name resolved. Opcodes stay text: what they mean is the executor's
 * business. A module is immutable once parsed, but for the fields that a loader fills in.
 */
#pragma once

#include "base/pool.h"

/* X(constant, name, bits) */
#define PTX_TYPES(X)                                                                               \
	X(PRED, pred, 1)                                                                           \
	X(B1, b1, 1)                                                                               \
	X(B8, b8, 8)                                                                               \
	X(B16, b16, 16)                                                                            \
	X(B32, b32, 32)                                                                            \
	X(B64, b64, 64)                                                                            \
	X(B128, b128, 128)                                                                         \
	X(U4, u4, 4)                                                                               \
	X(U8, u8, 8)                                                                               \
	X(U16, u16, 16)                                                                            \
	X(U32, u32, 32)                                                                            \
	X(U64, u64, 64)                                                                            \
	X(S4, s4, 4)                                                                               \
	X(S8, s8, 8)                                                                               \
	X(S16, s16, 16)                                                                            \
	X(S32, s32, 32)                                                                            \
	X(S64, s64, 64)                                                                            \
	X(U16X2, u16x2, 32)                                                                        \
	X(S16X2, s16x2, 32)                                                                        \
	X(E4M3, e4m3, 8)                                                                           \
	X(E5M2, e5m2, 8)                                                                           \
	X(E4M3X2, e4m3x2, 16)                                                                      \
	X(E5M2X2, e5m2x2, 16)                                                                      \
	X(F16, f16, 16)                                                                            \
	X(BF16, bf16, 16)                                                                          \
	X(F16X2, f16x2, 32)                                                                        \
	X(BF16X2, bf16x2, 32)                                                                      \
	X(TF32, tf32, 32)                                                                          \
	X(F32, f32, 32)                                                                            \
	X(F64, f64, 64)

enum ptx_type {
	PTX_NO_TYPE,
#define CONSTANT(constant, name, bits) PTX_##constant,
	PTX_TYPES(CONSTANT)
#undef CONSTANT
		PTX_TYPE_COUNT
};

/* Names come without their dot. PTX_NO_TYPE if it is none. */
enum ptx_type ptx_type_named(const char *name, size_t length);
const char *ptx_type_name(enum ptx_type type);
unsigned ptx_type_bits(enum ptx_type type);

static inline bool ptx_is_signed(enum ptx_type type)
{
	return type >= PTX_S4 && type <= PTX_S64;
}

static inline bool ptx_is_integer(enum ptx_type type)
{
	return type >= PTX_B1 && type <= PTX_S64;
}

static inline bool ptx_is_half(enum ptx_type type)
{
	return type >= PTX_F16 && type <= PTX_BF16X2;
}

enum ptx_space { PTX_GENERIC, PTX_GLOBAL, PTX_CONST, PTX_SHARED, PTX_LOCAL, PTX_PARAM };

enum ptx_operand_kind {
	PTX_ABSENT,
	PTX_SINK,     /* `_` */
	PTX_REGISTER, /* `index` is among the function's registers */
	PTX_SPECIAL,  /* `name` is "%tid.x" or the like */
	PTX_INTEGER,
	PTX_FLOAT, /* `value` has the bits */
	PTX_DOUBLE,
	PTX_VARIABLE,
	PTX_FUNCTION,
	PTX_LABEL,   /* `index` is the instruction that follows it */
	PTX_TARGETS, /* a name for the labels in `items`, or for a prototype, which has none */
	PTX_LIST,    /* {a, b} or (a, b) */
	PTX_PAIR,    /* a|b */
	PTX_ADDRESS, /* [a], or for a texture [a, b] */
};

struct ptx_operand {
	enum ptx_operand_kind kind;
	bool is_negated;
	uint32_t index, count;
	int64_t value; /* of a constant; otherwise what is added: a+4 */
	union {
		const char *name;
		struct ptx_variable *variable;
		struct ptx_function *function;
		struct ptx_operand *items;
	};
};

/* A part of an initial value that is the address of a variable or function. */
struct ptx_relocation {
	uint64_t offset;
	struct ptx_operand target;
	unsigned size_bytes, shift; /* it may be a single byte of the address */
};

struct ptx_variable {
	const char *name;
	enum ptx_space space;
	uint64_t size_bytes;
	uint32_t alignment;
	uint32_t index; /* in the module's `all_variables` */
	bool is_extern, is_visible, is_managed;
	struct bytes initial; /* zeroes follow */
	VEC(struct ptx_relocation) relocations;

	uint64_t address; /* the loader's, in global and constant memory; 0 if undefined */
};

struct ptx_location {
	uint32_t file, line;  /* see ptx_file() */
	uint32_t caller;      /* where it is inlined: 1 + the index of an earlier location, or 0 */
	uint32_t name_label;  /* for the parser */
	uint64_t name_offset; /* the same */
	const char *function; /* the symbol of the inlined function, or NULL */
};

struct ptx_instruction {
	const char *opcode; /* with its modifiers */
	struct ptx_operand guard, *operands;
	uint32_t operand_count;
	uint32_t location; /* 1 + the index among the module's; 0 without line information */
	uint32_t ptx_line;
	uint32_t text_offset, text_bytes; /* of its operands */
	bool is_target;			  /* a label precedes it */
};

struct ptx_register {
	const char *name; /* "%r", if it has a number */
	int64_t number;	  /* -1 if it has none */
	enum ptx_type type;
};

struct ptx_label {
	const char *name;
	uint32_t instruction; /* that follows it */
};

struct ptx_function {
	const char *name;
	struct ptx_module *module;
	bool is_kernel, is_visible, is_defined;
	bool is_pointed_to;  /* its address is taken */
	const char *problem; /* why its body could not be read, or NULL */
	uint32_t location;
	uint32_t max_threads, required_threads[3], cluster[3]; /* 0 if not given */
	VEC(struct ptx_variable *) results, parameters, variables;
	VEC(struct ptx_register) registers;
	VEC(struct ptx_instruction) instructions;
	VEC(struct ptx_label) labels; /* only in a module that was built with -G */
	uint32_t index;		      /* in the module's `functions` */

	/* The loader's. */
	struct ptx_function *definition; /* itself, one in another module, or NULL */
	uint64_t address;
};

struct ptx_file {
	uint32_t number;
	const char *path;
};

struct ptx_module {
	const char *text;
	VEC(const char *) sections;	      /* where their names stand in the text */
	unsigned version, architecture;	      /* 85 for 8.5; 90 for sm_90 */
	bool is_debug;			      /* built with -G */
	VEC(struct ptx_variable *) variables; /* also those of functions that outlive a call */
	VEC(struct ptx_function *) functions;
	VEC(struct ptx_location) locations;
	VEC(struct ptx_file) files;

	const struct ptx_module
		*linked; /* the loader's: the next in a ring of those linked together */
	uint64_t key;	 /* a debugger's name for it */

	VEC(struct ptx_variable *) all_variables;
	struct pool names;
	struct arena arena;
};

enum { PTX_MAX_NESTING = 256, PTX_MAX_OPERANDS = 256, PTX_MAX_TEXT_BYTES = 1 << 30 };
#define PTX_MAX_VARIABLE_BYTES (UINT64_C(1) << 36)

/* Copies the text. Errors name the line. A body that cannot be read only gives a `problem`. */
MUST_USE struct err *ptx_parse(const char *text, size_t size_bytes, struct ptx_module **module_out);

/* Accepts NULL. */
void ptx_free(struct ptx_module *module);

/* "" if the module does not name it. */
const char *ptx_file(const struct ptx_module *module, uint32_t number);

/* NULL for 0. */
static inline const struct ptx_location *ptx_location(const struct ptx_module *module, uint32_t id)
{
	return id ? &module->locations.items[id - 1] : NULL;
}

/* The innermost location of the chain that is outside the toolkit's headers, or else the outermost.
 */
const struct ptx_location *ptx_own_location(const struct ptx_module *module, uint32_t id);
