#include "present/sheet.h"

#include <stdarg.h>

#include "base/mem.h"

enum { GAP = 2, MIN_TEXT_WIDTH = 12 };

void sheet_column(struct sheet *sheet, enum sheet_kind kind, const char *title)
{
	err_keep_first(&sheet->err, vec_push(&sheet->columns, (struct sheet_column){ kind, 0 }));
	sheet_cell(sheet, "%s", title);
}

void sheet_cell(struct sheet *sheet, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&sheet->arena, format, arguments);
	va_end(arguments);
	err_keep_first(&sheet->err, text ? vec_push(&sheet->cells, text) : err_no_memory());
}

void sheet_brief(struct sheet *sheet, struct brief brief)
{
	sheet_cell(sheet, "%s", brief.text);
}

static void measure(struct sheet *sheet, int indent)
{
	size_t count = sheet->columns.count;
	int total = -GAP;
	for (size_t column = 0; column < count; column++) {
		int width = 0;
		for (size_t at = count + column; at < sheet->cells.count; at += count)
			width = MAX(width, text_width(sheet->cells.items[at]));
		if (sheet->text_limit && sheet->columns.items[column].kind == SHEET_TEXT)
			width = MIN(width, sheet->text_limit);
		width += column ? 0 : indent;
		if (width || sheet->cells.count == count)
			width = MAX(width, text_width(sheet->cells.items[column]));
		sheet->columns.items[column].width = width;
		total += width ? width + GAP : 0;
	}
	for (int page = text_page_width(sheet->out); total > page; total--) {
		struct sheet_column *widest = NULL;
		VEC_FOR(column, &sheet->columns)
			if (column->kind == SHEET_TEXT &&
			    (!widest || column->width > widest->width))
				widest = column;
		if (!widest || widest->width <= MIN_TEXT_WIDTH)
			return;
		widest->width--;
	}
}

static void print_row(const struct sheet *sheet, const char *const *cells, int indent)
{
	size_t end = sheet->columns.count;
	while (end > 1 && (!sheet->columns.items[end - 1].width || !*cells[end - 1]))
		end--;
	fprintf(sheet->out, "%*s", indent, "");
	for (size_t i = 0; i < end; i++) {
		int width = sheet->columns.items[i].width - (i ? 0 : indent);
		if (!width)
			continue;
		int spare = width - text_width(cells[i]);
		bool is_number = sheet->columns.items[i].kind == SHEET_NUMBER;
		fprintf(sheet->out, "%*s", (i ? GAP : 0) + (is_number ? spare : 0), "");
		if (is_number || (i + 1 == end && spare >= 0))
			text_put(sheet->out, cells[i]);
		else
			text_put_fitted(sheet->out, cells[i], width);
	}
}

struct err *sheet_print(struct sheet *sheet, bool indents)
{
	TRY(TAKE(sheet->err));
	measure(sheet, indents ? GAP : 0);
	for (size_t at = 0; at < sheet->cells.count; at += sheet->columns.count) {
		fputs(at ? "" : text_ink(sheet->out, INK_BOLD), sheet->out);
		print_row(sheet, sheet->cells.items + at, at && indents ? GAP : 0);
		fprintf(sheet->out, "%s\n", at ? "" : text_ink(sheet->out, INK_PLAIN));
	}
	return NULL;
}

void sheet_deinit(struct sheet *sheet)
{
	arena_deinit(&sheet->arena);
	vec_deinit(&sheet->columns);
	vec_deinit(&sheet->cells);
	err_free(TAKE(sheet->err));
}
