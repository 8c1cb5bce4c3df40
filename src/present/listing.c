#include "present/listing.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/python.h"
#include "base/io.h"
#include "format/keys.h"
#include "present/event_columns.h"
#include "present/mix.h"
#include "present/python_listing.h"
#include "present/tables.h"

enum { HOT_LINES = 8, WINDOW = 60, MARGIN = 6, MAX_GUTTER = 4 };

static bool is_python(const struct listing *listing)
{
	return python_is_function(listing->model, listing->routine);
}

const char *listing_skid(const struct listing *listing)
{
	if (is_python(listing))
		return "Each sample has the very line that was running.";
	if (listing->lead)
		return "None: the counts are exact.";
	if (strcmp(model_fact_text(listing->model, FACT_SAMPLER), SAMPLER_CYCLES) == 0)
		return "A cycle sample lands a few instructions after its cause, at times tens. "
		       "Trust the shares of "
		       "loops; for a hot instruction or line, look just above it.";
	return "A timer sample lands on the instruction after the one that held the CPU up. Trust "
	       "the shares of "
	       "loops; for a hot instruction or line, look just above it.";
}

/* A time, or a count of the lead event. */
static struct brief amount(const struct listing *listing, int64_t weight)
{
	return listing->lead ? text_count(weight) : text_duration(weight);
}

static void print_title(FILE *out, const struct listing *listing)
{
	const struct model *model = listing->model;
	const struct function_row *function = model_function(model, listing->routine);
	AUTO(arena_deinit) struct arena arena = { 0 };
	fputs(text_ink(out, INK_BOLD), out);
	text_put(out, model_text(model, function->name));
	fprintf(out, "%s    ", text_ink(out, INK_PLAIN));
	if (function->file) {
		text_put(out, table_place(&arena, model,
					  &(struct place){ listing->routine, function->file,
							   function->line }));
		fputs(" in ", out);
	}
	const char *module = model_module_path(model, function->module);
	text_put(out, is_python(listing) ? module : io_base_name(module));
	fprintf(out, "\nself %s, %s of all %s", amount(listing, listing->self_ns).text,
		text_share(listing->self_ns, listing->all_cpu_ns).text,
		model_fact(model, FACT_SIMULATOR) ? "simulated " : "");
	text_put(out, listing->lead ? listing->lead->name : "CPU time");
	fprintf(out, "; with callees %s", amount(listing, listing->total_ns).text);
	if (listing->gpu_ns)
		fprintf(out, "; GPU work under it %s", text_duration(listing->gpu_ns).text);
	fputc('\n', out);
	mix_print_line(out, &listing->mix);
}

static const char *trimmed(const char *text)
{
	return text ? text + strspn(text, " \t") : "";
}

static struct err *print_lines(FILE *out, const struct listing *listing, bool shows_all)
{
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "Hottest lines");
	sheet_column(&sheet, SHEET_NUMBER, "self");
	sheet_column(&sheet, SHEET_NUMBER, "in callees");
	sheet_column(&sheet, SHEET_NUMBER, "GPU");
	struct event_columns columns =
		event_columns_of(listing->model, listing->events, listing->lead);
	event_columns_add_titles(&columns, &sheet);
	sheet_column(&sheet, SHEET_TEXT, "");
	size_t shown = 0;
	VEC_FOR(line, &listing->lines) {
		if (!line->file || (!shows_all && shown == HOT_LINES))
			continue;
		shown++;
		sheet_cell(
			&sheet, "%s",
			table_place(&sheet.arena, listing->model,
				    &(struct place){ listing->routine, line->file, line->line }));
		sheet_brief(&sheet, text_share(line->self_ns, listing->total_ns));
		sheet_cell(&sheet, "%s",
			   line->callee_ns ? text_share(line->callee_ns, listing->total_ns).text
					   : "");
		sheet_cell(&sheet, "%s", line->gpu_ns ? text_duration(line->gpu_ns).text : "");
		event_columns_add_cells(&columns, &sheet, line->events);
		sheet_cell(&sheet, "%s",
			   text_untabbed(&sheet.arena,
					 trimmed(listing_source(listing, line->file, line->line))));
	}
	if (!shown)
		return NULL;
	fputc('\n', out);
	return sheet_print(&sheet, true);
}

/* The instructions to show, and how. */
struct view {
	FILE *out;
	const struct listing *listing;
	size_t first, end;
	unsigned least_depth, gutter;
	int64_t whole_ns;
	struct event_columns columns;
	int widths[EVENT_COLUMNS_MAX]; /* 0 for a column with nothing in view */
	struct arena arena;
};

static void choose_columns(struct view *view)
{
	const struct listing *listing = view->listing;
	view->columns = event_columns_of(listing->model, listing->events, listing->lead);
	bool has_any = false;
	for (size_t i = 0; i < view->columns.count; i++) {
		for (size_t at = view->first; at < view->end; at++) {
			const int64_t *values = listing->instructions.items[at].events;
			int width = text_width(event_columns_cell(&view->columns, i, values).text);
			view->widths[i] = MAX(view->widths[i], width);
		}
		if (!view->widths[i])
			continue;
		int title_width = text_width(view->columns.items[i].title);
		view->widths[i] = MAX(view->widths[i], title_width) + 2;
		fprintf(view->out, "%*s", view->widths[i] - title_width, "");
		text_put(view->out, view->columns.items[i].title);
		has_any = true;
	}
	fputs(has_any ? "  share\n" : "", view->out);
}

static void print_events(const struct view *view, const int64_t *values)
{
	for (size_t i = 0; i < view->columns.count; i++) {
		struct brief cell = event_columns_cell(&view->columns, i, values);
		fprintf(view->out, "%*s%s", view->widths[i] - text_width(cell.text), "", cell.text);
	}
}

static bool is_in_view(const struct view *view, const struct loop *loop)
{
	return (loop->first >= view->first && loop->first < view->end) ||
	       (loop->last >= view->first && loop->last < view->end) ||
	       view->listing->loops.count <= MAX_GUTTER;
}

/* The widest loop around the hottest instruction that fits, with its surroundings. */
static void choose_view(struct view *view, bool shows_all)
{
	const struct listing *listing = view->listing;
	size_t count = listing->instructions.count, hottest = listing->hottest;
	view->end = count;
	if (!shows_all && count > WINDOW) {
		size_t first = hottest - MIN(hottest, WINDOW / 3), last = hottest + WINDOW / 4;
		VEC_FOR(loop, &listing->loops) {
			if (loop->first <= hottest && hottest <= loop->last &&
			    loop->last - loop->first <= WINDOW) {
				first = loop->first - MIN(loop->first, MARGIN);
				last = loop->last + MARGIN;
				break;
			}
		}
		view->first = first;
		view->end = MIN(last + 1, count);
	}
	unsigned most_depth = 0;
	view->least_depth = UINT32_MAX;
	VEC_FOR(loop, &listing->loops) {
		if (!is_in_view(view, loop))
			continue;
		view->least_depth = MIN(view->least_depth, loop->depth);
		most_depth = MAX(most_depth, loop->depth);
		view->gutter = MIN(most_depth - view->least_depth + 1, MAX_GUTTER);
	}
	VEC_FOR(instruction, &listing->instructions)
		view->whole_ns += instruction->callee_ns;
	view->whole_ns += listing->body_ns;
}

/* Between instructions, `position` is the one that follows. Returns the loop that ends here. */
static const struct loop *print_gutter(const struct view *view, size_t position, bool is_between)
{
	const char *marks[MAX_GUTTER] = { " ", " ", " ", " " };
	const struct loop *ending = NULL;
	VEC_FOR(loop, &view->listing->loops) {
		if (loop->first + is_between > position || loop->last < position ||
		    !is_in_view(view, loop))
			continue;
		const char **mark = &marks[MIN(loop->depth - view->least_depth, MAX_GUTTER - 1)];
		if (!is_between && loop->last == position)
			ending = loop;
		if (!is_between && (loop->first == position || loop->last == position))
			*mark = loop->first == position ? "┌" : "└";
		else if (**mark == ' ')
			*mark = "│";
	}
	for (unsigned i = 0; i < view->gutter; i++)
		fputs(marks[i], view->out);
	return ending;
}

static void print_source(struct view *view, size_t position)
{
	const struct listing *listing = view->listing;
	const struct listed_instruction *first = &listing->instructions.items[position];
	int64_t time_ns = 0;
	for (const struct listed_instruction *at = first;
	     at < listing->instructions.items + view->end && at->row.line == first->row.line &&
	     at->row.file == first->row.file;
	     at++)
		time_ns += at->self_ns + at->callee_ns;
	FILE *out = view->out;
	print_events(view, NULL);
	fprintf(out, "%s%7s%s ", text_ink(out, INK_BOLD),
		time_ns ? text_share(time_ns, view->whole_ns).text : "", text_ink(out, INK_PLAIN));
	print_gutter(view, position, true);
	fprintf(out, " %s", text_ink(out, INK_BAR));
	text_put(out,
		 table_place(&view->arena, listing->model,
			     &(struct place){ listing->body, first->row.file, first->row.line }));
	const char *text = trimmed(listing_source(listing, first->row.file, first->row.line));
	fputs(*text ? "  " : "", out);
	text_put(out, text_untabbed(&view->arena, text));
	fprintf(out, "%s\n", text_ink(out, INK_PLAIN));
}

static void print_instruction(const struct view *view, size_t position)
{
	const struct listing *listing = view->listing;
	const struct model *model = listing->model;
	const struct listed_instruction *instruction = &listing->instructions.items[position];
	int64_t time_ns = instruction->self_ns + instruction->callee_ns;
	FILE *out = view->out;
	print_events(view, instruction->events);
	fprintf(out, "%s%7s%s ", text_ink(out, time_ns > view->whole_ns / 10 ? INK_HOT : INK_PLAIN),
		time_ns ? text_share(time_ns, view->whole_ns).text : "", text_ink(out, INK_PLAIN));
	const struct loop *ending = print_gutter(view, position, false);
	fprintf(out, "   %s%8" PRIx64 "%s  ", text_ink(out, INK_FAINT), instruction->row.address,
		text_ink(out, INK_PLAIN));
	const char *mnemonic = model_text(model, instruction->row.mnemonic),
		   *operands = model_text(model, instruction->row.operands);
	text_put_fitted(out, mnemonic,
			MAX(text_width(mnemonic) + (*operands != 0), *operands ? 8 : 0));
	text_put_fitted(out, operands, MIN(text_width(operands), 90));

	if (position + 1 < listing->instructions.count && listing_culprit(listing, position + 1))
		fprintf(out,
			"    %s← slow: the %s on the next instruction is probably this one's%s",
			text_ink(out, INK_HOT),
			text_share(instruction[1].self_ns, view->whole_ns).text,
			text_ink(out, INK_PLAIN));
	else if (instruction->callee_ns > instruction->self_ns)
		fputs(instruction->row.flow == FLOW_CALL || listing->lead
			      ? "    (in the callee)"
			      : "    (in the kernel or a signal handler)",
		      out);
	if (instruction->gpu_ns)
		fprintf(out, "    (GPU: %s)", text_duration(instruction->gpu_ns).text);
	if (ending && ending->self_ns)
		fprintf(out, "    (loop: %s)", text_share(ending->self_ns, view->whole_ns).text);
	fputc('\n', out);
}

static void print_code(FILE *out, const struct listing *listing, bool shows_all)
{
	struct view view = { .out = out, .listing = listing };
	choose_view(&view, shows_all);
	fprintf(out, "\n%sInstructions of ", text_ink(out, INK_BOLD));
	text_put(out, model_function_name(listing->model, listing->body));
	fprintf(out, "%s%s (shares of its %s)\n", text_ink(out, INK_PLAIN),
		model_routine(listing->model, listing->body) == listing->routine
			? ""
			: ", which inlines it",
		amount(listing, view.whole_ns).text);
	choose_columns(&view);
	for (size_t i = view.first; i < view.end; i++) {
		const struct listed_instruction *at = &listing->instructions.items[i];
		bool is_apart = i == view.first || at->follows_gap;
		if (i > view.first && at->follows_gap)
			fputs("        …\n", out);
		if (at->row.line && (is_apart || at->row.line != at[-1].row.line ||
				     at->row.file != at[-1].row.file))
			print_source(&view, i);
		print_instruction(&view, i);
	}
	if (view.end - view.first < listing->instructions.count)
		fprintf(out,
			"Showing %zu of %zu instructions, around the hottest; --all shows the "
			"rest.\n",
			view.end - view.first, listing->instructions.count);
	arena_deinit(&view.arena);
}

static void print_caveats(FILE *out, const struct listing *listing)
{
	const struct place first = listing->lines.count
					   ? (struct place){ 0, listing->lines.items[0].file,
							     listing->lines.items[0].line }
					   : (struct place){ 0 };
	fputc('\n', out);
	if (!listing->instructions.count && listing->lead)
		fputs("Not stored: its instructions (only names were imported, or its file had "
		      "changed).\n",
		      out);
	else if (!listing->instructions.count && !is_python(listing))
		fputs("Not stored: its instructions (the recording keeps only code that was "
		      "sampled often).\n",
		      out);
	else if (listing->is_partial)
		fputs("Not stored: its other instructions (the recording keeps only the hottest "
		      "functions whole).\n",
		      out);
	if (listing->other_bodies)
		fprintf(out,
			"Its time in %zu other %s, inlined or cloned, is in the lines but not in "
			"these instructions.\n",
			listing->other_bodies,
			text_plural((int64_t)listing->other_bodies, "place", "places"));
	if (model_module(listing->model, model_function(listing->model, first.function)->module)
		    ->kind == MODULE_KERNEL)
		fputs("Not measured: source lines (the kernel gives only its names).\n", out);
	else if (!first.file)
		fputs("Not measured: source lines (no debug information; build with -g).\n", out);
	else if (first.line && !listing_source(listing, first.file, first.line))
		fputs("Not stored: the source text (--source-map OLD=NEW reads it from where it is "
		      "now).\n",
		      out);
	if (listing->uses_disk)
		fputs("The source text was read from disk just now, and may have changed since the "
		      "run.\n",
		      out);
	if (listing->lead)
		return;
	if (!is_python(listing))
		fprintf(out, "Skid: %s\n", listing_skid(listing));

	double samples = listing->all_cpu_ns > 0
				 ? (double)listing->samples * (double)listing->total_ns /
					   (double)listing->all_cpu_ns
				 : 0;
	if (samples >= 1)
		fprintf(out,
			"Chance: from about %.0f samples, a share is good to ±%.1f points, 19 "
			"times in 20.\n",
			samples, 98 / sqrt(samples));
}

struct err *listing_print(FILE *out, const struct listing *listing, bool shows_all)
{
	print_title(out, listing);
	TRY(is_python(listing) ? python_listing_print(out, listing, shows_all)
			       : print_lines(out, listing, shows_all));
	if (listing->instructions.count)
		print_code(out, listing, shows_all);
	print_caveats(out, listing);
	return NULL;
}
