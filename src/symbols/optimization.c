#include "symbols/optimization.h"

#include <dwarf.h>
#include <string.h>

#include "base/str.h"

void optimization_observe(struct optimization_signs *signs, Dwarf_Die *die)
{
	if (dwarf_tag(die) == DW_TAG_subprogram) {
		signs->describes_calls |= dwarf_hasattr(die, DW_AT_call_all_calls) ||
					  dwarf_hasattr(die, DW_AT_GNU_all_call_sites);
		return;
	}

	Dwarf_Attribute location;
	Dwarf_Block block;
	if (!dwarf_attr(die, DW_AT_location, &location)) {
		/* Named constants, and what the compiler made up, have no place in any build. */
		signs->other_variables += !dwarf_hasattr(die, DW_AT_const_value) &&
					  !dwarf_hasattr(die, DW_AT_artificial) &&
					  !dwarf_hasattr(die, DW_AT_declaration);
	} else if (dwarf_formblock(&location, &block) || !block.length) {
		signs->other_variables++; /* a list: it moves about */
	} else {
		uint8_t operation = block.data[0];
		signs->stack_variables += operation == DW_OP_fbreg;
		signs->other_variables += operation >= DW_OP_reg0 && operation <= DW_OP_reg31;
		signs->other_variables += operation == DW_OP_regx;
	}
}

bool optimization_is_off(const char *producer, const struct optimization_signs *signs)
{
	if (!producer || str_starts(producer, "GNU AS") || str_starts(producer, "GNU GIMPLE"))
		return false;
	size_t on_stack = signs->stack_variables, others = signs->other_variables;
	bool lives_on_stack = on_stack > 0 && on_stack >= 4 * others;

	if (str_starts(producer, "GNU ") && strstr(producer, " -")) {
		const char *level = "0";
		for (const char *at = producer; (at = strstr(at, " -O"));)
			level = at += strlen(" -O");
		/* A pragma can turn optimization on, and then the variables show it. */
		return level[0] == '0' && on_stack >= others;
	}
	/* clang records no flags, but it describes calls exactly when it optimizes. */
	if (strstr(producer, "clang version"))
		return !signs->describes_calls && lives_on_stack;
	return (str_starts(producer, "GNU ") || strstr(producer, "rustc version")) &&
	       lives_on_stack && on_stack >= 8;
}
