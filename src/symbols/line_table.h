/*
 * One compile unit's table of files and lines, DWARF 2 to 5.
 *
 * libdw sorts the rows of all sequences together. Linkers leave the sequences of discarded
 * functions at address 0, where long ones overlap real code and would lend it their lines. So the
 * table is read here, which also makes it several times smaller and lets it be freed.
 */
#pragma once

#include "base/arena.h"
#include "symbols/elf_file.h"
#include "symbols/extent.h"

struct line_file {
	const char *folder, *name;
	const char *path; /* made on first use */
};

struct line_row {
	uint64_t address;
	uint32_t file, line;
};

struct line_sequence {
	struct extent extent;
	size_t first, count; /* in `rows` */
};

struct line_table {
	const char *build_folder;
	unsigned version;
	VEC(struct line_file) files;
	VEC(struct line_row) rows;
	VEC(struct line_sequence) sequences;

	struct cursor program; /* what is still to be run */
	const uint8_t *operand_counts;
	uint8_t address_step, line_range, opcode_base;
	int8_t line_base;
};

/* Reads the files into a zeroed table. A damaged table has no files or rows. */
MUST_USE struct err *line_table_init(struct line_table *table, const struct elf_file *debug,
				     uint64_t offset, const char *build_folder);

/* Reads the rows, once, keeping the sequences that lie in the code of `program`. */
MUST_USE struct err *line_table_run(struct line_table *table, const struct elf_file *program);

const struct line_row *line_table_find(const struct line_table *table, uint64_t address);

/* A file's path without "." and "..", made in `arena`; NULL if there is no such file. */
MUST_USE struct err *line_table_path(struct arena *arena, struct line_table *table, uint64_t index,
				     const char **path_out);

void line_table_deinit(struct line_table *table);
