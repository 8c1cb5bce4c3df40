/* The comparison for a terminal, or the same as Markdown. */
#include <inttypes.h>
#include <math.h>

#include "base/io.h"
#include "present/diff/diff.h"
#include "present/sheet.h"

/* Unless all rows are asked for, one is shown if it moved by this part of its table's amount. */
#define LEAST_SHOWN 0.005

enum { SHOWN_KERNELS = 3, SHOWN_NOISE = 3, SOURCE_BYTES = 48, COMMAND_BYTES = 100 };

struct page {
	FILE *out;
	const struct diff *diff;
	const struct diff_options *options;
	struct arena arena;
};

/* In Markdown, users' text must not become markup. */
static void put(const struct page *page, const char *text)
{
	if (!page->options->as_markdown) {
		text_put(page->out, text);
		return;
	}
	AUTO(arena_deinit) struct arena arena = { 0 };
	while (*text) {
		size_t plain = strcspn(text, "\\`*_[]<>|&~$@#!");
		const char *part = arena_copy(&arena, text, plain);
		text_put(page->out, part ? part : "");
		text += plain;
		if (*text)
			fprintf(page->out, "\\%c", *text++);
	}
}

static void put_line(const struct page *page, const char *start, const char *text, const char *end)
{
	fputs(start, page->out);
	put(page, text);
	fprintf(page->out, "%s\n", end);
}

static void put_strong(const struct page *page, enum ink ink, const char *text)
{
	bool as_markdown = page->options->as_markdown;
	fputc('\n', page->out);
	put_line(page, as_markdown ? "**" : text_ink(page->out, ink), text,
		 as_markdown ? "**" : text_ink(page->out, INK_PLAIN));
}

static struct err *put_sheet(const struct page *page, struct sheet *sheet)
{
	size_t width = sheet->columns.count;
	TRY(TAKE(sheet->err));
	if (sheet->cells.count == width)
		return NULL;
	fputc('\n', page->out);
	if (!page->options->as_markdown)
		return sheet_print(sheet, true);
	for (size_t at = 0; at < sheet->cells.count; at++) {
		fputs("| ", page->out);
		put(page, sheet->cells.items[at]);
		fputs((at + 1) % width ? " " : " |\n", page->out);
		if (at + 1 != width)
			continue;
		VEC_FOR(column, &sheet->columns)
			fputs(column->kind == SHEET_NUMBER ? "|--:" : "|---", page->out);
		fputs("|\n", page->out);
	}
	return NULL;
}

static void print_side(const struct page *page, enum side side)
{
	const struct diff_side *own = &page->diff->sides[side];
	fprintf(page->out, page->options->as_markdown ? "- %c: " : "%c  ", diff_letter(side));
	put(page, own->summary->model->path);
	size_t length = 0;
	VEC_FOR(word, &own->summary->arguments) {
		fputs(length ? " " : page->options->as_markdown ? ", of " : "    ", page->out);
		bool is_cut = length && length + strlen(*word) > COMMAND_BYTES;
		put(page, is_cut ? "…" : *word);
		length += strlen(*word) + 1;
		if (is_cut)
			break;
	}
	if (own->runs > 1)
		fprintf(page->out, page->options->as_markdown ? ", %zu runs" : "    %zu runs",
			own->runs);
	fputc('\n', page->out);
}

static void print_causes(const struct page *page)
{
	const struct diff *diff = page->diff;
	const char *indent = page->options->as_markdown ? "" : "  ";
	put_strong(page, INK_BOLD,
		   diff->causes.count > 1 ? "Why they differ, likeliest first" : "Why they differ");
	fputs(page->options->as_markdown ? "\n" : "", page->out);
	if (*diff_code_text(diff))
		put_line(page, indent, diff_code_text(diff),
			 page->options->as_markdown ? "\n" : "");
	for (size_t i = 0; i < diff->causes.count; i++) {
		const struct diff_cause *cause = &diff->causes.items[i];
		if (page->options->limit && i == page->options->limit) {
			fprintf(page->out, "%s… and %zu more; --limit 0 shows all\n", indent,
				diff->causes.count - i);
			break;
		}
		fprintf(page->out, "%s%zu. ", indent, i + 1);
		put(page, cause->text);
		if (cause->share >= 0.005)
			fprintf(page->out, " (%.0f%% of the change is there)", 100 * cause->share);
		fputc('\n', page->out);
	}
}

static void add_place(struct sheet *sheet, const struct diff_row *row)
{
	const struct diff_cell *a = &row->cells[BEFORE], *b = &row->cells[AFTER],
			       *shown = b->file ? b : a;
	if (!shown->file)
		sheet_cell(sheet, "%s", "");
	else if (row->table != DIFF_FUNCTIONS && a->file && b->file && a->line != b->line)
		sheet_cell(sheet, "%s:%" PRId64 "→%" PRId64, io_base_name(b->file), a->line,
			   b->line);
	else
		sheet_cell(sheet, "%s:%" PRId64, io_base_name(shown->file), shown->line);
}

static void add_remark(struct sheet *sheet, const struct diff_row *row)
{
	const struct diff_cell *a = &row->cells[BEFORE], *b = &row->cells[AFTER];
	const char *source = b->source ? b->source : a->source;
	if (source) {
		int length = (int)strnlen(source, SOURCE_BYTES);
		while ((source[length] & 0xc0) == 0x80 && length)
			length--;
		sheet_cell(sheet, "%s%.*s%s", row->is_edited ? "(edited) " : "", length,
			   text_untabbed(&sheet->arena, source), source[length] ? "…" : "");
		return;
	}
	const char *things = row->table == DIFF_KERNELS	    ? "launches"
			     : row->table == DIFF_COPIES    ? "copies"
			     : row->table == DIFF_MPI_CALLS ? "calls"
			     : row->table == DIFF_RANGES    ? "ranges"
							    : NULL;
	if (things && llround(a->extra) != llround(b->extra))
		sheet_cell(sheet, "%s → %s %s", text_count(llround(a->extra)).text,
			   text_count(llround(b->extra)).text, things);
	else
		sheet_cell(sheet, "%s", "");
}

static void add_row(const struct page *page, struct sheet *sheet, const struct diff_row *row)
{
	const struct contrast *contrast = &row->contrast;
	double change = contrast_change(contrast);
	sheet_cell(sheet, "%s", diff_row_title(page->diff, row));
	add_place(sheet, row);
	sheet_brief(sheet, diff_amount(row->unit, contrast->before));
	sheet_brief(sheet, diff_amount(row->unit, contrast->after));
	sheet_cell(sheet, "%s%s",
		   change > 0	? "+"
		   : change < 0 ? "-"
				: "",
		   diff_amount(row->unit, change).text);
	sheet_brief(sheet, diff_ratio(contrast));
	sheet_cell(sheet, "%s", contrast->verdict == VERDICT_NOISE && change ? "noise" : "");
	add_remark(sheet, row);
}

static bool is_worth_showing(const struct page *page, const struct diff_row *row, double whole)
{
	const struct diff_row *wall = diff_total(page->diff, TOTAL_WALL);
	if (row->table == DIFF_TOTALS)
		return strcmp(row->name, TOTAL_OWN_WALL) != 0 || !wall ||
		       fmax(wall->contrast.before - row->contrast.before,
			    wall->contrast.after - row->contrast.after) >
			       LEAST_SHOWN * wall->contrast.before;
	/* Waits and calls matter only if they are a fair part of the run. */
	if (wall && (row->table == DIFF_WAITS || row->table == DIFF_MPI_CALLS))
		whole = 4 * fmax(wall->contrast.before, wall->contrast.after);
	return !page->options->limit || fabs(contrast_change(&row->contrast)) > LEAST_SHOWN * whole;
}

static struct err *print_table(const struct page *page, enum diff_table table, const char *title)
{
	const struct diff_rows *rows = &page->diff->tables[table];
	double before = 0, after = 0;
	VEC_FOR(row, rows) {
		before += (*row)->contrast.before;
		after += (*row)->contrast.after;
	}
	AUTO(sheet_deinit) struct sheet sheet = { .out = page->out };
	const char *const titles[] = { title, "", ">A", ">B", ">change", ">", "", "" };
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(&sheet, i && *titles[i] == '>' ? SHEET_NUMBER : SHEET_TEXT,
			     titles[i] + (i && *titles[i] == '>'));
	size_t shown = 0, noisy = 0, limit = table == DIFF_TOTALS ? 0 : page->options->limit;
	VEC_FOR(row, rows) {
		if (!is_worth_showing(page, *row, fmax(before, after)) ||
		    (limit && (*row)->contrast.verdict == VERDICT_NOISE && noisy++ >= SHOWN_NOISE))
			continue;
		if (!limit || shown++ < limit)
			add_row(page, &sheet, *row);
	}
	return put_sheet(page, &sheet);
}

static struct err *print_kernels(struct page *page)
{
	size_t shown = 0;
	VEC_FOR(pair, &page->diff->kernels) {
		AUTO(vec_deinit) struct kernel_facts facts = { 0 };
		AUTO(sheet_deinit) struct sheet sheet = { .out = page->out };
		TRY(diff_kernel_facts(&page->arena, pair, &facts));
		if (facts.count && page->options->limit && shown++ == SHOWN_KERNELS) {
			fputs("\nMore kernels changed; --limit 0 shows all.\n", page->out);
			break;
		}
		const char *title = arena_printf(&page->arena, "Kernel %s", pair->row->name);
		sheet_column(&sheet, SHEET_TEXT, title ? title : "");
		sheet_column(&sheet, SHEET_NUMBER, "A");
		sheet_column(&sheet, SHEET_NUMBER, "B");
		VEC_FOR(fact, &facts) {
			sheet_cell(&sheet, "%s", fact->subject);
			sheet_cell(&sheet, "%s", fact->values[BEFORE]);
			sheet_cell(&sheet, "%s", fact->values[AFTER]);
		}
		TRY(put_sheet(page, &sheet));
	}
	return NULL;
}

static struct err *print_tables(struct page *page)
{
	const struct diff *diff = page->diff;
	const char *weight = diff->event		     ? diff->event
			     : diff->code_unit == DIFF_SHARE ? "share"
							     : "CPU time";
	const char *titles[DIFF_MODULES] = {
		[DIFF_TOTALS] = "In all",
		[DIFF_SPLIT] = "Where the time went",
		[DIFF_KERNELS] = "GPU kernels",
		[DIFF_KERNEL_LINES] = "Kernels' lines, instructions a launch",
		[DIFF_COPIES] = "Copies",
		[DIFF_MPI_CALLS] = "MPI calls, of the mean rank",
		[DIFF_FUNCTIONS] = arena_printf(&page->arena, "Functions, own %s", weight),
		[DIFF_LINES] = arena_printf(&page->arena, "Lines, own %s", weight),
		[DIFF_RANGES] = "Ranges, with those inside them",
		[DIFF_CLASSES] = "Kinds of instruction",
		[DIFF_WAITS] = "Waits, summed over threads",
	};
	for (enum diff_table table = 0; table < DIFF_MODULES; table++) {
		TRY(titles[table] ? print_table(page, table, titles[table]) : err_no_memory());
		if (table == DIFF_KERNELS)
			TRY(print_kernels(page));
	}
	return NULL;
}

static void print_gate(struct page *page)
{
	const struct diff_gate *gate = &page->options->gate;
	if (gate->total)
		put_strong(page, gate->result == GATE_FAILED ? INK_HOT : INK_BOLD,
			   diff_gate_text(&page->arena, page->diff, gate));
}

static struct err *print(struct page *page)
{
	const struct diff *diff = page->diff;
	bool as_markdown = page->options->as_markdown;
	if (as_markdown) {
		fputs("### Warpline: B against A\n", page->out);
		print_gate(page);
		fputc('\n', page->out);
	}
	print_side(page, BEFORE);
	print_side(page, AFTER);
	print_causes(page);
	if (diff_headline(diff))
		put_strong(page, INK_BOLD, diff_verdict(&page->arena, diff));
	TRY(print_tables(page));
	fputs(diff->notes.count ? "\n" : "", page->out);
	VEC_FOR(note, &diff->notes)
		put_line(page, as_markdown ? "- Note: " : "Note: ", *note, "");
	if (!as_markdown)
		print_gate(page);
	return NULL;
}

struct err *diff_print(FILE *out, const struct diff *diff, const struct diff_options *options)
{
	struct page page = { out, diff, options, { 0 } };
	struct err *err = print(&page);
	arena_deinit(&page.arena);
	return err;
}
