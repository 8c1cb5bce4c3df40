/* Reads DWARF call frame information as `.eh_frame` holds it. Any bytes are safe to give it. */
#pragma once

#include "base/cursor.h"
#include "unwind/unwind.h"

/* Pointer encodings (DW_EH_PE_). */
enum {
	CFI_ABSOLUTE = 0x00,
	CFI_ULEB = 0x01,
	CFI_U16 = 0x02,
	CFI_U32 = 0x03,
	CFI_U64 = 0x04,
	CFI_SLEB = 0x09,
	CFI_S16 = 0x0a,
	CFI_S32 = 0x0b,
	CFI_S64 = 0x0c,
	CFI_FROM_HERE = 0x10,
	CFI_FROM_HEADER = 0x30,
};

/* An entry of the sorted index in `.eh_frame_hdr`. Both count from the header's address. */
struct cfi_index_entry {
	int32_t start, description;
};

enum cfi_how {
	CFI_SAME,
	CFI_UNDEFINED,
	CFI_AT_OFFSET, /* saved at CFA + `number` */
	CFI_IS_OFFSET,
	CFI_IN_REGISTER,
	CFI_AT_EXPRESSION, /* `number` is the expression's offset in the table's frames */
	CFI_IS_EXPRESSION,
};

struct cfi_rule {
	int32_t how, number;
};

/* x86-64 numbers the return address after its registers; on AArch64 it is one of them. */
enum { CFI_COLUMNS = UNWIND_REGISTERS + 1 };

/* How to get from the registers at one instruction to those of its caller. */
struct cfi_row {
	int32_t cfa_register; /* negative if the CFA is `cfa_expression` */
	int32_t cfa_offset, cfa_expression;
	uint8_t return_column;
	bool is_signal_frame;
	struct cfi_rule columns[CFI_COLUMNS];
};

enum cfi_result { CFI_FOUND, CFI_ABSENT, CFI_DAMAGED };

enum cfi_result cfi_find_row(const struct unwind_table *table, uint64_t vaddr,
			     struct cfi_row *row_out);

/* Where the header says that `.eh_frame` is. False unless the header has a usable index. */
bool cfi_frames_vaddr(const struct unwind_table *table, uint64_t *vaddr_out);

/*
 * Finds the next function's description at or after `*offset` in the frames, and moves `*offset`
 * past it. Needs no header. False at the end.
 */
bool cfi_next_function(const struct unwind_table *table, size_t *offset, uint64_t *start_out,
		       size_t *description_offset_out);

/* The operations of the expression that a row names. */
struct cursor cfi_expression(const struct unwind_table *table, int32_t offset);
