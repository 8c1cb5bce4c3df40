#include "present/kernel_listing.h"

#include <inttypes.h>

#include "analysis/gpu/sass.h"
#include "base/mem.h"
#include "present/kernel_page.h"
#include "present/sheet.h"
#include "present/tables.h"

enum { HOT_LINES = 8, WHOLE = 72, HOT_INSTRUCTIONS = 10, CONTEXT = 1, SASS_WIDTH = 46 };

struct err *kernel_listing_load(struct model *model, const struct gpu_profile *profile,
				struct listing *source)
{
	*source = (struct listing){ .model = model, .body = profile->kernel->function };
	VEC_FOR(instruction, &profile->code.instructions)
		if (instruction->place.file)
			TRY(vec_push(&source->lines,
				     (struct listed_line){ .file = instruction->place.file }));
	return listing_load_source(source);
}

struct view {
	FILE *out;
	const struct gpu_profile *profile;
	const struct listing *source;
	int64_t whole; /* of the weights */
	struct arena arena;
};

static void view_deinit(struct view *view)
{
	arena_deinit(&view->arena);
}

static const char *place_text(struct view *view, const struct place *place)
{
	return table_place(&view->arena, view->profile->model, place);
}

static const char *source_text(struct view *view, const struct place *place)
{
	const char *text = listing_source(view->source, place->file, place->line);
	return text ? text_untabbed(&view->arena, text + strspn(text, " \t")) : "";
}

static struct brief share_of(const struct view *view, int64_t weight)
{
	return weight ? text_share(weight, view->whole) : (struct brief){ "" };
}

static enum stall main_stall(const struct gpu_cost *cost)
{
	enum stall order[STALL_COUNT];
	stalls_rank(cost->stalls, order);
	return order[0];
}

static struct err *print_lines(struct view *view, bool shows_all)
{
	const struct gpu_profile *profile = view->profile;
	bool is_sampled = profile->code.total.samples;
	if (!profile->lines.count)
		return NULL;
	AUTO(sheet_deinit) struct sheet sheet = { .out = view->out };
	sheet_column(&sheet, SHEET_TEXT, "Hottest lines");
	sheet_column(&sheet, SHEET_NUMBER, is_sampled ? "samples" : "instructions");
	sheet_column(&sheet, SHEET_NUMBER, "caused");
	sheet_column(&sheet, SHEET_TEXT, "mostly");
	sheet_column(&sheet, SHEET_TEXT, "");
	for (size_t i = 0; i < profile->lines.count && (shows_all || i < HOT_LINES); i++) {
		const struct gpu_line *line = &profile->lines.items[i];
		sheet_cell(&sheet, "%s", place_text(view, &line->place));
		sheet_brief(&sheet, share_of(view, line->weight));
		sheet_brief(&sheet, share_of(view, line->blamed));
		sheet_cell(&sheet, "%s",
			   line->cost.samples ? stall_words(main_stall(&line->cost)) : "");
		sheet_cell(&sheet, "%s", source_text(view, &line->place));
	}
	fputc('\n', view->out);
	return sheet_print(&sheet, true);
}

/* The code ends in a loop that nothing reaches, and padding. */
static size_t count_real(const struct gpu_code *code)
{
	size_t count = code->instructions.count;
	for (; count; count--) {
		const struct gpu_instruction *last = &code->instructions.items[count - 1];
		bool spins = last->flow == FLOW_JUMP && (!last->target || last->target == last);
		if (gpu_cost_weight(code, &last->cost) ||
		    (last->op.kind != GPU_KIND_PADDING && !spins))
			break;
	}
	return count;
}

static void show_around(const struct gpu_code *code, const struct gpu_instruction *instruction,
			bool *is_shown)
{
	if (!instruction)
		return;
	size_t at = instruction - code->instructions.items;
	for (size_t i = at - MIN(at, CONTEXT); i <= at + CONTEXT && i < code->instructions.count;
	     i++)
		is_shown[i] = true;
}

/* Counts alone are equal all through a block, so accesses stand out by their traffic. */
static int64_t interest_of(const struct gpu_code *code, const struct gpu_cost *cost)
{
	if (code->total.samples)
		return cost->samples;
	return cost->counts[COUNT_WARPS] + cost->counts[COUNT_SECTORS] +
	       cost->counts[COUNT_LOCAL_SECTORS] + cost->counts[COUNT_WAVEFRONTS];
}

/* Those that findings name, and the hottest with what they wait for. */
static void choose_instructions(const struct gpu_profile *profile, bool *is_shown)
{
	const struct gpu_code *code = &profile->code;
	VEC_FOR(finding, &profile->findings)
		show_around(code, finding->instruction, is_shown);
	const struct gpu_instruction *hottest[HOT_INSTRUCTIONS + 1];
	size_t count = 0;
	VEC_FOR(instruction, &code->instructions) {
		int64_t interest = interest_of(code, &instruction->cost);
		size_t at = count;
		for (; at && interest_of(code, &hottest[at - 1]->cost) < interest; at--)
			hottest[at] = hottest[at - 1];
		hottest[at] = instruction;
		count = MIN(count + 1, HOT_INSTRUCTIONS);
	}
	for (size_t i = 0; i < count; i++) {
		show_around(code, hottest[i], is_shown);
		show_around(code, hottest[i]->causes[main_stall(&hottest[i]->cost)], is_shown);
	}
}

static void print_source(struct view *view, const struct gpu_instruction *instruction)
{
	FILE *out = view->out;
	const struct place *place = &instruction->place;
	fprintf(out, "%8s%s", "", text_ink(out, INK_BAR));
	text_put(out, place_text(view, place));
	const char *text = source_text(view, place);
	fputs(*text ? "  " : "", out);
	text_put(out, text);
	for (size_t depth = 1; depth < instruction->places.count; depth++) {
		const struct place *inner = &instruction->places.items[depth];
		if (memcmp(inner, place, sizeof(*place)) != 0)
			continue;
		const char *name = model_function_name(view->profile->model, place->function);
		fputs("    (in ", out);
		text_put_fitted(out, name, MIN(text_width(name), 40));
		fputs(", inlined at ", out);
		text_put(out, place_text(view, inner - 1));
		fputc(')', out);
		break;
	}
	fprintf(out, "%s\n", text_ink(out, INK_PLAIN));
}

static const char *cause_words(const struct gpu_op *op)
{
	switch (op->kind) {
	case GPU_KIND_GLOBAL:
		return "global memory";
	case GPU_KIND_SHARED:
		return "shared memory";
	case GPU_KIND_LOCAL:
		return "local memory";
	case GPU_KIND_CONSTANT:
		return "constant memory";
	case GPU_KIND_TEXTURE:
		return "a texture";
	default:
		return op->access ? "memory" : "a slow instruction";
	}
}

static void print_stall(struct view *view, const struct gpu_instruction *instruction)
{
	FILE *out = view->out;
	enum stall stall = main_stall(&instruction->cost);
	const struct gpu_instruction *cause = instruction->causes[stall];
	if (!cause) {
		fputs(stall_words(stall), out);
		return;
	}
	if (stall == STALL_LONG_SCOREBOARD || stall == STALL_SHORT_SCOREBOARD)
		fprintf(out, "waiting for %s: ", cause_words(&cause->op));
	else
		fprintf(out, "%s: ", stall_words(stall));
	text_put(out, sass_opcode(cause->mnemonic));
	fprintf(out, " at %04" PRIx64, cause->address);
	if (cause->place.line) {
		fputs(", ", out);
		text_put(out, place_text(view, &cause->place));
	}
}

static const char *excess_of(struct view *view, int64_t count, int64_t ideal, const char *what)
{
	if (!ideal || count - ideal < ideal / 8 + 1)
		return NULL;
	return arena_printf(&view->arena, "%.1f× the ideal %s", (double)count / (double)ideal,
			    what);
}

/* What the counts, or the waits of others, say against an instruction; NULL for nothing. */
static const char *charge_of(struct view *view, const struct gpu_instruction *instruction)
{
	const int64_t *counts = instruction->cost.counts;
	const char *excess =
		excess_of(view, counts[COUNT_SECTORS], counts[COUNT_IDEAL_SECTORS], "sectors");
	if (!excess)
		excess = excess_of(view, counts[COUNT_WAVEFRONTS], counts[COUNT_IDEAL_WAVEFRONTS],
				   "wavefronts");
	if (excess)
		return excess;
	if (counts[COUNT_DIVERGENT])
		return arena_printf(&view->arena, "diverges in %s of its runs",
				    text_share(counts[COUNT_DIVERGENT], counts[COUNT_WARPS]).text);
	int64_t awaited = instruction->blamed - instruction->cost.samples;
	if (awaited <= view->whole / 100)
		return NULL;
	return arena_printf(&view->arena, "others wait %s for it", share_of(view, awaited).text);
}

static void print_instruction(struct view *view, const struct gpu_instruction *instruction)
{
	FILE *out = view->out;
	const struct gpu_cost *cost = &instruction->cost;
	int64_t weight = gpu_cost_weight(&view->profile->code, cost);
	fprintf(out, "%s%7s%s   ", text_ink(out, weight > view->whole / 10 ? INK_HOT : INK_PLAIN),
		share_of(view, weight).text, text_ink(out, INK_PLAIN));
	int64_t runs = cost->counts[COUNT_WARPS];
	if (gpu_has_counts(view->profile))
		fprintf(out, "%13s %4.1f  ", text_count(runs).text,
			(double)cost->counts[COUNT_THREADS_ON] / (double)MAX(runs, 1));
	fprintf(out, "%s%04" PRIx64 "%s  ", text_ink(out, INK_FAINT), instruction->address,
		text_ink(out, INK_PLAIN));
	text_put(out, instruction->mnemonic);
	fputs(*instruction->operands ? " " : "", out);
	text_put(out, instruction->operands);

	bool stalls = cost->samples > view->whole / 200;
	const char *charge = charge_of(view, instruction);
	if (stalls || charge) {
		int used = text_width(instruction->mnemonic) + text_width(instruction->operands) +
			   (*instruction->operands != 0);
		fprintf(out, "%*s  ", MAX(SASS_WIDTH - used, 0), "");
	}
	if (stalls)
		print_stall(view, instruction);
	if (charge)
		fprintf(out, "%s%s%s%s", stalls ? "; " : "", text_ink(out, INK_HOT), charge,
			text_ink(out, INK_PLAIN));
	fputc('\n', out);
}

static struct err *print_code(struct view *view, bool shows_all)
{
	FILE *out = view->out;
	const struct gpu_code *code = &view->profile->code;
	size_t count = count_real(code), shown = 0;
	if (!count)
		return NULL;
	AUTO(mem_release) bool *is_shown = mem_alloc(code->instructions.count, sizeof(bool));
	if (!is_shown)
		return err_no_memory();
	if (shows_all || count <= WHOLE || !view->whole)
		memset(is_shown, true, count);
	else
		choose_instructions(view->profile, is_shown);

	fprintf(out, "\n%sInstructions%s", text_ink(out, INK_BOLD), text_ink(out, INK_PLAIN));
	if (view->whole)
		fprintf(out, " (share of %s %s%s)", text_count(view->whole).text,
			code->total.samples ? "samples" : "run by warps",
			gpu_has_counts(view->profile) ? "; runs; threads a run" : "");
	fputc('\n', out);
	const struct gpu_instruction *last = NULL;
	for (size_t i = 0; i < count; i++) {
		const struct gpu_instruction *at = &code->instructions.items[i];
		if (!is_shown[i])
			continue;
		if (last && last + 1 != at)
			fputs("          …\n", out);
		if (at->place.line &&
		    (!last || memcmp(&last->place, &at->place, sizeof(at->place))))
			print_source(view, at);
		print_instruction(view, at);
		last = at;
		shown++;
	}
	if (shown < count)
		fprintf(out,
			"Showing %zu of %zu instructions, around the hottest; --all shows the "
			"rest.\n",
			shown, count);
	return NULL;
}

struct err *kernel_listing_print(FILE *out, const struct gpu_profile *profile,
				 const struct listing *source, bool shows_all)
{
	const struct gpu_code *code = &profile->code;
	AUTO(view_deinit)
	struct view view = { out, profile, source, gpu_cost_weight(code, &code->total), { 0 } };
	kernel_print_title(out, profile);
	TRY(print_lines(&view, shows_all));
	TRY(print_code(&view, shows_all));
	kernel_print_gaps(out, profile);
	if (code->has_lines && !source->texts.count)
		fputs("Not stored: the source text (--source-map OLD=NEW reads it from where it is "
		      "now).\n",
		      out);
	if (source->uses_disk)
		fputs("The source text was read from disk just now, and may have changed since the "
		      "run.\n",
		      out);
	if (code->total.samples && code->has_lines)
		fputs("A sample falls on the instruction that waits. `caused` moves each wait to "
		      "the "
		      "line that it waits for.\n",
		      out);
	return NULL;
}
