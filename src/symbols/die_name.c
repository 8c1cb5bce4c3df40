#include "symbols/die_name.h"

#include <dwarf.h>
#include <string.h>

#include "base/mem.h"
#include "symbols/demangle.h"

enum { MAX_REFERENCES = 16, MAX_SCOPES = 32, MAX_ENCLOSING_FUNCTIONS = 8 };

const char *die_text(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;
	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &number) ? 0 : number;
}

Dwarf_Die die_follow(Dwarf_Die die, unsigned attribute)
{
	Dwarf_Attribute value;
	Dwarf_Die next;
	for (int i = 0; i < MAX_REFERENCES; i++) {
		if (!dwarf_formref_die(dwarf_attr(&die, attribute, &value), &next))
			break;
		die = next;
	}
	return die;
}

/* The entries around `die`, outermost first. Entries lie in order, so one child leads to it. */
static size_t find_scopes(Dwarf_Die *die, Dwarf_Die scopes_out[MAX_SCOPES])
{
	Dwarf_Die parent, child, next;
	if (!dwarf_diecu(die, &parent, NULL, NULL))
		return 0;
	for (size_t count = 0; count < MAX_SCOPES && !dwarf_child(&parent, &child); count++) {
		while (child.addr < die->addr && !dwarf_siblingof(&child, &next) &&
		       next.addr <= die->addr)
			child = next;
		if (child.addr == die->addr)
			return count;
		scopes_out[count] = parent = child;
	}
	return 0;
}

static bool has_scopes(Dwarf_Die *die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
	return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
	       language != DW_LANG_C11;
}

static const char *scope_name(Dwarf_Die *scope, const char *member)
{
	const char *name;
	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
	case DW_TAG_module:
		name = die_text(scope, DW_AT_name);
		return name ? name : "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type: {
		Dwarf_Die type = die_follow(*scope, DW_AT_signature);
		name = die_text(&type, DW_AT_name);
		if (name && name[0] != '<')
			return name;
		return strncmp(member, "operator()", 10) ? "{unnamed type}" : "{lambda}";
	}
	default:
		return NULL;
	}
}

static struct err *name_function(struct arena *arena, Dwarf_Die *function, int nesting,
				 struct die_name *name_out)
{
	struct die_name result = { .place = *function };
	const char *symbol = die_text(function, DW_AT_linkage_name);
	symbol = symbol ? symbol : die_text(function, DW_AT_MIPS_linkage_name);
	const char *name = die_text(function, DW_AT_name);
	name = name ? name : symbol;
	AUTO(mem_release) char *demangled = name ? demangle(symbol ? symbol : name) : NULL;
	if (demangled && !(name = arena_strdup(arena, demangled)))
		return err_no_memory();

	Dwarf_Die declaration =
		die_follow(die_follow(*function, DW_AT_abstract_origin), DW_AT_specification);
	Dwarf_Die scopes[MAX_SCOPES];
	bool needs_place = !dwarf_hasattr_integrate(function, DW_AT_decl_line);
	size_t count = 0;
	/* An OpenMP region lies inside its function, but already bears that function's name. */
	if (name && (!demangled || needs_place) && has_scopes(&declaration) &&
	    !strstr(name, "._omp_fn."))
		count = find_scopes(&declaration, scopes);
	/* gcc gives a lambda's place to its class alone. */
	if (count && needs_place && dwarf_tag(&scopes[count - 1]) != DW_TAG_namespace)
		result.place = scopes[count - 1];
	result.is_bare = !demangled && !count;

	while (!demangled && count--) {
		const char *scope = scope_name(&scopes[count], name);
		if (dwarf_tag(&scopes[count]) == DW_TAG_subprogram &&
		    nesting < MAX_ENCLOSING_FUNCTIONS) {
			struct die_name outer = { 0 };
			TRY(name_function(arena, &scopes[count], nesting + 1, &outer));
			scope = outer.name;
			count = 0;
		}
		if (scope && !(name = arena_printf(arena, "%s::%s", scope, name)))
			return err_no_memory();
	}
	result.name = name;
	*name_out = result;
	return NULL;
}

struct err *die_name_of(struct arena *arena, Dwarf_Die *function, struct die_name *name_out)
{
	return name_function(arena, function, 0, name_out);
}
