#include "symbols/plt.h"

static bool is_plt(const struct elf_section *section)
{
	return section->header.sh_flags & SHF_EXECINSTR &&
	       (!strncmp(section->name, ".plt", 4) || !strcmp(section->name, ".iplt"));
}

bool plt_section_holds(const struct elf_file *file, uint64_t address)
{
	VEC_FOR(section, &file->sections)
		if (address - section->header.sh_addr < section->header.sh_size && is_plt(section))
			return true;
	return false;
}

static struct err *read_slots(const struct elf_file *file, const struct symbol_table *table,
			      const struct elf_section *section, struct plt *plt)
{
	Elf_Data *relocations = elf_getdata(section->handle, NULL), *symbols = NULL;
	size_t names = 0;
	if (section->header.sh_link < file->sections.count) {
		const struct elf_section *linked = &file->sections.items[section->header.sh_link];
		symbols = elf_getdata(linked->handle, NULL);
		names = linked->header.sh_link;
	}

	bool is_arm = file->machine == EM_AARCH64;
	GElf_Rela entry;
	for (int i = 0; gelf_getrela(relocations, i, &entry); i++) {
		unsigned type = GELF_R_TYPE(entry.r_info);
		const char *name = NULL;
		GElf_Sym symbol;
		struct symbol resolver;
		if (type == (is_arm ? R_AARCH64_JUMP_SLOT : R_X86_64_JUMP_SLOT) ||
		    type == (is_arm ? R_AARCH64_GLOB_DAT : R_X86_64_GLOB_DAT)) {
			if (gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
				name = elf_strptr(file->elf, names, symbol.st_name);
		} else if (type == (is_arm ? R_AARCH64_IRELATIVE : R_X86_64_IRELATIVE)) {
			if (symbol_table_find(table, entry.r_addend, &resolver))
				name = resolver.name;
		}
		if (name && name[0])
			TRY(map_put_pointer(&plt->slots, entry.r_offset, name));
	}
	return NULL;
}

/* The slot that a stub jumps through, or 0: [endbr64] [bnd] jmp [rip + offset]. */
static uint64_t x86_slot(struct cursor code, uint64_t address)
{
	const uint8_t *start = code.at;
	if (cursor_left(&code) >= 4 && !memcmp(code.at, "\xf3\x0f\x1e\xfa", 4))
		cursor_take(&code, 4);
	if (cursor_left(&code) && *code.at == 0xf2)
		cursor_take(&code, 1);
	if (cursor_u16(&code) != 0x25ff)
		return 0;
	int32_t offset = (int32_t)cursor_u32(&code);
	return address + (code.at - start) + offset;
}

/* The same for: [bti c] adrp x16, page; ldr x17, [x16, offset]. */
static uint64_t arm_slot(struct cursor code, uint64_t address)
{
	uint32_t adrp = cursor_u32(&code);
	if (adrp == 0xd503245f) {
		adrp = cursor_u32(&code);
		address += 4;
	}
	uint32_t load = cursor_u32(&code);
	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	int64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	pages -= (pages & 1 << 20) << 1;
	return (address & ~UINT64_C(0xfff)) + pages * 4096 + (uint64_t)(load >> 10 & 0xfff) * 8;
}

/* Linkers differ in the size and order of stubs, so each is read to see where it leads. */
static struct err *read_stubs(const struct elf_file *file, const struct elf_section *section,
			      struct plt *plt)
{
	bool is_arm = file->machine == EM_AARCH64;
	const size_t step_bytes = 8, longest_bytes = is_arm ? 24 : 16;
	struct cursor code = elf_section_bytes(section);
	size_t first = plt->stubs.count;
	for (uint64_t address = section->header.sh_addr; cursor_left(&code);
	     cursor_take(&code, step_bytes), address += step_bytes) {
		uint64_t slot = is_arm ? arm_slot(code, address) : x86_slot(code, address);
		if (!slot)
			continue;
		if (plt->stubs.count > first) {
			struct extent *previous = &plt->stubs.items[plt->stubs.count - 1].extent;
			previous->end = MIN(previous->end, address);
		}
		const char *target = map_get_pointer(&plt->slots, slot);
		uint64_t end = address + MIN(longest_bytes, cursor_left(&code));
		if (target)
			TRY(vec_push(&plt->stubs, (struct plt_stub){ { address, end }, target }));
	}
	return NULL;
}

struct err *plt_load(const struct elf_file *file, const struct symbol_table *table, struct plt *plt)
{
	if (file->machine != EM_X86_64 && file->machine != EM_AARCH64)
		return NULL;
	VEC_FOR(section, &file->sections)
		if (section->header.sh_type == SHT_RELA && section->header.sh_flags & SHF_ALLOC)
			TRY(read_slots(file, table, section, plt));
	VEC_FOR(section, &file->sections)
		if (is_plt(section))
			TRY(read_stubs(file, section, plt));
	vec_sort(&plt->stubs, extent_compare);
	return NULL;
}

void plt_deinit(struct plt *plt)
{
	vec_deinit(&plt->stubs);
	map_deinit(&plt->slots);
}
