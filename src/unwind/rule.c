#include "unwind/rule.h"

#include "unwind/cfi.h"
#include "unwind/code.h"
#include "unwind/expression.h"

static struct rule plain_rule(enum rule_kind kind, int64_t cfa_offset, int32_t return_offset,
			      int32_t fp_offset, enum rule_kind otherwise)
{
	struct rule rule = { kind, (int32_t)cfa_offset, (int16_t)return_offset,
			     (int16_t)fp_offset };
	if (rule.cfa_offset != cfa_offset || rule.return_offset != return_offset ||
	    rule.fp_offset != fp_offset)
		return (struct rule){ .kind = otherwise };
	return rule;
}

/* gcc's frames that realign the stack keep the old frame pointer and the CFA beside the new one. */
static struct rule realigned_rule(const struct unwind_table *table, const struct cfi_row *row)
{
	const struct rule general = { .kind = RULE_GENERAL };
	if (row->columns[UNWIND_FP].how != CFI_AT_EXPRESSION)
		return general;
	struct cursor fp = cfi_expression(table, row->columns[UNWIND_FP].number);
	if (cursor_u8(&fp) != EXPRESSION_BREG0 + UNWIND_FP || cursor_sleb(&fp) || cursor_left(&fp))
		return general;
	struct cursor cfa = cfi_expression(table, row->cfa_expression);
	if (cursor_u8(&cfa) != EXPRESSION_BREG0 + UNWIND_FP)
		return general;
	int64_t offset = cursor_sleb(&cfa);
	if (cursor_u8(&cfa) != EXPRESSION_DEREF || cursor_left(&cfa))
		return general;
	return plain_rule(RULE_REALIGNED, offset, row->columns[row->return_column].number, 0,
			  RULE_GENERAL);
}

static struct rule rule_of_row(const struct unwind_table *table, const struct cfi_row *row)
{
	const struct rule general = { .kind = RULE_GENERAL };
	struct cfi_rule back = row->columns[row->return_column], fp = row->columns[UNWIND_FP];
	if (back.how == CFI_UNDEFINED)
		return (struct rule){ .kind = RULE_OUTERMOST };
	if (row->is_signal_frame || back.how != CFI_AT_OFFSET ||
	    row->columns[UNWIND_SP].how != CFI_SAME)
		return general;
	if (row->cfa_register < 0)
		return realigned_rule(table, row);
	if ((row->cfa_register != UNWIND_SP && row->cfa_register != UNWIND_FP) ||
	    (fp.how != CFI_SAME && (fp.how != CFI_AT_OFFSET || fp.number == 0)))
		return general;
	return plain_rule(row->cfa_register == UNWIND_SP ? RULE_FROM_SP : RULE_FROM_FP,
			  row->cfa_offset, back.number, fp.number, RULE_GENERAL);
}

/* AArch64's lazy resolver in glibc leaves the 16 bytes that the PLT pushed out of its frame. */
static void include_pushed_return(struct cfi_row *row)
{
	enum { PUSHED_BYTES = 16 };
	struct cfi_rule back = row->columns[row->return_column];
	if (row->return_column >= UNWIND_REGISTERS || row->is_signal_frame ||
	    row->cfa_register != UNWIND_SP || back.how != CFI_AT_OFFSET || back.number != 8)
		return;
	row->cfa_offset += PUSHED_BYTES;
	for (unsigned i = 0; i < CFI_COLUMNS; i++)
		row->columns[i].number -= row->columns[i].how == CFI_AT_OFFSET ? PUSHED_BYTES : 0;
}

enum cfi_result rule_find_row(const struct unwind_table *table, uint64_t vaddr, bool is_exact,
			      struct cfi_row *row_out)
{
	enum cfi_result result = cfi_find_row(table, vaddr, row_out);
	if (result == CFI_FOUND)
		include_pushed_return(row_out);
	else if (result == CFI_ABSENT && is_exact && code_find_leaf_row(table, vaddr, row_out))
		return CFI_FOUND;
	return result;
}

struct rule rule_find(const struct unwind_table *table, uint64_t vaddr, bool is_exact)
{
	if (!table)
		return (struct rule){ .kind = RULE_NONE };
	uint64_t next_vaddr = vaddr + !is_exact;
	struct cfi_row row;
	enum cfi_result result = rule_find_row(table, vaddr, is_exact, &row);
	if (result == CFI_DAMAGED)
		return (struct rule){ .kind = RULE_DAMAGED };
	/* Also where there are rules: some of AArch64's vDSOs describe only part of the frame. */
	if ((result == CFI_ABSENT || row.is_signal_frame) &&
	    code_is_signal_return(table, next_vaddr))
		return (struct rule){ .kind = RULE_SIGNAL_RETURN };
	if (result == CFI_FOUND)
		return rule_of_row(table, &row);

	if (code_is_start(table, vaddr))
		return (struct rule){ .kind = RULE_OUTERMOST };
	struct code_frame frame;
	if (!code_find_frame(table, next_vaddr, !is_exact, &frame))
		return (struct rule){ .kind = RULE_NONE };
	return plain_rule(frame.is_from_fp ? RULE_GUESSED_FROM_FP : RULE_GUESSED_FROM_SP,
			  frame.cfa_offset, -8, frame.fp_offset, RULE_NONE);
}
