/* What the page, the Markdown and the JSON all say in the same words. */
#include <inttypes.h>
#include <math.h>

#include "present/diff/diff.h"
#include "present/page.h"

#define LARGE_RATIO 3.0

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

struct brief diff_amount(enum diff_unit unit, double amount)
{
	int64_t whole = llround(fmin(fabs(amount), 9e18));
	return unit == DIFF_NS	    ? text_duration(whole)
	       : unit == DIFF_BYTES ? text_size(whole)
	       : unit == DIFF_COUNT ? text_count(whole)
				    : text_share(llround(fabs(amount) * 1e6), 1000000);
}

struct brief diff_ratio(const struct contrast *contrast)
{
	struct brief brief = { "" };
	if (contrast->before <= 0 || contrast->after <= 0)
		return contrast->after > 0    ? (struct brief){ "new" }
		       : contrast->before > 0 ? (struct brief){ "gone" }
					      : brief;
	double ratio = contrast->after / contrast->before,
	       margin = contrast->margin / contrast->before;
	if (ratio >= LARGE_RATIO)
		snprintf(brief.text, sizeof(brief.text), margin ? "× %.3g ± %.2g" : "× %.3g", ratio,
			 margin);
	else
		snprintf(brief.text, sizeof(brief.text), margin ? "%+.1f%% ± %.1f%%" : "%+.1f%%",
			 100 * (ratio - 1), 100 * margin);
	return brief;
}

const char *diff_row_title(const struct diff *diff, const struct diff_row *row)
{
	static const char *const titles[][2] = {
		{ TOTAL_WALL, "wall time" },
		{ TOTAL_OWN_WALL, "wall time without other load" },
		{ TOTAL_CPU, "CPU time" },
		{ TOTAL_GPU, "GPU kernel time" },
		{ TOTAL_GPU_INSTRUCTIONS, "GPU instructions" },
		{ TOTAL_MEMORY, "peak memory" },
	};
	if (row->table == DIFF_SPLIT)
		return page_activity_title(diff->sides[AFTER].summary, row->activity);
	for (size_t i = 0; row->table == DIFF_TOTALS && i < COUNT_OF(titles); i++)
		if (strcmp(row->name, titles[i][0]) == 0)
			return titles[i][1];
	return row->name;
}

const char *diff_verdict(struct arena *arena, const struct diff *diff)
{
	const struct diff_row *row = diff_headline(diff);
	if (!row)
		return "";
	const struct contrast *contrast = &row->contrast;
	double change = contrast_change(contrast);
	const char *verdict = !change				   ? "No change"
			      : contrast->verdict == VERDICT_NOISE ? "No change beyond noise"
			      : contrast->verdict == VERDICT_EXACT
				      ? (change > 0 ? "B does more" : "B does less")
			      : contrast->verdict == VERDICT_UNKNOWN ? "One run of each"
			      : change > 0			     ? "B is slower"
								     : "B is faster";
	return or_empty(arena_printf(
		arena, "%s: %s %s → %s (%s)", verdict, diff_row_title(diff, row),
		diff_amount(row->unit, contrast->before).text,
		diff_amount(row->unit, contrast->after).text, diff_ratio(contrast).text));
}

const char *diff_gate_text(struct arena *arena, const struct diff *diff,
			   const struct diff_gate *gate)
{
	const struct contrast *contrast = &gate->total->contrast;
	const char *doubt =
		contrast->verdict == VERDICT_UNKNOWN
			? " Single runs cannot tell that from noise; use `record --repeat`."
		: gate->result == GATE_UNSURE
			? " The noise could hide a rise above it; more runs would tell."
			: "";
	bool is_above = contrast_change(contrast) > gate->limit * contrast->before;
	return or_empty(arena_printf(arena, "Gate %s: %s %s is %s the limit of %g%%.%s",
				     gate->result == GATE_FAILED ? "failed" : "passed",
				     diff_row_title(diff, gate->total), diff_ratio(contrast).text,
				     gate->result == GATE_FAILED ? "above"
				     : is_above ? "within noise, so not surely above"
						: "within",
				     100 * gate->limit, doubt));
}

const char *diff_code_text(const struct diff *diff)
{
	if (diff->code == CODE_IDENTICAL)
		return diff->causes.count ? "The two ran identical code: the same builds of all "
					    "executables and libraries."
					  : "The two ran identical code, and no other difference "
					    "was recorded. Input files, and the values of most "
					    "variables, are not.";
	return diff->code == CODE_UNKNOWN
		       ? "The recordings do not tell whether the code was the same."
		       : "";
}

static struct brief number(double value)
{
	struct brief brief;
	if (value >= 999.5)
		return diff_amount(DIFF_COUNT, value);
	snprintf(brief.text, sizeof(brief.text), "%.3g", value);
	return brief;
}

static struct err *add_fact(struct arena *arena, struct kernel_facts *facts, const char *subject,
			    const char *before, const char *after)
{
	if (!subject || !before || !after)
		return err_no_memory();
	if (strcmp(before, after) == 0)
		return NULL;
	struct kernel_fact fact = { subject,
				    { arena_strdup(arena, before), arena_strdup(arena, after) } };
	return fact.values[BEFORE] && fact.values[AFTER] ? vec_push(facts, fact) : err_no_memory();
}

static const char *accesses_text(struct arena *arena, const struct kernel_side *side, size_t sort)
{
	const char *text = "";
	for (size_t width = COUNTS_WIDTHS; text && width-- > 0;) {
		int64_t count = side->counts.accesses[sort].threads[width];
		if (count)
			text = arena_printf(arena, "%s%s%s × %u-bit", text, *text ? ", " : "",
					    number((double)count / side->threads).text,
					    counts_bits(width));
	}
	return text && !*text ? "none" : text;
}

static struct brief kind_count(const struct kernel_side *side, const char *words)
{
	for (size_t i = 0; i < GPU_KIND_COUNT; i++)
		if (strcmp(side->counts.mix[i].words, words) == 0)
			return diff_amount(DIFF_COUNT,
					   (double)side->counts.mix[i].executed / side->launches);
	return (struct brief){ "0" };
}

static struct brief extent(const int64_t sizes[3])
{
	struct brief brief;
	snprintf(brief.text, sizeof(brief.text),
		 sizes[2] > 1	? "%" PRId64 "×%" PRId64 "×%" PRId64
		 : sizes[1] > 1 ? "%" PRId64 "×%" PRId64
				: "%" PRId64,
		 sizes[0], sizes[1], sizes[2]);
	return brief;
}

static struct err *add_instructions(struct arena *arena, const struct kernel_side *a,
				    const struct kernel_side *b, struct kernel_facts *facts)
{
	for (size_t sort = 0; sort < COUNTS_SORTS; sort++) {
		const char *words = a->counts.accesses[sort].words;
		if (!a->has_counts && strncmp(a->counts.accesses[sort].prefix, "generic", 7) == 0)
			words = strstr(words, "loads") ? "generic loads" : "generic stores";
		TRY(add_fact(arena, facts,
			     arena_printf(arena, "%s %s", words,
					  a->has_counts ? "a thread" : "in the code"),
			     accesses_text(arena, a, sort), accesses_text(arena, b, sort)));
	}
	TRY(add_fact(arena, facts,
		     a->has_counts ? "instructions a launch, by warps" : "instructions in the code",
		     diff_amount(DIFF_COUNT, a->instructions / a->launches).text,
		     diff_amount(DIFF_COUNT, b->instructions / b->launches).text));
	const struct kernel_side *larger =
		a->instructions / a->launches > b->instructions / b->launches ? a : b;
	for (size_t i = 0; i < GPU_KIND_COUNT; i++) {
		const char *words = larger->counts.mix[i].words;
		TRY(add_fact(arena, facts, arena_printf(arena, "  %s", words),
			     kind_count(a, words).text, kind_count(b, words).text));
	}
	return NULL;
}

struct err *diff_kernel_facts(struct arena *arena, const struct kernel_pair *pair,
			      struct kernel_facts *facts)
{
	const struct kernel_side *a = &pair->sides[BEFORE], *b = &pair->sides[AFTER];
	if (a->has_code && b->has_code)
		TRY(add_instructions(arena, a, b, facts));
	if (a->shape.grid[0] && b->shape.grid[0]) {
		TRY(add_fact(arena, facts, "grid", extent(a->shape.grid).text,
			     extent(b->shape.grid).text));
		TRY(add_fact(arena, facts, "block", extent(a->shape.block).text,
			     extent(b->shape.block).text));
	}
	if (!a->shape.registers || !b->shape.registers)
		return NULL;
	TRY(add_fact(arena, facts, "registers", text_count(a->shape.registers).text,
		     text_count(b->shape.registers).text));
	TRY(add_fact(arena, facts, "shared memory", text_size(a->shape.shared_bytes).text,
		     text_size(b->shape.shared_bytes).text));
	return add_fact(arena, facts, "local memory a thread", text_size(a->shape.local_bytes).text,
			text_size(b->shape.local_bytes).text);
}
