/*
 * Reads machine code where the rules say nothing: start-up files, lld's PLT, the edges of clone,
 * and assembly written without CFI. Each architecture has a file of its own.
 */
#pragma once

#include "unwind/cfi.h"

/* Where a function without rules will find its caller. */
struct code_frame {
	bool is_from_fp; /* else the CFA counts from the stack pointer */
	int32_t cfa_offset;
	int32_t fp_offset; /* from the CFA; 0 if the frame pointer is unchanged */
};

/* Follows the instructions from `vaddr` to a return. False if it meets any that leave a doubt. */
bool code_find_frame(const struct unwind_table *table, uint64_t vaddr, bool is_after_call,
		     struct code_frame *frame_out);

/*
 * The row of interrupted code without rules whose return address is still in a register, as in a
 * PLT stub. False where calls use the stack, and where there is any doubt.
 */
bool code_find_leaf_row(const struct unwind_table *table, uint64_t vaddr, struct cfi_row *row_out);

/* Whether `vaddr` lies in the entry code of a program or loader, which has no caller. */
bool code_is_start(const struct unwind_table *table, uint64_t vaddr);

/* Whether the code at `vaddr` returns from a signal handler. */
bool code_is_signal_return(const struct unwind_table *table, uint64_t vaddr);

/* Whether `vaddr` can be a return address. True if the code cannot be read. */
bool code_follows_call(const struct unwind_table *table, uint64_t vaddr);

/* From the stack pointer at a signal's return to a saved register; the last is the pc. */
unsigned code_signal_offset(unsigned register_number);

static inline size_t code_read(const struct unwind_table *table, uint64_t vaddr, size_t size_bytes,
			       void *bytes_out)
{
	return table->read_code ? table->read_code(table, vaddr, size_bytes, bytes_out) : 0;
}
