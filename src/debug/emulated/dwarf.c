/* Turns a module's DWARF into scopes, variables and types. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/mem.h"
#include "base/str.h"
#include "debug/emulated/code.h"
#include "symbols/demangle.h"

enum { MAX_NESTING = 400, MAX_BITS = 64 };

struct reader {
	struct arena *arena;
	struct module *module;
	struct err *err; /* the first; all calls after it do no harm */
	struct bytes image;
	Elf *elf;
	Dwarf *dwarf;
	struct map types; /* by offset */
	struct function *function;
	struct variable **last_global;
};

#define CHILDREN(child, die)                                                                       \
	for (Dwarf_Die child, *more_ = dwarf_child(die, &child) ? NULL : &child; more_;            \
	     more_ = dwarf_siblingof(&child, &child) ? NULL : more_)

static void reader_deinit(struct reader *reader)
{
	dwarf_end(reader->dwarf);
	elf_end(reader->elf);
	vec_deinit(&reader->image);
	map_deinit(&reader->types);
	err_free(reader->err);
}

static void *make(struct reader *reader, size_t count, size_t size_bytes)
{
	void *made = arena_alloc(reader->arena, count + 1, size_bytes);
	if (!made)
		err_keep_first(&reader->err, err_no_memory());
	return made;
}

static int64_t number_of(Dwarf_Die *die, unsigned name, int64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value)
		       ? otherwise
		       : (int64_t)value;
}

/* Its number in the module's pool, or 0. nvcc leaves some names mangled. */
static uint32_t name_number(struct reader *reader, Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);
	uint32_t id = 0;
	if (!name)
		return 0;
	AUTO(mem_release) char *plain = str_starts(name, "_Z") ? demangle(name) : NULL;
	name = plain ? plain : name;
	err_keep_first(&reader->err, pool_intern(&reader->module->names, name, strlen(name), &id));
	return id;
}

static const char *name_of(struct reader *reader, Dwarf_Die *die, const char *otherwise)
{
	uint32_t id = name_number(reader, die);
	return id ? pool_get(&reader->module->names, id) : otherwise;
}

static const struct type *read_type(struct reader *reader, Dwarf_Die *die, unsigned depth);

static const struct type *type_of(struct reader *reader, Dwarf_Die *die, unsigned depth)
{
	Dwarf_Attribute attribute;
	Dwarf_Die target;
	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &target)
		       ? read_type(reader, &target, depth + 1)
		       : &type_void;
}

static uint64_t member_offset(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;
	if (!dwarf_attr(die, DW_AT_data_member_location, &attribute) ||
	    dwarf_getlocation(&attribute, &ops, &count) || !count)
		return 0;
	return ops->number;
}

static void read_member(struct reader *reader, Dwarf_Die *die, unsigned depth,
			struct member *member)
{
	member->name = name_of(reader, die, "");
	member->type = type_of(reader, die, depth);
	member->value = number_of(die, DW_AT_const_value, 0);
	member->is_base = dwarf_tag(die) == DW_TAG_inheritance;
	member->bit_count = MIN((uint64_t)number_of(die, DW_AT_bit_size, 0), MAX_BITS);
	member->bit_offset = 8 * member_offset(die) + number_of(die, DW_AT_data_bit_offset, 0);
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		member->bit_offset += 8 * number_of(die, DW_AT_byte_size, 0) -
				      number_of(die, DW_AT_bit_offset, 0) - member->bit_count;
}

static bool is_member(Dwarf_Die *die)
{
	int tag = dwarf_tag(die);
	return (tag == DW_TAG_member && !dwarf_hasattr(die, DW_AT_declaration)) ||
	       tag == DW_TAG_inheritance || tag == DW_TAG_enumerator;
}

static void read_members(struct reader *reader, Dwarf_Die *die, unsigned depth, struct type *type)
{
	size_t count = 0;
	CHILDREN(child, die)
	count += is_member(&child);
	if (!(type->members = make(reader, count, sizeof(*type->members))))
		return;
	CHILDREN(child, die)
	{
		if (!is_member(&child) || type->count == count)
			continue;
		read_member(reader, &child, depth, &type->members[type->count]);
		type->is_signed |= type->members[type->count++].value < 0;
		if (type->kind == TYPE_ENUM)
			err_keep_first(&reader->err,
				       map_put_pointer(&reader->module->enumerators,
						       name_number(reader, &child), type));
	}
}

static void read_array(struct reader *reader, Dwarf_Die *die, struct type *type)
{
	const struct type *element = type->target;
	bool is_first = true;
	CHILDREN(child, die)
	{
		if (dwarf_tag(&child) != DW_TAG_subrange_type)
			continue;
		struct type *inner = is_first ? type : make(reader, 1, sizeof(*inner));
		if (!inner)
			return;
		type->target = inner;
		*inner = (struct type){ .kind = TYPE_ARRAY, .target = element };
		int64_t count = number_of(&child, DW_AT_count,
					  number_of(&child, DW_AT_upper_bound, -1) + 1);
		inner->count = MAX(count, 0);
		type = inner;
		is_first = false;
	}
}

static void read_base(Dwarf_Die *die, struct type *type)
{
	int64_t encoding = number_of(die, DW_AT_encoding, 0);
	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	type->kind = encoding == DW_ATE_boolean ? TYPE_BOOL
		     : encoding == DW_ATE_float ? TYPE_FLOAT
		     : type->size_bytes == 1	? TYPE_CHAR
						: TYPE_INTEGER;
}

static void read_kind(Dwarf_Die *die, struct type *type)
{
	static const struct {
		int tag;
		enum type_kind kind;
		const char *name;
	} kinds[] = {
		{ DW_TAG_enumeration_type, TYPE_ENUM, NULL },
		{ DW_TAG_pointer_type, TYPE_POINTER, NULL },
		{ DW_TAG_reference_type, TYPE_REFERENCE, NULL },
		{ DW_TAG_rvalue_reference_type, TYPE_REFERENCE, NULL },
		{ DW_TAG_array_type, TYPE_ARRAY, NULL },
		{ DW_TAG_structure_type, TYPE_STRUCT, NULL },
		{ DW_TAG_class_type, TYPE_STRUCT, NULL },
		{ DW_TAG_union_type, TYPE_UNION, NULL },
		{ DW_TAG_subroutine_type, TYPE_FUNCTION, NULL },
		{ DW_TAG_typedef, TYPE_TYPEDEF, NULL },
		{ DW_TAG_const_type, TYPE_QUALIFIED, "const" },
		{ DW_TAG_volatile_type, TYPE_QUALIFIED, "volatile" },
		{ DW_TAG_restrict_type, TYPE_QUALIFIED, "restrict" },
	};
	if (dwarf_tag(die) == DW_TAG_base_type)
		read_base(die, type);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		if (kinds[i].tag == dwarf_tag(die)) {
			type->kind = kinds[i].kind;
			type->name = kinds[i].name ? kinds[i].name : type->name;
		}
	}
}

static const struct type *read_type(struct reader *reader, Dwarf_Die *die, unsigned depth)
{
	struct type *type = map_get_pointer(&reader->types, dwarf_dieoffset(die));
	if (type)
		return type;
	if (depth > MAX_NESTING || !(type = make(reader, 1, sizeof(*type))) ||
	    err_keep_first(&reader->err,
			   map_put_pointer(&reader->types, dwarf_dieoffset(die), type)))
		return &type_void;
	type->name = name_of(reader, die, NULL);
	type->size_bytes = number_of(die, DW_AT_byte_size, 1);
	type->target = &type_void;
	read_kind(die, type);
	uint32_t name = name_number(reader, die);
	if (name && !dwarf_hasattr(die, DW_AT_declaration))
		err_keep_first(&reader->err, map_put_pointer(&reader->module->types, name, type));
	if (type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE)
		type->size_bytes = sizeof(uint64_t);
	type->target = type_of(reader, die, depth);
	if (type->kind == TYPE_ARRAY)
		read_array(reader, die, type);
	else if (type_is_record(type) || type->kind == TYPE_ENUM)
		read_members(reader, die, depth, type);
	return type;
}

/* A register's number is its name, read as one big-endian word. */
static void name_register(uint64_t number, struct home *home)
{
	size_t length = (64 - __builtin_clzll(number | 1) + 7) / 8;
	for (size_t i = 0; i < length; i++)
		home->register_name[i] = (char)(number >> 8 * (length - 1 - i));
}

static const struct ptx_variable *frame_variable(const struct function *function)
{
	if (function)
		VEC_FOR(variable, &function->ptx->variables)
			if ((*variable)->space == PTX_LOCAL)
				return *variable;
	return NULL;
}

static void read_first_op(const struct reader *reader, const Dwarf_Op *op, struct home *home)
{
	const struct ptx_module *ptx = reader->module->ptx;
	uint64_t index = (op->number - IMAGE_VARIABLE) >> 32;
	home->offset = (int64_t)op->number;
	if (op->atom == DW_OP_regx || op->atom == DW_OP_bregx) {
		home->kind = op->atom == DW_OP_regx ? HOME_REGISTER : HOME_POINTED;
		home->offset = op->atom == DW_OP_regx ? 0 : (int64_t)op->number2;
		name_register(op->number, home);
	} else if (op->atom == DW_OP_addr && index < ptx->all_variables.count) {
		home->kind = HOME_VARIABLE;
		home->variable = ptx->all_variables.items[index];
		home->offset = (uint32_t)op->number;
	} else if (op->atom == DW_OP_fbreg && (home->variable = frame_variable(reader->function))) {
		home->kind = HOME_VARIABLE;
	} else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
		home->kind = HOME_CONSTANT;
	} else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		home->kind = HOME_CONSTANT;
		home->offset = op->atom - DW_OP_lit0;
	}
}

static void read_home(const struct reader *reader, const Dwarf_Op *ops, size_t count,
		      struct home *home)
{
	read_first_op(reader, ops, home);
	/* clang names the address space last, which the variable of the PTX tells too. */
	if (count > 3 && ops[count - 1].atom == DW_OP_xderef)
		count -= 3;
	for (const Dwarf_Op *op = ops + 1; op < ops + count; op++) {
		if (op->atom == DW_OP_plus_uconst && !home->is_indirect &&
		    home->kind != HOME_REGISTER)
			home->offset += (int64_t)op->number;
		else if (op->atom == DW_OP_deref && !home->is_indirect)
			home->is_indirect = true;
		else if (op->atom == DW_OP_stack_value && home->kind == HOME_POINTED &&
			 !home->offset)
			home->kind = HOME_REGISTER;
		else if (op->atom != DW_OP_stack_value || home->kind != HOME_CONSTANT)
			home->kind = HOME_UNKNOWN;
	}
}

static void read_homes(struct reader *reader, Dwarf_Die *die, struct variable *variable)
{
	AUTO(vec_deinit) VEC(struct home) homes = { 0 };
	struct home fixed = { .end = UINT32_MAX, .kind = HOME_CONSTANT };
	Dwarf_Attribute attribute;
	Dwarf_Addr base, first, end;
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_attr(die, DW_AT_location, &attribute)) {
		for (ptrdiff_t at = 0; (at = dwarf_getlocations(&attribute, at, &base, &first, &end,
								&ops, &count)) > 0;) {
			struct home home = { .first = (uint32_t)first, .end = (uint32_t)end };
			if (!count)
				continue;
			read_home(reader, ops, count, &home);
			err_keep_first(&reader->err, vec_push(&homes, home));
		}
	} else if (dwarf_hasattr_integrate(die, DW_AT_const_value)) {
		fixed.offset = number_of(die, DW_AT_const_value, 0);
		if (number_of(die, DW_AT_const_value, 1) != fixed.offset)
			fixed.kind = HOME_UNKNOWN;
		err_keep_first(&reader->err, vec_push(&homes, fixed));
	}
	if (homes.count && (variable->homes = make(reader, homes.count, sizeof(fixed)))) {
		memcpy(variable->homes, homes.items, homes.count * sizeof(fixed));
		variable->home_count = homes.count;
	}
}

/* Adds it at `last`, and returns where the next goes. */
static struct variable **read_variable(struct reader *reader, Dwarf_Die *die,
				       struct variable **last)
{
	const char *name = name_of(reader, die, NULL);
	struct variable *variable = name ? make(reader, 1, sizeof(*variable)) : NULL;
	if (!variable)
		return last;
	*variable = (struct variable){ name, type_of(reader, die, 0),
				       .is_argument = dwarf_tag(die) == DW_TAG_formal_parameter };
	read_homes(reader, die, variable);
	*last = variable;
	return &variable->next;
}

static void claim_instructions(struct reader *reader, Dwarf_Die *die, const struct scope *scope)
{
	const struct function *function = reader->function;
	Dwarf_Addr base, first, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &first, &end)) > 0;)
		for (size_t i = (uint32_t)first;
		     i < MIN((uint32_t)end, function->ptx->instructions.count); i++)
			function->scopes[i] = scope;
}

static void read_scope(struct reader *reader, Dwarf_Die *die, const struct scope *parent,
		       unsigned depth);
static void read_outer(struct reader *reader, Dwarf_Die *die, unsigned depth);

/*
 * nvcc marks an inlined call with a jump to the next instruction. Where calls begin one within the
 * other, that has the line of the innermost call, but lies outside all their scopes.
 */
static void place_call_marks(const struct function *function)
{
	const struct ptx_function *ptx = function->ptx;
	for (uint32_t i = 1; i < ptx->instructions.count; i++) {
		const struct ptx_instruction *mark = &ptx->instructions.items[i - 1];
		const struct ptx_location *location = ptx_location(ptx->module, mark->location);
		if (strcmp(mark->opcode, "bra.uni") == 0 &&
		    spot_calls_begun(spot_in(function, i)) > 1 && location &&
		    location->line == function->scopes[i]->owner->call_line)
			function->scopes[i - 1] = function->scopes[i]->owner->parent;
	}
}

static void read_function(struct reader *reader, Dwarf_Die *die, unsigned depth)
{
	struct module *module = reader->module;
	Dwarf_Addr start;
	if (dwarf_lowpc(die, &start) || (start - IMAGE_CODE) >> 32 >= module->ptx->functions.count)
		return;
	struct function *outer = reader->function,
			*function = &module->functions[(start - IMAGE_CODE) >> 32];
	function->scopes =
		make(reader, function->ptx->instructions.count, sizeof(*function->scopes));
	reader->function = function;
	if (function->scopes) {
		read_scope(reader, die, NULL, depth);
		place_call_marks(function);
	}
	reader->function = outer;
}

static const char *function_name(struct reader *reader, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *symbol = dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
			? &attribute
			: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
	const char *name = code_source_name(reader->arena, symbol);
	return name ? name : name_of(reader, die, "??");
}

static void read_scope(struct reader *reader, Dwarf_Die *die, const struct scope *parent,
		       unsigned depth)
{
	struct scope *scope = depth < MAX_NESTING ? make(reader, 1, sizeof(*scope)) : NULL;
	if (!scope)
		return;
	*scope = (struct scope){ .parent = parent, .owner = parent ? parent->owner : scope };
	if (!parent || dwarf_tag(die) != DW_TAG_lexical_block) {
		scope->owner = scope;
		scope->name = function_name(reader, die);
		scope->result = type_of(reader, die, 0);
		scope->line = number_of(die, DW_AT_decl_line, 0);
		scope->call_file = number_of(die, DW_AT_call_file, 0);
		scope->call_line = number_of(die, DW_AT_call_line, 0);
	}
	claim_instructions(reader, die, scope);
	struct variable **last = &scope->variables;
	CHILDREN(child, die)
	{
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			last = read_variable(reader, &child, last);
		else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
			read_scope(reader, &child, scope, depth + 1);
		else
			read_outer(reader, &child, depth + 1);
	}
}

static void read_outer(struct reader *reader, Dwarf_Die *die, unsigned depth)
{
	struct type kind = { 0 };
	read_kind(die, &kind);
	if (kind.kind)
		read_type(reader, die, 0);
	if (dwarf_tag(die) == DW_TAG_subprogram)
		read_function(reader, die, depth);
	else if (dwarf_tag(die) == DW_TAG_variable && !dwarf_hasattr(die, DW_AT_declaration))
		reader->last_global = read_variable(reader, die, reader->last_global);
	else if (depth < MAX_NESTING)
		CHILDREN(child, die)
	read_outer(reader, &child, depth + 1);
}

struct err *dwarf_read(struct arena *arena, struct module *module)
{
	AUTO(reader_deinit)
	struct reader reader = { arena, module, .last_global = &module->globals };
	TRY(image_assemble(module->ptx, &reader.image));
	elf_version(EV_CURRENT);
	reader.elf = elf_memory((char *)reader.image.items, reader.image.count);
	if (!reader.elf || !(reader.dwarf = dwarf_begin_elf(reader.elf, DWARF_C_READ, NULL)))
		return err_new(ERR_MALFORMED, "%s", dwarf_errmsg(-1));
	Dwarf_Die unit;
	Dwarf_Off next;
	size_t head_bytes;
	for (Dwarf_Off at = 0;
	     !dwarf_nextcu(reader.dwarf, at, &next, &head_bytes, NULL, NULL, NULL); at = next)
		if (dwarf_offdie(reader.dwarf, at + head_bytes, &unit))
			read_outer(&reader, &unit, 0);
	return TAKE(reader.err);
}
