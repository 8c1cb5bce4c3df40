/*
 * Functions, inlining and lines from DWARF. Compile units are indexed by their own ranges, as
 * clang writes no .debug_aranges, and each is read when an address first falls into it.
 */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/extent.h"

struct debug_info;

/* Results last until debug_info_forget(). A text is NULL, and a line 0, if it is unknown. */
struct debug_function {
	const char *name;
	bool is_bare; /* see `struct die_name` */
	const char *file;
	uint32_t line;
};

struct debug_body {
	const struct debug_function *function; /* NULL if only the compile unit is known */
	struct extent extent;		       /* the part that holds the address */
	const char *compiler;
	bool is_unoptimized;
	bool lacks_split_file;
};

/* A function's code, put into another at a call. */
struct debug_inline {
	const struct debug_function *function;
	const char *call_file;
	uint32_t call_line;
};

/* The files must outlive it. `debug` may be `program`, and `shared` may be closed. */
MUST_USE struct err *debug_info_open(const struct elf_file *program, struct elf_file *debug,
				     struct elf_file *shared, struct debug_info **info_out);

/* Accepts NULL. */
void debug_info_close(struct debug_info *info);

MUST_USE struct err *debug_info_body(struct debug_info *info, uint64_t address,
				     struct debug_body *body_out);

/* Outermost first. Of a longer chain, gives the innermost `capacity`. */
MUST_USE struct err *debug_info_inlines(struct debug_info *info, uint64_t address, size_t capacity,
					struct debug_inline *inlines_out, size_t *count_out);

/* The innermost place. */
MUST_USE struct err *debug_info_line(struct debug_info *info, uint64_t address,
				     const char **file_out, uint32_t *line_out);

/* The memory that debug_info_forget() would free, roughly. */
size_t debug_info_cache_bytes(const struct debug_info *info);
void debug_info_forget(struct debug_info *info);
