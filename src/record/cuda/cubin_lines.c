#include "record/cuda/cubin_lines.h"

#include <dwarf.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>

#include "base/search.h"

enum { NVIDIA_INLINED_CALL = 144, NVIDIA_SET_FUNCTION_NAME = 145 };

struct parts {
	Elf *elf;
	struct cursor symbols, names, table, strings;
	struct map targets; /* by place in the table: the section << 32 | the offset in it */
	size_t table_index;
};

/* One unit of the line table, and the state of its program. */
struct unit {
	struct cursor program, argument_counts;
	uint8_t step, line_range, opcode_base;
	int8_t line_base;
	uint32_t strings_offset;
	VEC(const char *) files;

	uint64_t file, caller, name;
	uint32_t section, offset, line;
	size_t first_row; /* of this sequence */
};

static void parts_release(struct parts *parts)
{
	map_deinit(&parts->targets);
	elf_end(parts->elf);
}

static void unit_release(struct unit *unit)
{
	vec_deinit(&unit->files);
}

static struct cursor bytes_of(Elf_Scn *section)
{
	const Elf_Data *data = elf_rawdata(section, NULL);
	return cursor_over(data ? data->d_buf : NULL, data ? data->d_size : 0);
}

static const char *text_at(struct cursor texts, uint64_t offset)
{
	cursor_take(&texts, offset);
	return cursor_text(&texts);
}

static Elf64_Sym symbol_at(const struct parts *parts, uint64_t index)
{
	struct cursor symbols = parts->symbols;
	Elf64_Sym symbol;
	cursor_take(&symbols, index * sizeof(symbol));
	cursor_read(&symbols, sizeof(symbol), &symbol);
	return symbol;
}

static struct err *open_parts(struct parts *parts, void *image, size_t size_bytes)
{
	parts->symbols = parts->names = parts->table = parts->strings = cursor_over(NULL, 0);
	elf_version(EV_CURRENT);
	parts->elf = elf_memory(image, size_bytes);
	size_t names_index = 0;
	if (gelf_getclass(parts->elf) != ELFCLASS64 || elf_getshdrstrndx(parts->elf, &names_index))
		return err_new(ERR_MALFORMED, "the cubin is not a 64-bit ELF file");
	for (Elf_Scn *section = NULL; (section = elf_nextscn(parts->elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(parts->elf, names_index, header.sh_name)
					   : NULL;
		if (name && header.sh_type == SHT_SYMTAB) {
			parts->symbols = bytes_of(section);
			parts->names = bytes_of(elf_getscn(parts->elf, header.sh_link));
		} else if (name && !strcmp(name, ".debug_line")) {
			parts->table = bytes_of(section);
			parts->table_index = elf_ndxscn(section);
		} else if (name && !strcmp(name, ".debug_str")) {
			parts->strings = bytes_of(section);
		}
	}
	return NULL;
}

static struct err *read_symbols(struct cubin_lines *lines, const struct parts *parts)
{
	for (uint32_t i = 1; i < cursor_left(&parts->symbols) / sizeof(Elf64_Sym); i++) {
		Elf64_Sym symbol = symbol_at(parts, i);
		if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size && !symbol.st_value)
			TRY(vec_push(&lines->symbols,
				     (struct cubin_symbol){
					     text_at(parts->names, symbol.st_name), i,
					     symbol.st_shndx,
					     bytes_of(elf_getscn(parts->elf, symbol.st_shndx)) }));
	}
	return NULL;
}

static struct err *read_targets(struct parts *parts)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(parts->elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_info != parts->table_index ||
		    (header.sh_type != SHT_REL && header.sh_type != SHT_RELA))
			continue;
		for (struct cursor entries = bytes_of(section); cursor_left(&entries);) {
			uint64_t place = cursor_u64(&entries);
			Elf64_Sym symbol = symbol_at(parts, ELF64_R_SYM(cursor_u64(&entries)));
			symbol.st_value += header.sh_type == SHT_RELA ? cursor_u64(&entries) : 0;
			TRY(map_put(&parts->targets, place,
				    map_key_pair(symbol.st_shndx, symbol.st_value)));
		}
	}
	return NULL;
}

static struct err *read_files(struct cubin_lines *lines, struct unit *unit, struct cursor *header)
{
	AUTO(vec_deinit) VEC(const char *) folders = { 0 };
	for (const char *folder; *(folder = cursor_text(header));)
		TRY(vec_push(&folders, folder));
	for (const char *name; *(name = cursor_text(header));) {
		uint64_t folder = cursor_uleb(header) - 1;
		cursor_uleb(header);
		cursor_uleb(header);
		bool is_whole = *name == '/' || folder >= folders.count;
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "%s%s%s", is_whole ? "" : folders.items[folder],
			 is_whole ? "" : "/", name);
		uint32_t number = 0;
		TRY(pool_intern(&lines->paths, path, strlen(path), &number));
		TRY(vec_push(&unit->files, pool_get(&lines->paths, number)));
	}
	return NULL;
}

static struct err *read_header(struct cubin_lines *lines, struct cursor *table, struct unit *unit)
{
	unit->program = cursor_slice(table, cursor_u32(table));
	unsigned version = cursor_u16(&unit->program);
	struct cursor header = cursor_slice(&unit->program, cursor_u32(&unit->program));
	unit->step = cursor_u8(&header);
	cursor_take(&header, version == 4 ? 2 : 1);
	unit->line_base = (int8_t)cursor_u8(&header);
	unit->line_range = cursor_u8(&header);
	unit->opcode_base = cursor_u8(&header);
	unit->argument_counts = cursor_slice(&header, unit->opcode_base - 1);
	TRY(read_files(lines, unit, &header));
	if (header.failed || version < 2 || version > 4 || !unit->line_range)
		return err_new(ERR_MALFORMED, "the cubin's line table (version %u) is unreadable",
			       version);
	unit->strings_offset = cursor_u32(&header);
	return NULL;
}

static void start_sequence(const struct cubin_lines *lines, struct unit *unit)
{
	unit->file = unit->line = 1;
	unit->caller = unit->name = unit->section = unit->offset = 0;
	unit->first_row = lines->rows.count;
}

static struct err *add_row(struct cubin_lines *lines, const struct parts *parts,
			   const struct unit *unit)
{
	struct cubin_line row = { .section = unit->section, .offset = unit->offset };
	if (unit->file - 1 < unit->files.count) {
		row.file = unit->files.items[unit->file - 1];
		row.line = unit->line;
	}
	/* A caller comes first, so no chain is a cycle. */
	if (unit->caller && unit->caller <= lines->rows.count - unit->first_row) {
		row.caller = unit->first_row + unit->caller;
		row.inlined = text_at(parts->strings, unit->strings_offset + unit->name);
	}
	return vec_push(&lines->rows, row);
}

static struct err *run_extended(struct cubin_lines *lines, const struct parts *parts,
				struct unit *unit)
{
	struct cursor arguments = cursor_slice(&unit->program, cursor_uleb(&unit->program));
	uint8_t opcode = cursor_u8(&arguments);
	if (opcode == DW_LNE_end_sequence) {
		unit->line = 0;
		TRY(add_row(lines, parts, unit));
		start_sequence(lines, unit);
	} else if (opcode == DW_LNE_set_address) {
		uint64_t target = map_get(&parts->targets, arguments.at - parts->table.at);
		unit->section = target >> 32;
		unit->offset = target + cursor_u32(&arguments);
	} else if (opcode == NVIDIA_INLINED_CALL) {
		unit->caller = cursor_uleb(&arguments);
		unit->name = cursor_uleb(&arguments);
	} else if (opcode == NVIDIA_SET_FUNCTION_NAME) {
		unit->name = cursor_uleb(&arguments);
	}
	return NULL;
}

static struct err *run_opcode(struct cubin_lines *lines, const struct parts *parts,
			      struct unit *unit, uint8_t opcode)
{
	if (opcode >= unit->opcode_base) {
		unsigned special = opcode - unit->opcode_base;
		unit->offset += special / unit->line_range * unit->step;
		unit->line += unit->line_base + special % unit->line_range;
		return add_row(lines, parts, unit);
	}
	switch (opcode) {
	case 0:
		return run_extended(lines, parts, unit);
	case DW_LNS_copy:
		return add_row(lines, parts, unit);
	case DW_LNS_advance_pc:
		unit->offset += cursor_uleb(&unit->program) * unit->step;
		break;
	case DW_LNS_advance_line:
		unit->line += (uint32_t)cursor_sleb(&unit->program);
		break;
	case DW_LNS_set_file:
		unit->file = cursor_uleb(&unit->program);
		break;
	case DW_LNS_const_add_pc:
		unit->offset += (255 - unit->opcode_base) / unit->line_range * unit->step;
		break;
	case DW_LNS_fixed_advance_pc:
		unit->offset += cursor_u16(&unit->program);
		break;
	default:
		for (unsigned left = unit->argument_counts.at[opcode - 1]; left; left--)
			cursor_uleb(&unit->program);
	}
	return NULL;
}

static struct err *read_unit(struct cubin_lines *lines, const struct parts *parts,
			     struct cursor *table)
{
	AUTO(unit_release) struct unit unit = { 0 };
	TRY(read_header(lines, table, &unit));
	start_sequence(lines, &unit);
	while (cursor_left(&unit.program))
		TRY(run_opcode(lines, parts, &unit, cursor_u8(&unit.program)));
	return NULL;
}

static uint64_t place_of(const struct cubin_line *row)
{
	return map_key_pair(row->section, row->offset);
}

/* Of the rows at one place the last counts, unless it only ends the sequence before. */
static int compare_rows(const void *left, const void *right)
{
	const struct cubin_line *a = *(struct cubin_line *const *)left,
				*b = *(struct cubin_line *const *)right;
	if (place_of(a) != place_of(b))
		return COMPARE(place_of(a), place_of(b));
	return !a->line != !b->line ? COMPARE(a->line, b->line) : COMPARE(a, b);
}

struct err *cubin_lines_read_symbols(struct cubin_lines *lines, void *image, size_t size_bytes)
{
	AUTO(parts_release) struct parts parts = { 0 };
	TRY(open_parts(&parts, image, size_bytes));
	return read_symbols(lines, &parts);
}

struct err *cubin_lines_read(struct cubin_lines *lines, void *image, size_t size_bytes)
{
	AUTO(parts_release) struct parts parts = { 0 };
	TRY(open_parts(&parts, image, size_bytes));
	TRY(read_symbols(lines, &parts));
	TRY(read_targets(&parts));
	for (struct cursor table = parts.table; cursor_left(&table);)
		TRY(read_unit(lines, &parts, &table));
	VEC_FOR(row, &lines->rows)
		TRY(vec_push(&lines->sorted, row));
	vec_sort(&lines->sorted, compare_rows);
	return NULL;
}

size_t cubin_lines_chain(const struct cubin_lines *lines, uint32_t section, uint32_t offset,
			 const struct cubin_line *chain_out[CUBIN_MAX_INLINE_DEPTH])
{
	size_t low = SEARCH(lines->sorted.count, i,
			    place_of(lines->sorted.items[i]) <= map_key_pair(section, offset));
	const struct cubin_line *row = low ? lines->sorted.items[low - 1] : NULL;
	if (!row || row->section != section || !row->line)
		return 0;
	size_t depth = 1;
	for (const struct cubin_line *at = row; at->caller; at = &lines->rows.items[at->caller - 1])
		depth++;
	/* Too deep a chain loses its innermost part. */
	for (size_t level = depth; level--;) {
		if (level < CUBIN_MAX_INLINE_DEPTH)
			chain_out[level] = row;
		row = level ? &lines->rows.items[row->caller - 1] : NULL;
	}
	return MIN(depth, CUBIN_MAX_INLINE_DEPTH);
}

void cubin_lines_deinit(struct cubin_lines *lines)
{
	vec_deinit(&lines->symbols);
	vec_deinit(&lines->rows);
	vec_deinit(&lines->sorted);
	pool_deinit(&lines->paths);
}
