#include "present/python_listing.h"

#include "present/sheet.h"

enum { WHOLE_LINES = 60 };

static int compare_lines(const void *left, const void *right)
{
	return COMPARE(((const struct listed_line *)left)->line,
		       ((const struct listed_line *)right)->line);
}

static size_t indentation(const char *text)
{
	return strspn(text, " \t");
}

/* The body goes on past its last line with a cost for as long as the stored text is indented. */
static uint32_t find_end(const struct listing *listing, const struct function_row *function,
			 uint32_t last)
{
	const char *head = listing_source(listing, function->file, function->line), *text;
	if (!head || *model_text(listing->model, function->name) == '<')
		return last;
	for (uint32_t at = last + 1; (text = listing_source(listing, function->file, at)); at++) {
		if (!text[indentation(text)])
			continue;
		if (indentation(text) <= indentation(head))
			break;
		last = at;
	}
	return last;
}

static void add_line(struct sheet *sheet, const struct listing *listing,
		     const struct listed_line *line, bool follows_gap)
{
	const char *text = listing_source(listing, line->file, line->line);
	sheet_cell(sheet, "%s%u", follows_gap ? "… " : "", line->line);
	sheet_cell(sheet, "%s",
		   line->self_ns ? text_share(line->self_ns, listing->total_ns).text : "");
	sheet_cell(sheet, "%s",
		   line->callee_ns ? text_share(line->callee_ns, listing->total_ns).text : "");
	sheet_cell(sheet, "%s", line->gpu_ns ? text_duration(line->gpu_ns).text : "");
	sheet_cell(sheet, "%s", text ? text_untabbed(&sheet->arena, text) : "");
}

struct err *python_listing_print(FILE *out, const struct listing *listing, bool shows_all)
{
	const struct function_row *function = model_function(listing->model, listing->routine);
	AUTO(vec_deinit) VEC(struct listed_line) costs = { 0 };
	TRY(vec_append(&costs, listing->lines.items, listing->lines.count));
	if (!costs.count)
		return NULL;
	vec_sort(&costs, compare_lines);
	uint32_t first = MIN((uint32_t)function->line, costs.items[0].line);
	uint32_t last = find_end(listing, function, costs.items[costs.count - 1].line);
	shows_all |= last - first < WHOLE_LINES;

	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_NUMBER, "line");
	sheet_column(&sheet, SHEET_NUMBER, "self");
	sheet_column(&sheet, SHEET_NUMBER, "in callees");
	sheet_column(&sheet, SHEET_NUMBER, "GPU");
	sheet_column(&sheet, SHEET_TEXT, "");
	const struct listed_line *next = costs.items, *end = costs.items + costs.count;
	for (uint64_t at = first, shown = first - 1; at <= last; at++) {
		struct listed_line line = { .file = function->file, .line = at };
		bool has_cost = next < end && next->line <= at;
		bool is_near = (next < end && next->line == at + 1) ||
			       (next > costs.items && next[-1].line + 1 == at);
		if (has_cost) {
			line = *next++;
		} else if (!listing_source(listing, line.file, line.line)) {
			/* Numbers come from the file, and may lie far apart. */
			at = at - shown > listing->texts.count && next < end ? next->line - 1 : at;
			continue;
		} else if (!shows_all && !is_near && at != first) {
			continue;
		}
		add_line(&sheet, listing, &line, (uint32_t)(shown + 1) != at);
		shown = at;
	}
	fputc('\n', out);
	return sheet_print(&sheet, false);
}
