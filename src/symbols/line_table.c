#include "symbols/line_table.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct header {
	struct cursor bytes;
	bool has_long_offsets;
	const struct elf_file *debug;
	VEC(const char *) folders;
};

static uint64_t read_offset(struct cursor *cursor, bool is_long)
{
	return is_long ? cursor_u64(cursor) : cursor_u32(cursor);
}

/* One field of a DWARF 5 entry: a text, a number, or something to step over. */
static const char *read_field(struct header *header, uint64_t form, uint64_t *number_out)
{
	struct cursor *bytes = &header->bytes;
	*number_out = 0;
	switch (form) {
	case DW_FORM_string:
		return cursor_text(bytes);
	case DW_FORM_strp:
	case DW_FORM_line_strp: {
		const char *name = form == DW_FORM_strp ? ".debug_str" : ".debug_line_str";
		struct cursor texts = elf_section_bytes(elf_file_section(header->debug, name));
		cursor_take(&texts, read_offset(bytes, header->has_long_offsets));
		return cursor_text(&texts);
	}
	case DW_FORM_udata:
		*number_out = cursor_uleb(bytes);
		break;
	case DW_FORM_data1:
		*number_out = cursor_u8(bytes);
		break;
	case DW_FORM_data2:
		*number_out = cursor_u16(bytes);
		break;
	case DW_FORM_data4:
		*number_out = cursor_u32(bytes);
		break;
	case DW_FORM_data8:
		*number_out = cursor_u64(bytes);
		break;
	case DW_FORM_data16:
		cursor_take(bytes, 16);
		break;
	case DW_FORM_block:
		cursor_take(bytes, cursor_uleb(bytes));
		break;
	default:
		cursor_fail(bytes);
	}
	return "";
}

static struct err *add_file(struct line_table *table, const struct header *header, const char *name,
			    uint64_t folder)
{
	struct line_file file = { .name = name, .folder = "" };
	if (folder < header->folders.count)
		file.folder = header->folders.items[folder];
	return vec_push(&table->files, file);
}

static struct err *read_entries(struct line_table *table, struct header *header, bool are_files)
{
	struct cursor *bytes = &header->bytes;
	unsigned field_count = cursor_u8(bytes);
	const struct cursor first_field = *bytes;
	for (unsigned i = 0; i < 2 * field_count; i++)
		cursor_uleb(bytes);

	for (uint64_t left = cursor_uleb(bytes); left && field_count && !bytes->failed; left--) {
		struct cursor fields = first_field;
		const char *name = "";
		uint64_t folder = 0;
		for (unsigned i = 0; i < field_count; i++) {
			uint64_t content = cursor_uleb(&fields), number;
			const char *text = read_field(header, cursor_uleb(&fields), &number);
			name = content == DW_LNCT_path ? text : name;
			folder = content == DW_LNCT_directory_index ? number : folder;
		}
		if (are_files)
			TRY(add_file(table, header, name, folder));
		else
			TRY(vec_push(&header->folders, name));
	}
	return NULL;
}

static struct err *read_files(struct line_table *table, struct header *header)
{
	if (table->version >= 5) {
		TRY(read_entries(table, header, false));
		/* The first folder is where the compiler ran, and the others are relative to it. */
		if (header->folders.count) {
			if (header->folders.items[0][0] == '/' || !table->build_folder[0])
				table->build_folder = header->folders.items[0];
			header->folders.items[0] = "";
		}
		return read_entries(table, header, true);
	}

	/* Before DWARF 5, both lists count from 1. */
	TRY(vec_push(&header->folders, ""));
	TRY(add_file(table, header, "", 0));
	for (const char *name; *(name = cursor_text(&header->bytes));)
		TRY(vec_push(&header->folders, name));
	for (const char *name; *(name = cursor_text(&header->bytes));) {
		TRY(add_file(table, header, name, cursor_uleb(&header->bytes)));
		cursor_uleb(&header->bytes); /* its time */
		cursor_uleb(&header->bytes); /* its size */
	}
	return NULL;
}

struct err *line_table_init(struct line_table *table, const struct elf_file *debug, uint64_t offset,
			    const char *build_folder)
{
	struct cursor section = elf_section_bytes(elf_file_section(debug, ".debug_line"));
	cursor_take(&section, offset);
	uint64_t length = cursor_u32(&section);
	struct header header = { .debug = debug, .has_long_offsets = length == UINT32_MAX };
	struct cursor unit =
		cursor_slice(&section, header.has_long_offsets ? cursor_u64(&section) : length);

	table->build_folder = build_folder ? build_folder : "";
	table->version = cursor_u16(&unit);
	if (table->version >= 5)
		cursor_u16(&unit); /* the sizes of an address and of a segment */
	header.bytes = cursor_slice(&unit, read_offset(&unit, header.has_long_offsets));
	table->address_step = cursor_u8(&header.bytes);
	cursor_take(&header.bytes, table->version >= 4 ? 2 : 1); /* VLIW operations; is_stmt */
	table->line_base = (int8_t)cursor_u8(&header.bytes);
	table->line_range = cursor_u8(&header.bytes);
	table->opcode_base = cursor_u8(&header.bytes);
	table->operand_counts = cursor_take(&header.bytes, table->opcode_base - (size_t)1);
	if (header.bytes.failed || table->version < 2 || table->version > 5 || !table->line_range)
		return NULL;

	struct err *err = read_files(table, &header);
	vec_deinit(&header.folders);
	if (err || header.bytes.failed)
		table->files.count = 0;
	else
		table->program = unit;
	return err;
}

/* Of several rows for one address the last counts, and one that changes nothing is left out. */
static struct err *add_row(struct line_table *table, size_t first, struct line_row row)
{
	if (table->rows.count > first) {
		struct line_row *last = &table->rows.items[table->rows.count - 1];
		if (last->address == row.address)
			*last = row;
		if (last->file == row.file && last->line == row.line)
			return NULL;
	}
	return vec_push(&table->rows, row);
}

static struct err *end_sequence(struct line_table *table, const struct elf_file *program,
				size_t first, uint64_t end)
{
	size_t count = table->rows.count - first;
	uint64_t start = count ? table->rows.items[first].address : 0;
	if (end > start && elf_file_code_end(program, start))
		return vec_push(&table->sequences,
				(struct line_sequence){ { start, end }, first, count });
	table->rows.count = first;
	return NULL;
}

static void run_standard(struct line_table *table, unsigned opcode, struct line_row *row)
{
	struct cursor *code = &table->program;
	switch (opcode) {
	case DW_LNS_advance_pc:
		row->address += cursor_uleb(code) * table->address_step;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)cursor_sleb(code);
		break;
	case DW_LNS_set_file:
		row->file = cursor_uleb(code);
		break;
	case DW_LNS_const_add_pc:
		row->address += (255u - table->opcode_base) / table->line_range *
				(uint64_t)table->address_step;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += cursor_u16(code);
		break;
	default:
		for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
			cursor_uleb(code);
	}
}

struct err *line_table_run(struct line_table *table, const struct elf_file *program)
{
	struct cursor *code = &table->program;
	if (code->at == code->end)
		return NULL;
	const struct line_row initial = { .file = 1, .line = 1 };
	struct line_row row = initial;
	size_t first = 0;
	while (cursor_left(code)) {
		unsigned opcode = cursor_u8(code);
		if (opcode >= table->opcode_base) {
			unsigned step = opcode - table->opcode_base;
			row.address += (uint64_t)(step / table->line_range) * table->address_step;
			row.line += table->line_base + step % table->line_range;
			TRY(add_row(table, first, row));
		} else if (opcode == DW_LNS_copy) {
			TRY(add_row(table, first, row));
		} else if (opcode) {
			run_standard(table, opcode, &row);
		} else {
			struct cursor extended = cursor_slice(code, cursor_uleb(code));
			opcode = cursor_u8(&extended);
			if (opcode == DW_LNE_set_address)
				row.address = read_offset(&extended, cursor_left(&extended) == 8);
			if (opcode != DW_LNE_end_sequence)
				continue;
			TRY(end_sequence(table, program, first, row.address));
			first = table->rows.count;
			row = initial;
		}
	}
	vec_sort(&table->sequences, extent_compare);
	return NULL;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
	const struct line_sequence *sequence = extent_find(&table->sequences, address);
	if (!sequence)
		return NULL;
	const struct line_row *rows = table->rows.items + sequence->first;
	size_t rank = extent_rank_items(rows, sequence->count, sizeof(*rows), address);
	return rank ? &rows[rank - 1] : NULL;
}

/* `clean_out` has room for `path`. */
static void clean_path(const char *path, char *clean_out)
{
	char *to = clean_out;
	if (*path == '/')
		*to++ = '/';
	char *floor = to; /* ".." removes nothing before this */
	while (*(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");
		bool is_parent = length == 2 && !memcmp(path, "..", 2);
		if (is_parent && to > floor) {
			char *slash = memrchr(floor, '/', to - floor);
			to = slash ? slash : floor;
		} else if (length != 1 || *path != '.') {
			if (to > clean_out && to[-1] != '/')
				*to++ = '/';
			to = mempcpy(to, path, length);
			floor = is_parent ? to : floor;
		}
		path += length;
	}
	*to = 0;
}

struct err *line_table_path(struct arena *arena, struct line_table *table, uint64_t index,
			    const char **path_out)
{
	*path_out = NULL;
	struct line_file *file = index < table->files.count ? &table->files.items[index] : NULL;
	if (!file || !file->name[0])
		return NULL;
	if (!file->path) {
		const char *folder = file->name[0] == '/' ? "" : file->folder;
		const char *base =
			file->name[0] == '/' || *folder == '/' ? "" : table->build_folder;
		char joined[PATH_MAX], clean[PATH_MAX], real[PATH_MAX];
		snprintf(joined, sizeof(joined), "%s%s%s%s%s", base, *base ? "/" : "", folder,
			 *folder ? "/" : "", file->name);
		clean_path(joined, clean);
		/* After a symbolic link, ".." leads somewhere else: clang writes /bin/../lib/… */
		bool is_misled = joined[0] == '/' && strstr(joined, "/../") &&
				 access(clean, F_OK) && realpath(joined, real);
		file->path = arena_strdup(arena, is_misled ? real : clean);
	}
	*path_out = file->path;
	return file->path ? NULL : err_no_memory();
}

void line_table_deinit(struct line_table *table)
{
	vec_deinit(&table->files);
	vec_deinit(&table->rows);
	vec_deinit(&table->sequences);
}
