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
