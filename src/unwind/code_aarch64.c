#include "unwind/code.h"

#ifdef __aarch64__

/* The start-up files have rules here, and other code keeps frame records by convention. */
bool code_find_frame(const struct unwind_table *table, uint64_t vaddr, bool is_after_call,
		     struct code_frame *frame_out)
{
	(void)table;
	(void)vaddr;
	(void)is_after_call;
	(void)frame_out;
	return false;
}

enum { LINK_REGISTER = 30, LONGEST_STUB = 8 };

#define RET 0xd65f03c0
#define BR_X17 0xd61f0220
#define PUSH_X16_X30 0xa9bf7bf0 /* begins the stub that all others lead to until they are bound */

/* A hint, `adrp`, `add` or `ldr` that leaves the frame and link registers and the stack alone. */
static bool is_harmless(uint32_t word)
{
	bool is_plain = (word & 0x9f000000) == 0x90000000 || (word & 0xff800000) == 0x91000000 ||
			(word & 0xffc00000) == 0xf9400000;
	return (word & 0xfffff01f) == 0xd503201f || (is_plain && (word & 31) < UNWIND_FP);
}

/* The first instruction that is not harmless, from `vaddr` on in steps of `step`; 0 if none is
 * near. */
static uint32_t find_harmful(const struct unwind_table *table, uint64_t vaddr, int64_t step)
{
	uint32_t word = 0;
	for (int i = 0; i < LONGEST_STUB; i++, vaddr += step) {
		if (code_read(table, vaddr, sizeof(word), &word) != sizeof(word))
			return 0;
		if (!is_harmless(word))
			return word;
	}
	return 0;
}

bool code_find_leaf_row(const struct unwind_table *table, uint64_t vaddr, struct cfi_row *row_out)
{
	uint32_t next = find_harmful(table, vaddr, 4);
	bool pushes_frame = (next & 0xffe07fff) == 0xa9a07bfd; /* stp x29, x30, [sp, #-N]! */
	if (next != RET && next != BR_X17 && next != PUSH_X16_X30 && !pushes_frame)
		return false;
	bool has_pushed = next == BR_X17 && find_harmful(table, vaddr - 4, -4) == PUSH_X16_X30;
	*row_out = (struct cfi_row){ .cfa_register = UNWIND_SP,
				     .cfa_offset = has_pushed ? 16 : 0,
				     .return_column = LINK_REGISTER };
	return true;
}

/* Loaders before glibc 2.36 have no rules for `mov x0, sp; bl _dl_start` and what follows. */
bool code_is_start(const struct unwind_table *table, uint64_t vaddr)
{
	enum { START_BYTES = 160 };
	uint32_t code[3];
	if (vaddr - table->entry_vaddr >= START_BYTES ||
	    code_read(table, table->entry_vaddr, sizeof(code), code) != sizeof(code))
		return false;
	const uint32_t *first = code + (code[0] == 0xd503245f); /* bti c */
	return first[0] == 0x910003e0 && first[1] >> 26 == 0x25;
}

bool code_is_signal_return(const struct unwind_table *table, uint64_t vaddr)
{
	uint32_t code[2];
	return code_read(table, vaddr, sizeof(code), code) == sizeof(code) &&
	       code[0] == 0xd2801168 && code[1] == 0xd4000001; /* mov x8, #139; svc #0 */
}

bool code_follows_call(const struct unwind_table *table, uint64_t vaddr)
{
	uint32_t code;
	if (code_read(table, vaddr - sizeof(code), sizeof(code), &code) != sizeof(code))
		return true;
	return code >> 26 == 0x25 || (code & 0xfefff000) == 0xd63f0000; /* bl; blr and its kin */
}

unsigned code_signal_offset(unsigned register_number)
{
	enum { SIGINFO_BYTES = 128, TO_MCONTEXT = 176, TO_REGISTERS = 8 };
	return SIGINFO_BYTES + TO_MCONTEXT + TO_REGISTERS + 8 * register_number;
}

#endif
