#include "debug/emulated/types.h"

#include <inttypes.h>
#include <string.h>

#include "present/text.h"

#define BASE(type_kind, spelling, bytes, sign)                                                     \
	{                                                                                          \
		.kind = (type_kind), .name = (spelling), .size_bytes = (bytes),                    \
		.is_signed = (sign)                                                                \
	}

const struct type type_void = BASE(TYPE_VOID, "void", 1, false);
const struct type type_bool = BASE(TYPE_BOOL, "bool", 1, false);
const struct type type_char = BASE(TYPE_CHAR, "char", 1, true);
const struct type type_int = BASE(TYPE_INTEGER, "int", 4, true);
const struct type type_unsigned = BASE(TYPE_INTEGER, "unsigned int", 4, false);
const struct type type_long = BASE(TYPE_INTEGER, "long", 8, true);
const struct type type_unsigned_long = BASE(TYPE_INTEGER, "unsigned long", 8, false);
const struct type type_float = BASE(TYPE_FLOAT, "float", 4, true);
const struct type type_double = BASE(TYPE_FLOAT, "double", 8, true);

static struct member axes[] = { { .name = "x", .type = &type_unsigned },
				{ .name = "y", .type = &type_unsigned, .bit_offset = 32 },
				{ .name = "z", .type = &type_unsigned, .bit_offset = 64 } };
const struct type type_uint3 = { TYPE_STRUCT, "uint3", 12, .count = 3, .members = axes };
const struct type type_dim3 = { TYPE_STRUCT, "dim3", 12, .count = 3, .members = axes };

static const struct type code = { .kind = TYPE_FUNCTION, .size_bytes = 1, .target = &type_void };
const struct type type_code_pointer = { .kind = TYPE_POINTER, .size_bytes = 8, .target = &code };

const struct type *type_builtin(const char *name)
{
	static const struct type *const named[] = { &type_void,	 &type_bool,	      &type_char,
						    &type_int,	 &type_unsigned,      &type_long,
						    &type_float, &type_unsigned_long, &type_double,
						    &type_uint3, &type_dim3 };
	static const struct type others[] = {
		BASE(TYPE_CHAR, "signed char", 1, true),
		BASE(TYPE_CHAR, "unsigned char", 1, false),
		BASE(TYPE_INTEGER, "short", 2, true),
		BASE(TYPE_INTEGER, "unsigned short", 2, false),
		BASE(TYPE_INTEGER, "long long", 8, true),
		BASE(TYPE_INTEGER, "unsigned long long", 8, false),
		BASE(TYPE_INTEGER, "size_t", 8, false),
		BASE(TYPE_INTEGER, "uintptr_t", 8, false),
		BASE(TYPE_CHAR, "int8_t", 1, true),
		BASE(TYPE_CHAR, "uint8_t", 1, false),
		BASE(TYPE_INTEGER, "int16_t", 2, true),
		BASE(TYPE_INTEGER, "uint16_t", 2, false),
		BASE(TYPE_INTEGER, "int32_t", 4, true),
		BASE(TYPE_INTEGER, "uint32_t", 4, false),
		BASE(TYPE_INTEGER, "int64_t", 8, true),
		BASE(TYPE_INTEGER, "uint64_t", 8, false),
	};
	for (size_t i = 0; i < COUNT_OF(named); i++)
		if (strcmp(named[i]->name, name) == 0)
			return named[i];
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (strcmp(others[i].name, name) == 0)
			return &others[i];
	return NULL;
}

const struct type *type_plain(const struct type *type)
{
	for (unsigned depth = 0; type->kind >= TYPE_TYPEDEF; depth++)
		type = depth < TYPE_MAX_DEPTH ? type->target : &type_void;
	return type;
}

uint64_t type_size(const struct type *type)
{
	uint64_t count = 1;
	type = type_plain(type);
	for (unsigned depth = 0; type->kind == TYPE_ARRAY; depth++) {
		if (depth == TYPE_MAX_DEPTH || __builtin_mul_overflow(count, type->count, &count))
			return UINT64_MAX;
		type = type_plain(type->target);
	}
	return __builtin_mul_overflow(count, type->size_bytes, &count) ? UINT64_MAX : count;
}

enum ptx_type type_half_kind(const struct type *plain)
{
	if (plain->kind != TYPE_STRUCT || plain->size_bytes != 2 || !plain->name)
		return PTX_NO_TYPE;
	return strcmp(plain->name, "__half") == 0	   ? PTX_F16
	       : strcmp(plain->name, "__nv_bfloat16") == 0 ? PTX_BF16
							   : PTX_NO_TYPE;
}

const char *type_space_word(enum ptx_space space)
{
	static const char *const words[] = { [PTX_GLOBAL] = "@global",
					     [PTX_CONST] = "@constant",
					     [PTX_SHARED] = "@shared",
					     [PTX_LOCAL] = "@local",
					     [PTX_PARAM] = "@parameter" };
	return words[space];
}

/* A declaration grows from its name outwards. What does not fit is left out. */
struct declarator {
	char text[512];
};

static void surround(struct declarator *declarator, const char *before, const char *after)
{
	struct declarator old = *declarator;
	snprintf(declarator->text, sizeof(old.text), "%.40s%.400s%.40s", before, old.text, after);
}

static void print_body(FILE *out, const struct type *type, const char *storage)
{
	fputs(type->kind == TYPE_ENUM	 ? "enum "
	      : type->kind == TYPE_UNION ? "union "
					 : "struct ",
	      out);
	if (type->name) {
		text_put(out, type->name);
		fputc(' ', out);
	}
	fputs(type->kind == TYPE_ENUM ? "{" : "{\n", out);
	int64_t next = 0;
	for (const struct member *at = type->members; at && at < type->members + type->count;
	     at++) {
		if (type->kind == TYPE_ENUM) {
			fputs(at > type->members ? ", " : "", out);
			text_put(out, at->name);
			if (at->value != next)
				fprintf(out, " = %" PRId64, at->value);
			next = at->value + 1;
			continue;
		}
		fputs("    ", out);
		type_print(out, at->type, storage, at->name);
		if (at->bit_count)
			fprintf(out, " : %u", at->bit_count);
		fputs(";\n", out);
	}
	fputc('}', out);
}

static void print_type(FILE *out, const struct type *type, const char *storage, const char *name,
		       bool is_full)
{
	struct declarator declarator;
	snprintf(declarator.text, sizeof(declarator.text), "%s", name);
	const char *qualifier = NULL;
	for (unsigned depth = 0; depth < TYPE_MAX_DEPTH; depth++, type = type->target) {
		char suffix[32] = "(void)";
		if (type->kind == TYPE_QUALIFIED) {
			qualifier = qualifier ? "const volatile" : type->name;
		} else if (type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE) {
			const char *words[] = { storage, qualifier };
			for (size_t i = 0; i < COUNT_OF(words); i++) {
				snprintf(suffix, sizeof(suffix), " %s%s", words[i] ? words[i] : "",
					 *declarator.text && *declarator.text != ' ' ? " " : "");
				surround(&declarator, words[i] ? suffix : "", "");
			}
			surround(&declarator, type->kind == TYPE_POINTER ? "*" : "&", "");
			storage = type_space_word(type->space);
			qualifier = NULL;
		} else if (type->kind == TYPE_ARRAY || type->kind == TYPE_FUNCTION) {
			if (*declarator.text == '*' || *declarator.text == '&')
				surround(&declarator, "(", ")");
			if (type->kind == TYPE_ARRAY)
				snprintf(suffix, sizeof(suffix), "[%.0" PRIu64 "]", type->count);
			surround(&declarator, "", suffix);
		} else if (type->kind != TYPE_TYPEDEF || !is_full) {
			break;
		}
	}
	if (qualifier)
		fprintf(out, "%s ", qualifier);
	if (storage)
		fprintf(out, "%s ", storage);
	if (is_full && (type_is_record(type) || type->kind == TYPE_ENUM))
		print_body(out, type, storage);
	else
		text_put(out, type->name ? type->name : "struct {...}");
	fputs(*declarator.text ? " " : "", out);
	text_put(out, declarator.text);
}

void type_print(FILE *out, const struct type *type, const char *storage, const char *name)
{
	print_type(out, type, storage, name, false);
}

void type_print_fully(FILE *out, const struct type *type, const char *storage)
{
	print_type(out, type, storage, "", true);
}
