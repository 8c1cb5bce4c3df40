#include "symbols/debug_info.h"

#include <dwarf.h>

#include "base/map.h"
#include "base/mem.h"
#include "symbols/die_name.h"
#include "symbols/guard.h"
#include "symbols/line_table.h"
#include "symbols/optimization.h"

enum { MAX_NESTING = 512, UNITS_BETWEEN_TRIMS = 128 };

struct unit_range {
	struct extent extent;
	Dwarf_CU *handle;
	size_t order;
};

struct inlined {
	struct inlined *parent;
	unsigned depth;
	Dwarf_Die die;
	struct debug_inline result; /* filled in on first use */
};

struct inlined_range {
	struct extent extent;
	struct inlined *inlined;
};

struct body {
	Dwarf_Die die;
	bool has_inlines;
	size_t first_inline, inline_count; /* in the unit's `inlines` */
};

struct body_range {
	struct extent extent;
	struct body *body;
};

struct unit {
	struct unit *previous;
	Dwarf_Die die; /* of a split unit: its skeleton */
	struct line_table lines;

	bool has_bodies;
	bool is_rust, lacks_split_file;
	const char *producer;
	struct optimization_signs signs;
	VEC(struct body_range) bodies;
	VEC(struct inlined_range) inlines;
};

struct debug_info {
	const struct elf_file *program, *debug, *shared;
	Dwarf *dwarf, *shared_dwarf;
	VEC(struct unit_range) ranges;

	struct arena arena;
	struct unit *last_unit;
	struct map units;     /* by their Dwarf_CU */
	struct map functions; /* by the address of their abstract entry */
	size_t vector_bytes;
};

struct range_reader {
	ptrdiff_t position;
	Dwarf_Addr base;
	struct extent extent;
};

/* Steps through the ranges of an entry, less those of code that the linker discarded. */
static bool next_range(const struct debug_info *info, Dwarf_Die *die, struct range_reader *reader)
{
	struct extent *extent = &reader->extent;
	while ((reader->position = dwarf_ranges(die, reader->position, &reader->base,
						&extent->start, &extent->end)) > 0)
		if (extent->end > extent->start && elf_file_code_end(info->program, extent->start))
			return true;
	return false;
}

/* Several units may claim one copy of an inline function. The linker kept the first unit's. */
static int compare_unit_ranges(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;
	int order = extent_compare(a, b);
	return order ? order : COMPARE(b->order, a->order);
}

static struct err *index_units(struct debug_info *info)
{
	Dwarf_CU *handle = NULL;
	Dwarf_Die die;
	uint8_t type;
	for (size_t order = 1;
	     !dwarf_get_units(info->dwarf, handle, &handle, NULL, &type, &die, NULL); order++) {
		if (order % UNITS_BETWEEN_TRIMS == 0)
			elf_file_trim(info->debug);
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		for (struct range_reader range = { 0 }; next_range(info, &die, &range);)
			TRY(vec_push(&info->ranges,
				     (struct unit_range){ range.extent, handle, order }));
	}
	vec_sort(&info->ranges, compare_unit_ranges);
	return NULL;
}

/* By itself, libdw would exit. */
__attribute__((noreturn)) static void give_up(void)
{
	guard_out_of_memory();
}

static struct err *begin_dwarf(struct elf_file *file, Dwarf **dwarf_out)
{
	TRY(elf_file_prepare_dwarf(file));
	*dwarf_out = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (*dwarf_out)
		dwarf_new_oom_handler(*dwarf_out, give_up);
	return *dwarf_out ? NULL : err_new(ERR_MALFORMED, "%s", dwarf_errmsg(-1));
}

struct err *debug_info_open(const struct elf_file *program, struct elf_file *debug,
			    struct elf_file *shared, struct debug_info **info_out)
{
	struct debug_info *info = mem_alloc(1, sizeof(*info));
	if (!info)
		return err_no_memory();
	*info = (struct debug_info){ .program = program, .debug = debug, .shared = shared };
	struct err *err = begin_dwarf(debug, &info->dwarf);
	if (!err && shared->elf) {
		err = begin_dwarf(shared, &info->shared_dwarf);
		dwarf_setalt(info->dwarf, info->shared_dwarf);
	}
	err = err ? err : index_units(info);
	if (err)
		debug_info_close(info);
	else
		*info_out = info;
	return err;
}

void debug_info_forget(struct debug_info *info)
{
	for (struct unit *unit = TAKE(info->last_unit); unit; unit = unit->previous) {
		line_table_deinit(&unit->lines);
		vec_deinit(&unit->bodies);
		vec_deinit(&unit->inlines);
	}
	map_deinit(&info->units);
	map_deinit(&info->functions);
	arena_deinit(&info->arena);
	info->vector_bytes = 0;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	debug_info_forget(info);
	vec_deinit(&info->ranges);
	dwarf_end(info->dwarf);
	dwarf_end(info->shared_dwarf);
	mem_free(info);
}

size_t debug_info_cache_bytes(const struct debug_info *info)
{
	return info->arena.total_bytes + info->vector_bytes;
}

static struct err *get_unit(struct debug_info *info, Dwarf_CU *handle, struct unit **unit_out)
{
	if ((*unit_out = map_get_pointer(&info->units, (uintptr_t)handle)))
		return NULL;
	Dwarf_Die die = { 0 };
	dwarf_cu_info(handle, NULL, NULL, &die, NULL, NULL, NULL, NULL);
	struct unit *unit = arena_alloc(&info->arena, 1, sizeof(*unit));
	if (!unit)
		return err_no_memory();
	*unit = (struct unit){ .previous = info->last_unit, .die = die };
	info->last_unit = unit;
	TRY(map_put_pointer(&info->units, (uintptr_t)handle, unit));
	*unit_out = unit;

	Dwarf *owner = dwarf_cu_getdwarf(handle);
	if (!dwarf_hasattr(&die, DW_AT_stmt_list) ||
	    (owner != info->dwarf && owner != info->shared_dwarf))
		return NULL;
	TRY(line_table_init(&unit->lines, owner == info->dwarf ? info->debug : info->shared,
			    die_number(&die, DW_AT_stmt_list), die_text(&die, DW_AT_comp_dir)));
	info->vector_bytes += unit->lines.files.capacity * sizeof(struct line_file);
	return NULL;
}

static struct err *unit_at(struct debug_info *info, uint64_t address, struct unit **unit_out)
{
	const struct unit_range *range = extent_find(&info->ranges, address);
	*unit_out = NULL;
	return range ? get_unit(info, range->handle, unit_out) : NULL;
}

/* A file's number belongs to the unit that holds the attribute, which need not be the entry's. */
static struct err *read_file(struct debug_info *info, Dwarf_Die *die, unsigned attribute,
			     const char **path_out)
{
	Dwarf_Attribute value;
	Dwarf_Word index;
	*path_out = NULL;
	if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &index))
		return NULL;
	struct unit *unit;
	TRY(get_unit(info, value.cu, &unit));
	return line_table_path(&info->arena, &unit->lines, index, path_out);
}

static struct err *get_function(struct debug_info *info, Dwarf_Die *die,
				const struct debug_function **function_out)
{
	Dwarf_Die origin = die_follow(*die, DW_AT_abstract_origin);
	if ((*function_out = map_get_pointer(&info->functions, (uintptr_t)origin.addr)))
		return NULL;
	struct debug_function *function = arena_alloc(&info->arena, 1, sizeof(*function));
	if (!function)
		return err_no_memory();
	struct die_name name;
	TRY(die_name_of(&info->arena, &origin, &name));
	function->name = name.name;
	function->is_bare = name.is_bare;
	function->line = die_number(&name.place, DW_AT_decl_line);
	TRY(read_file(info, &name.place, DW_AT_decl_file, &function->file));
	*function_out = function;
	return map_put_pointer(&info->functions, (uintptr_t)origin.addr, function);
}

static struct err *add_body(struct debug_info *info, struct unit *unit, Dwarf_Die *die,
			    bool *has_code_out)
{
	struct body *body = NULL;
	for (struct range_reader range = { 0 }; next_range(info, die, &range);) {
		if (!body && !(body = arena_alloc(&info->arena, 1, sizeof(*body))))
			return err_no_memory();
		body->die = *die;
		TRY(vec_push(&unit->bodies, (struct body_range){ range.extent, body }));
	}
	if (body)
		optimization_observe(&unit->signs, die);
	*has_code_out = body != NULL;
	return NULL;
}

enum surroundings { IN_NO_FUNCTION, IN_ABSTRACT_FUNCTION, IN_BODY };

static struct err *find_bodies(struct debug_info *info, struct unit *unit, Dwarf_Die *parent,
			       enum surroundings surroundings, int nesting)
{
	Dwarf_Die die;
	if (nesting > MAX_NESTING || dwarf_child(parent, &die))
		return NULL;
	do {
		bool has_code = false;
		switch (dwarf_tag(&die)) {
		case DW_TAG_subprogram:
			TRY(add_body(info, unit, &die, &has_code));
			TRY(find_bodies(info, unit, &die, has_code ? IN_BODY : IN_ABSTRACT_FUNCTION,
					nesting + 1));
			break;
		case DW_TAG_variable:
		case DW_TAG_formal_parameter:
			if (surroundings == IN_BODY)
				optimization_observe(&unit->signs, &die);
			break;
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
		case DW_TAG_enumeration_type:
			/* Types are most of a unit, and only local ones and Rust's hold code. */
			if (surroundings != IN_NO_FUNCTION || unit->is_rust)
				TRY(find_bodies(info, unit, &die, IN_ABSTRACT_FUNCTION,
						nesting + 1));
			break;
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_lexical_block:
			TRY(find_bodies(info, unit, &die, surroundings, nesting + 1));
			break;
		default:
			break;
		}
	} while (!dwarf_siblingof(&die, &die));
	return NULL;
}

static struct err *load_bodies(struct debug_info *info, struct unit *unit)
{
	unit->has_bodies = true;
	uint8_t type = 0;
	Dwarf_Die die = unit->die, split = { 0 };
	dwarf_cu_info(die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	if (type == DW_UT_skeleton && split.cu) {
		/* The two are one unit here, as they share the skeleton's table of files. */
		TRY(map_put_pointer(&info->units, (uintptr_t)split.cu, unit));
		die = split;
	}
	unit->lacks_split_file = type == DW_UT_skeleton && !split.cu;
	unit->producer = die_text(&die, DW_AT_producer);
	unit->is_rust = dwarf_srclang(&die) == DW_LANG_Rust;
	/* An assembler's entries add nothing to the symbol table, and list each alias anew. */
	if (dwarf_srclang(&die) == DW_LANG_Mips_Assembler)
		return NULL;
	TRY(find_bodies(info, unit, &die, IN_NO_FUNCTION, 0));
	if (die.cu != unit->die.cu)
		elf_trim_read_only(dwarf_getelf(dwarf_cu_getdwarf(die.cu)));
	vec_sort(&unit->bodies, extent_compare);
	info->vector_bytes += unit->bodies.capacity * sizeof(struct body_range);
	return NULL;
}

static struct err *body_at(struct debug_info *info, uint64_t address, struct unit **unit_out,
			   const struct body_range **range_out)
{
	*range_out = NULL;
	TRY(unit_at(info, address, unit_out));
	if (!*unit_out)
		return NULL;
	if (!(*unit_out)->has_bodies)
		TRY(load_bodies(info, *unit_out));
	*range_out = extent_find(&(*unit_out)->bodies, address);
	return NULL;
}

struct err *debug_info_body(struct debug_info *info, uint64_t address, struct debug_body *body_out)
{
	struct unit *unit;
	const struct body_range *range;
	TRY(body_at(info, address, &unit, &range));
	struct debug_body body = { 0 };
	if (unit) {
		body.compiler = unit->producer;
		body.lacks_split_file = unit->lacks_split_file;
	}
	if (unit && range) {
		body.extent = range->extent;
		TRY(get_function(info, &range->body->die, &body.function));
		/* After gcc's link-time optimization, the flags that count are the source's. */
		Dwarf_Die origin = die_follow(range->body->die, DW_AT_abstract_origin), source;
		if (body.compiler && !strncmp(body.compiler, "GNU GIMPLE", 10) &&
		    dwarf_diecu(&origin, &source, NULL, NULL) && die_text(&source, DW_AT_producer))
			body.compiler = die_text(&source, DW_AT_producer);
		body.is_unoptimized = optimization_is_off(body.compiler, &unit->signs);
	}
	*body_out = body;
	return NULL;
}

/* gcc splits a function in two, and may inline the rest into the head as a call that never was. */
static bool is_rejoined_part(Dwarf_Die *die, Dwarf_Die *caller)
{
	Dwarf_Die origin = die_follow(*die, DW_AT_abstract_origin);
	return origin.addr == die_follow(*caller, DW_AT_abstract_origin).addr &&
	       die_number(die, DW_AT_call_line) == die_number(&origin, DW_AT_decl_line) &&
	       die_number(die, DW_AT_call_column) == die_number(&origin, DW_AT_decl_column);
}

static struct err *find_inlines(struct debug_info *info, struct unit *unit, Dwarf_Die *scope,
				struct inlined *parent, int nesting)
{
	Dwarf_Die die;
	if (nesting > MAX_NESTING || dwarf_child(scope, &die))
		return NULL;
	do {
		int tag = dwarf_tag(&die);
		struct inlined *inlined = parent;
		if (tag == DW_TAG_inlined_subroutine && !is_rejoined_part(&die, &parent->die)) {
			if (!(inlined = arena_alloc(&info->arena, 1, sizeof(*inlined))))
				return err_no_memory();
			*inlined = (struct inlined){ .parent = parent,
						     .depth = parent->depth + 1,
						     .die = die };
			for (struct range_reader range = { 0 }; next_range(info, &die, &range);)
				TRY(vec_push(&unit->inlines,
					     (struct inlined_range){ range.extent, inlined }));
		}
		if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
		    tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
			TRY(find_inlines(info, unit, &die, inlined, nesting + 1));
	} while (!dwarf_siblingof(&die, &die));
	return NULL;
}

static struct err *load_inlines(struct debug_info *info, struct unit *unit, struct body *body)
{
	struct inlined *root = arena_alloc(&info->arena, 1, sizeof(*root));
	if (!root)
		return err_no_memory();
	root->die = body->die;
	body->first_inline = unit->inlines.count;
	TRY(find_inlines(info, unit, &body->die, root, 0));
	body->inline_count = unit->inlines.count - body->first_inline;
	body->has_inlines = true;
	info->vector_bytes += body->inline_count * sizeof(struct inlined_range);
	return NULL;
}

struct err *debug_info_inlines(struct debug_info *info, uint64_t address, size_t capacity,
			       struct debug_inline *inlines_out, size_t *count_out)
{
	struct unit *unit;
	const struct body_range *range;
	TRY(body_at(info, address, &unit, &range));
	*count_out = 0;
	if (!range)
		return NULL;
	struct body *body = range->body;
	if (!body->has_inlines)
		TRY(load_inlines(info, unit, body));

	struct inlined *inlined = NULL;
	for (size_t i = 0; i < body->inline_count; i++) {
		const struct inlined_range *at = &unit->inlines.items[body->first_inline + i];
		if (extent_holds(&at->extent, address) &&
		    (!inlined || at->inlined->depth > inlined->depth))
			inlined = at->inlined;
	}
	size_t count = inlined ? MIN(inlined->depth, capacity) : 0;
	for (size_t i = count; i > 0; i--, inlined = inlined->parent) {
		struct debug_inline *result = &inlined->result;
		if (!result->function) {
			result->call_line = die_number(&inlined->die, DW_AT_call_line);
			TRY(read_file(info, &inlined->die, DW_AT_call_file, &result->call_file));
			TRY(get_function(info, &inlined->die, &result->function));
		}
		inlines_out[i - 1] = *result;
	}
	*count_out = count;
	return NULL;
}

struct err *debug_info_line(struct debug_info *info, uint64_t address, const char **file_out,
			    uint32_t *line_out)
{
	struct unit *unit;
	TRY(unit_at(info, address, &unit));
	*file_out = NULL;
	*line_out = 0;
	if (!unit)
		return NULL;
	size_t capacity = unit->lines.rows.capacity;
	TRY(line_table_run(&unit->lines, info->program));
	info->vector_bytes += (unit->lines.rows.capacity - capacity) * sizeof(struct line_row);
	const struct line_row *row = line_table_find(&unit->lines, address);
	if (!row)
		return NULL;
	TRY(line_table_path(&info->arena, &unit->lines, row->file, file_out));
	*line_out = *file_out ? row->line : 0;
	return NULL;
}
