#include "symbols/frame_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/map.h"

static uint64_t read_value(struct cursor *cursor, unsigned encoding, bool is_64_bit)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return is_64_bit ? cursor_u64(cursor) : cursor_u32(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (int64_t)(int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* How the entries under this CIE write their addresses. */
static unsigned address_encoding(const Dwarf_CIE *cie, bool is_64_bit)
{
	struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return cursor_u8(&data);
		if (*letter == 'L')
			cursor_u8(&data);
		if (*letter == 'P')
			read_value(&data, cursor_u8(&data), is_64_bit);
	}
	return DW_EH_PE_absptr;
}

static uint64_t find_table(const struct elf_file *file, struct cursor *table_out)
{
	const struct elf_section *section = elf_file_section(file, ".eh_frame");
	*table_out = elf_section_bytes(section);
	if (section)
		return section->header.sh_addr;

	/* The file may have no section headers at all. */
	VEC_FOR(segment, &file->segments) {
		if (segment->p_type != PT_GNU_EH_FRAME)
			continue;
		struct cursor header = elf_file_bytes_at(file, segment->p_vaddr);
		unsigned encoding = cursor_u32(&header) >> 8 & 0xff;
		uint64_t vaddr = read_value(&header, encoding, file->is_64_bit);
		vaddr += encoding & DW_EH_PE_pcrel ? segment->p_vaddr + 4 : 0;
		*table_out = elf_file_bytes_at(file, vaddr);
		return vaddr;
	}
	return 0;
}

struct err *frame_bounds_load(const struct elf_file *file, struct frame_bounds *bounds)
{
	struct cursor table;
	uint64_t table_vaddr = find_table(file, &table);
	Elf_Data data = { .d_buf = (void *)table.at, .d_size = cursor_left(&table) };
	const unsigned char *ident = (const unsigned char *)elf_getident(file->elf, NULL);
	AUTO(map_deinit) struct map encodings = { 0 }; /* a CIE's offset to 1 + its encoding */

	Dwarf_CFI_Entry entry;
	for (Dwarf_Off offset = 0, next; !dwarf_next_cfi(ident, &data, true, offset, &next, &entry);
	     offset = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			TRY(map_put(&encodings, offset,
				    1 + address_encoding(&entry.cie, file->is_64_bit)));
			continue;
		}
		unsigned encoding = map_get(&encodings, entry.fde.CIE_pointer) - 1;
		if (entry.fde.end < entry.fde.start)
			break;
		struct cursor fields =
			cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
		uint64_t start = read_value(&fields, encoding, file->is_64_bit);
		uint64_t size_bytes = read_value(&fields, encoding, file->is_64_bit);
		if (encoding & DW_EH_PE_pcrel)
			start += table_vaddr + (entry.fde.start - table.at);
		if (!fields.failed && start && size_bytes)
			TRY(vec_push(bounds, (struct extent){ start, start + size_bytes }));
	}
	vec_sort(bounds, extent_compare);
	return NULL;
}
