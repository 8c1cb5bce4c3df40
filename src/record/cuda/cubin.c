#include "record/cuda/cubin.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdio.h>

#include "base/cursor.h"

struct cubin {
	Elf *elf;
	Elf_Data *symbols, *lines;
	size_t names_index, lines_index;
	bool is_unoptimized;
	char release[96];
};

static void cubin_release(struct cubin *cubin)
{
	elf_end(cubin->elf);
}

static void dwarf_release(Dwarf **dwarf)
{
	dwarf_end(*dwarf);
}

static void read_release(struct cubin *cubin, const Elf_Data *note)
{
	static const char start[] = "Cuda compilation tools";
	const char *text = note && note->d_buf
				   ? memmem(note->d_buf, note->d_size, start, strlen(start))
				   : NULL;
	if (text)
		snprintf(cubin->release, sizeof(cubin->release), "%.*s",
			 (int)MIN(note->d_size - (text - (char *)note->d_buf), 90), text);
}

static void find_sections(struct cubin *cubin)
{
	size_t names_index = 0;
	elf_getshdrstrndx(cubin->elf, &names_index);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(cubin->elf, names_index, header.sh_name)
					   : NULL;
		if (!name)
			continue;
		if (header.sh_type == SHT_SYMTAB) {
			cubin->symbols = elf_getdata(section, NULL);
			cubin->names_index = header.sh_link;
		} else if (!strcmp(name, ".debug_line")) {
			cubin->lines = elf_getdata(section, NULL);
			cubin->lines_index = elf_ndxscn(section);
		} else if (!strcmp(name, ".nv_debug_info_reg_sass")) {
			/* Where each variable lives: only unoptimized code can say. */
			cubin->is_unoptimized = true;
		} else if (!strcmp(name, ".note.nv.tkinfo")) {
			read_release(cubin, elf_rawdata(section, NULL));
		}
	}
}

/* Every function starts at 0. This gives each an address of its own: its symbol's number << 32. */
static void relocate(struct cubin *cubin)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_info != cubin->lines_index ||
		    (header.sh_type != SHT_REL && header.sh_type != SHT_RELA))
			continue;
		Elf_Data *data = elf_rawdata(section, NULL);
		struct cursor entries =
			cursor_over(data ? data->d_buf : NULL, data ? data->d_size : 0);
		while (cursor_left(&entries)) {
			uint64_t offset = cursor_u64(&entries);
			uint64_t address = ELF64_R_SYM(cursor_u64(&entries)) << 32;
			address += header.sh_type == SHT_RELA ? cursor_u64(&entries) : 0;
			if (offset < cubin->lines->d_size &&
			    cubin->lines->d_size - offset >= sizeof(address))
				memcpy((char *)cubin->lines->d_buf + offset, &address,
				       sizeof(address));
		}
	}
}

/* A function's first row is the line that declares it. */
static struct err *visit_lines(struct cubin *cubin, Dwarf_Lines *lines, size_t count,
			       cubin_visitor *visit, void *context)
{
	char compiler[128];
	snprintf(compiler, sizeof(compiler), "%s%s", *cubin->release ? cubin->release : "nvcc",
		 cubin->is_unoptimized ? " -G" : " -lineinfo");
	uint64_t last_number = 0;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(lines, i);
		Dwarf_Addr address = 0;
		GElf_Sym symbol;
		if (dwarf_lineaddr(line, &address) || address >> 32 == last_number)
			continue;
		last_number = address >> 32;
		if (last_number > INT32_MAX ||
		    !gelf_getsym(cubin->symbols, (int)last_number, &symbol))
			continue;
		struct cubin_function function = {
			.symbol = elf_strptr(cubin->elf, cubin->names_index, symbol.st_name),
			.file = dwarf_linesrc(line, NULL, NULL),
			.is_unoptimized = cubin->is_unoptimized,
			.compiler = compiler,
		};
		dwarf_lineno(line, &function.line);
		if (function.symbol)
			TRY(visit(context, &function));
	}
	return NULL;
}

struct err *cubin_read(void *image, size_t size_bytes, cubin_visitor *visit, void *context)
{
	elf_version(EV_CURRENT);
	AUTO(cubin_release) struct cubin cubin = { .elf = elf_memory(image, size_bytes) };
	if (gelf_getclass(cubin.elf) != ELFCLASS64)
		return err_new(ERR_MALFORMED, "the cubin is not a 64-bit ELF file");
	find_sections(&cubin);
	if (!cubin.symbols || !cubin.lines || !cubin.lines->d_buf)
		return err_new(ERR_NOT_FOUND, "the cubin has no line table");
	relocate(&cubin);

	AUTO(dwarf_release) Dwarf *dwarf = dwarf_begin_elf(cubin.elf, DWARF_C_READ, NULL);
	Dwarf_CU *unit = NULL;
	for (Dwarf_Off offset = 0; dwarf;) {
		Dwarf_Lines *lines = NULL;
		size_t count = 0;
		int status =
			dwarf_next_lines(dwarf, offset, &offset, &unit, NULL, NULL, &lines, &count);
		if (status > 0)
			return NULL;
		if (status < 0)
			break;
		TRY(visit_lines(&cubin, lines, count, visit, context));
	}
	return err_new(ERR_MALFORMED, "the cubin's line table is unreadable: %s", dwarf_errmsg(-1));
}
