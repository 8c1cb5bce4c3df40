/*
 * A table for the terminal, with aligned columns. Start with `{ .out = stream }`, add the columns,
 * then the cells row by row. Running out of memory shows when it is printed.
 */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "present/text.h"

/* Text is aligned left, and is cut if the page is narrow; numbers are aligned right. */
enum sheet_kind { SHEET_TEXT, SHEET_NUMBER };

struct sheet_column {
	enum sheet_kind kind;
	int width;
};

struct sheet {
	FILE *out;
	int text_limit; /* if not 0, wider text is cut on any page */
	struct arena arena;
	VEC(struct sheet_column) columns;
	VEC(const char *) cells; /* the first row is the titles */
	struct err *err;
};

void sheet_column(struct sheet *sheet, enum sheet_kind kind, const char *title);
PRINTF_LIKE(2) void sheet_cell(struct sheet *sheet, const char *format, ...);
void sheet_brief(struct sheet *sheet, struct brief brief);

/* Rows after the titles are indented if `indents`. A column with no text in any row is left out. */
MUST_USE struct err *sheet_print(struct sheet *sheet, bool indents);

void sheet_deinit(struct sheet *sheet);
