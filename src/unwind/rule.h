/* The eight-byte form in which the walker caches how to leave a frame. */
#pragma once

#include "unwind/cfi.h"

enum rule_kind {
	RULE_FROM_SP, /* the CFA is the stack pointer plus `cfa_offset` */
	RULE_FROM_FP,
	RULE_GUESSED_FROM_SP, /* the same two, read from the code and so checked when used */
	RULE_GUESSED_FROM_FP,
	RULE_REALIGNED,	    /* the CFA is saved at the frame pointer plus `cfa_offset` */
	RULE_GENERAL,	    /* needs the whole row */
	RULE_SIGNAL_RETURN, /* a trampoline without rules */
	RULE_OUTERMOST,
	RULE_NONE,
	RULE_DAMAGED,
	RULE_UNMAPPED,
};

struct rule {
	uint32_t kind : 4;
	int32_t cfa_offset : 28;
	int16_t return_offset; /* from the CFA */
	int16_t fp_offset;     /* from the CFA; 0 if the frame pointer is unchanged */
};

/* `vaddr` is the exact address if `is_exact`, else a return address less 1. `table` may be NULL. */
struct rule rule_find(const struct unwind_table *table, uint64_t vaddr, bool is_exact);

/* The whole row, for RULE_GENERAL: the table's, corrected or added to where that is known to fail.
 */
enum cfi_result rule_find_row(const struct unwind_table *table, uint64_t vaddr, bool is_exact,
			      struct cfi_row *row_out);
