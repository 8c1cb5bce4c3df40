/* Values and array slices across ranks. */
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "debug/parallel/draft.h"
#include "debug/parallel/slice.h"
#include "debug/parallel/snapshot.h"
#include "debug/parallel/spread.h"
#include "debug/prompt/state.h"
#include "present/sheet.h"

enum { MOST_ROWS = 32 };

struct answer {
	struct arena arena;
	struct debug_frame frame;
	const char *text; /* the value, or a slice's mean */
	struct slice *slice;
	struct err *err;
};

struct poll {
	const char *expression;
	bool is_slice;
	size_t count;
	struct answer *answers; /* by rank */
	struct ranks answered;
	struct spread spread;
};

static void poll_deinit(struct poll *poll)
{
	for (size_t i = 0; poll->answers && i < poll->count; i++) {
		arena_deinit(&poll->answers[i].arena);
		err_free(poll->answers[i].err);
		mem_free(poll->answers[i].slice);
	}
	mem_free(poll->answers);
	spread_deinit(&poll->spread);
}

static struct err *read_answer(struct target *target, const struct poll *poll,
			       struct answer *answer)
{
	if (!poll->is_slice) {
		struct debug_value value;
		TRY(TARGET(target, evaluate, poll->expression, &answer->arena, &value));
		answer->text = value.text;
		return NULL;
	}
	struct slice slice;
	TRY(slice_read(target, poll->expression, &slice));
	const struct slice_statistics *all = &slice.statistics;
	answer->text =
		arena_printf(&answer->arena, "%.15Lg", all->finite < all->count ? NAN : all->mean);
	if (!answer->text || !(answer->slice = mem_alloc(1, sizeof(slice))))
		return err_no_memory();
	*answer->slice = slice;
	return NULL;
}

/* A rank that was interrupted is mostly deep in a library, where the expression means nothing. */
static struct err *ask(struct debuggee *process, void *context)
{
	const struct poll *poll = context;
	struct answer *answer = &poll->answers[process->rank];
	unsigned level = 0;
	if ((answer->err =
		     select_own_frame(process->target, &answer->arena, &answer->frame, &level)))
		return NULL;
	answer->err = read_answer(process->target, poll, answer);
	if (answer->frame.level != level)
		err_free(TARGET(process->target, select_frame, level));
	return NULL;
}

static struct err *put_refusal(struct debuggee *process, const void *context, FILE *out)
{
	const struct poll *poll = context;
	fprintf(out, "%s\n", err_message(poll->answers[process->rank].err));
	return NULL;
}

static struct err *take_poll(struct prompt *prompt, struct poll *poll)
{
	struct ranks stopped = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	if (!*poll->expression)
		return err_new(ERR_USAGE, "the expression is missing");
	if (!ranks_count(&stopped))
		return err_new(ERR_NOT_FOUND, "The program is not stopped.");
	poll->count = prompt->session->processes.count;
	if (!(poll->answers = mem_alloc(poll->count, sizeof(*poll->answers))))
		return err_no_memory();
	TRY(session_each(prompt->session, &stopped, ask, poll));
	RANKS_FOR(rank, &stopped)
		if (!poll->answers[rank].err) {
			ranks_add(&poll->answered, rank);
			ranks_remove(&stopped, rank);
			TRY(spread_add(&poll->spread, rank, poll->answers[rank].text));
		}
	if (!poll->spread.count)
		return TAKE(poll->answers[ranks_next(&stopped, 0)].err);
	if (ranks_count(&stopped))
		TRY(prompt_fold_with(prompt, &stopped, put_refusal, poll));
	return spread_judge(&poll->spread);
}

static struct err *add_set(struct sheet *sheet, const struct ranks *ranks)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	const char *text = NULL;
	TRY(draft_open(&draft));
	ranks_put(draft.out, ranks);
	TRY(draft_keep(&draft, &sheet->arena, &text));
	sheet_cell(sheet, "%s", text);
	return NULL;
}

static struct err *add_place(struct sheet *sheet, const struct debug_frame *frame)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	const char *text = NULL;
	TRY(draft_open(&draft));
	frame_put(draft.out, frame);
	TRY(draft_keep(&draft, &sheet->arena, &text));
	sheet_cell(sheet, "%s", text);
	return NULL;
}

/* A row for each line at which some of the group stand. */
static struct err *add_group(struct sheet *sheet, const struct poll *poll,
			     const struct spread_group *group)
{
	struct ranks left = group->ranks;
	RANKS_FOR(first, &left) {
		const struct debug_frame *frame = &poll->answers[first].frame;
		struct ranks alike = { 0 };
		RANKS_FOR(rank, &left) {
			const struct debug_frame *other = &poll->answers[rank].frame;
			if (other->line == frame->line &&
			    strcmp(other->file ?: "", frame->file ?: "") == 0) {
				ranks_add(&alike, rank);
				ranks_remove(&left, rank);
			}
		}
		TRY(add_set(sheet, &alike));
		sheet_cell(sheet, "%s", group->text);
		TRY(add_place(sheet, frame));
		sheet_cell(sheet, "%s", group->is_outlier ? "<-- outlier" : "");
	}
	return NULL;
}

struct err *prompt_compare(struct prompt *prompt, const char *operands)
{
	AUTO(poll_deinit) struct poll poll = { .expression = operands };
	TRY(take_poll(prompt, &poll));
	const struct spread *spread = &poll.spread;
	AUTO(sheet_deinit) struct sheet sheet = { .out = prompt->out };
	sheet_column(&sheet, SHEET_TEXT, "Ranks");
	sheet_column(&sheet, spread->number_count ? SHEET_NUMBER : SHEET_TEXT, operands);
	sheet_column(&sheet, SHEET_TEXT, "where");
	sheet_column(&sheet, SHEET_TEXT, "");
	size_t usual = 0;
	VEC_FOR(group, &spread->groups)
		if (group->is_outlier || usual++ < MOST_ROWS)
			TRY(add_group(&sheet, &poll, group));
	TRY(sheet_print(&sheet, true));
	if (usual > MOST_ROWS)
		fprintf(prompt->out, "  and %zu more values, none of them an outlier\n",
			usual - MOST_ROWS);
	if (spread->number_count && spread->groups.count > 2)
		fprintf(prompt->out, "From %.15g to %.15g; the median is %.15g.\n", spread->least,
			spread->most, spread->median);
	return NULL;
}

static struct err *put_elements(struct debuggee *process, const void *context, FILE *out)
{
	const struct slice *slice = ((const struct poll *)context)->answers[process->rank].slice;
	for (size_t i = 0; i < slice->statistics.count; i++)
		fprintf(out, "%s%.*Lg", i ? ", " : "{", slice->digits, slice->first[i]);
	fputs("}\n", out);
	return NULL;
}

static void add_count(struct sheet *sheet, uint64_t count, const char *place)
{
	if (count)
		sheet_cell(sheet, "%s%s%s", text_count((int64_t)count).text,
			   *place ? ", first at " : "", place);
	else
		sheet_cell(sheet, "%s", "");
}

static void add_statistics(struct sheet *sheet, const struct slice *slice, bool is_outlier)
{
	const struct slice_statistics *all = &slice->statistics;
	int digits = slice->is_whole_numbers ? slice->digits : 7;
	sheet_brief(sheet, text_count((int64_t)all->count));
	if (all->finite) {
		sheet_cell(sheet, "%.*Lg", digits, all->least);
		sheet_cell(sheet, "%s", slice->least_at);
		sheet_cell(sheet, "%.*Lg", digits, all->most);
		sheet_cell(sheet, "%s", slice->most_at);
		sheet_cell(sheet, "%.7Lg", all->mean);
		sheet_cell(sheet, "%.7Lg", sqrtl(all->squares / all->finite));
	}
	for (int i = 0; !all->finite && i < 6; i++)
		sheet_cell(sheet, "%s", "");
	add_count(sheet, all->zeroes, "");
	add_count(sheet, all->infinities, "");
	add_count(sheet, all->nans, slice->first_nan_at);
	sheet_cell(sheet, "%s", is_outlier ? "<-- outlier" : "");
}

static bool are_alike(const struct slice *a, const struct slice *b)
{
	const struct slice_statistics *x = &a->statistics, *y = &b->statistics;
	return memcmp(x, y, offsetof(struct slice_statistics, zeroes)) == 0 &&
	       x->zeroes == y->zeroes && x->least == y->least && x->most == y->most &&
	       x->mean == y->mean && x->squares == y->squares &&
	       strcmp(a->least_at, b->least_at) == 0 && strcmp(a->most_at, b->most_at) == 0 &&
	       strcmp(a->first_nan_at, b->first_nan_at) == 0;
}

static struct err *add_slices(struct sheet *sheet, const struct poll *poll, size_t *usual_out)
{
	struct ranks left = poll->answered;
	RANKS_FOR(first, &left) {
		bool is_outlier = ranks_has(&poll->spread.outliers, first);
		struct ranks alike = { 0 };
		RANKS_FOR(rank, &left)
			if (are_alike(poll->answers[first].slice, poll->answers[rank].slice) &&
			    ranks_has(&poll->spread.outliers, rank) == is_outlier) {
				ranks_add(&alike, rank);
				ranks_remove(&left, rank);
			}
		if (!is_outlier && (*usual_out)++ >= MOST_ROWS)
			continue;
		TRY(add_set(sheet, &alike));
		add_statistics(sheet, poll->answers[first].slice, is_outlier);
	}
	return NULL;
}

struct err *prompt_slice(struct prompt *prompt, const char *operands)
{
	AUTO(poll_deinit) struct poll poll = { .expression = operands, .is_slice = true };
	TRY(take_poll(prompt, &poll));
	struct slice whole = { 0 };
	struct ranks short_ones = { 0 };
	for (size_t rank = 0; poll.answers && rank < poll.count; rank++) {
		const struct slice *slice = poll.answers[rank].slice;
		if (!slice)
			continue;
		slice_statistics_merge(&whole.statistics, &slice->statistics);
		whole.is_whole_numbers = slice->is_whole_numbers;
		whole.digits = slice->digits;
		if (slice->statistics.count <= SLICE_SHOWN)
			ranks_add(&short_ones, rank);
	}
	if (ranks_count(&short_ones))
		TRY(prompt_fold_with(prompt, &short_ones, put_elements, &poll));

	static const char *const titles[] = { "count",	   "min",    "at",  "max", "at", "mean",
					      "deviation", "zeroes", "inf", "NaN", "" };
	AUTO(sheet_deinit) struct sheet sheet = { .out = prompt->out };
	if (prompt->session->is_job)
		sheet_column(&sheet, SHEET_TEXT, "Ranks");
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(&sheet, SHEET_NUMBER, titles[i]);
	size_t usual = 0;
	if (prompt->session->is_job)
		TRY(add_slices(&sheet, &poll, &usual));
	else if (poll.answers && poll.answers[0].slice)
		add_statistics(&sheet, poll.answers[0].slice, false);
	if (poll.spread.count > 1) {
		sheet_cell(&sheet, "together");
		add_statistics(&sheet, &whole, false);
	}
	TRY(sheet_print(&sheet, prompt->session->is_job));
	if (usual > MOST_ROWS)
		fprintf(prompt->out, "  and %zu more rows, none of them an outlier\n",
			usual - MOST_ROWS);
	return NULL;
}
