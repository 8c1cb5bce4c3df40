#include <stdio.h>

#include "analysis/diff/parts.h"
#include "format/keys.h"

#define LEAST_SHARED 0.05

enum { NAMED = 4 };

__attribute__((format(printf, 2, 0))) static const char *
intern(struct diff *diff, const char *format, va_list arguments)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	char room[512];
	va_list again;
	va_copy(again, arguments);
	const char *text = vsnprintf(room, sizeof(room), format, arguments) < (int)sizeof(room)
				   ? room
				   : arena_vprintf(&arena, format, again);
	va_end(again);
	uint32_t id = 0;
	AUTO(err_release)
	struct err *err = text ? pool_intern(&diff->texts, text, strlen(text), &id) : NULL;
	return id ? pool_get(&diff->texts, id) : NULL;
}

const char *diff_text(struct diff *diff, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = intern(diff, format, arguments);
	va_end(arguments);
	return text;
}

const char *diff_join(struct diff *diff, const char *list, size_t position, const char *name)
{
	if (!position)
		return name;
	return !list || position > NAMED
		       ? list
		       : diff_text(diff, "%s, %s", list, position < NAMED ? name : "…");
}

struct err *diff_note(struct diff *diff, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = intern(diff, format, arguments);
	va_end(arguments);
	VEC_FOR(note, &diff->notes)
		if (*note == text)
			return NULL;
	return text ? vec_push(&diff->notes, text) : err_no_memory();
}

struct err *diff_cause(struct diff *diff, const char *kind, double score, double share,
		       const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = intern(diff, format, arguments);
	va_end(arguments);
	return text ? vec_push(&diff->causes,
			       (struct diff_cause){ kind, text, fmin(share, 1), score })
		    : err_no_memory();
}

struct diff_row *diff_find(const struct diff *diff, enum diff_table table, const char *key)
{
	uintptr_t pair[] = { table, (uintptr_t)key };
	uint32_t id = pool_find(&diff->keys, pair, sizeof(pair));
	return id && id <= diff->rows.count ? diff->rows.items[id - 1] : NULL;
}

struct err *diff_row(struct diff *diff, enum diff_table table, const char *key, const char *name,
		     struct diff_row **row_out)
{
	if (!key || !name)
		return err_no_memory();
	if ((*row_out = diff_find(diff, table, key)))
		return NULL;
	struct diff_row *row = arena_alloc(&diff->arena, 1, sizeof(*row));
	if (!row || !(row->name = diff_text(diff, "%s", name)))
		return err_no_memory();
	row->table = table;
	uintptr_t pair[] = { table, (uintptr_t)key };
	TRY(pool_intern(&diff->keys, pair, sizeof(pair), &(uint32_t){ 0 }));
	*row_out = row;
	return vec_push(&diff->rows, row);
}

struct err *diff_add_total(struct diff *diff, enum side side, const char *name, enum diff_unit unit,
			   bool is_exact, double amount)
{
	struct diff_row *row = NULL;
	struct err *err = diff_row(diff, DIFF_TOTALS, diff_text(diff, "%s", name), name, &row);
	if (err || !row)
		return err;
	bool is_new = !row->cells[BEFORE].is_seen && !row->cells[AFTER].is_seen;
	row->unit = unit;
	row->is_exact = is_exact && (is_new || row->is_exact);
	row->cells[side].is_seen = true;
	return vec_push(&row->cells[side].runs, amount);
}

struct err *diff_init(struct diff *diff, const struct summary *before, struct summary *after)
{
	diff->sides[BEFORE].summary = before;
	diff->sides[AFTER].summary = after;
	if (before->counts.lead && after->counts.lead &&
	    event_sums_find(&after->events, before->counts.lead->name)) {
		diff->code_unit = DIFF_COUNT;
		diff->event = before->counts.lead->name;
		TRY(summary_choose_event(after, diff->event));
	} else if (before->counts.lead || after->counts.lead) {
		diff->code_unit = DIFF_SHARE;
		TRY(diff_note(diff, "The two do not measure the same thing, so code is compared by "
				    "its share of each."));
	}
	return names_prepare(diff);
}

static struct err *judge(struct diff *diff, struct diff_row *row)
{
	struct series series[SIDES];
	for (enum side side = BEFORE; side < SIDES; side++) {
		struct diff_cell *cell = &row->cells[side];
		/* Lines of kernels are of one run. */
		size_t runs = row->table == DIFF_KERNEL_LINES ? 1 : diff->sides[side].runs;
		series[side] = series_of_sums(runs, cell->sum + cell->current, cell->squares);
		cell->extra /= (double)runs;
		if (row->table == DIFF_TOTALS)
			TRY(series_of_capped(cell->runs.items, cell->runs.count, &series[side],
					     &cell->capped));
	}
	struct noise noise = { .is_exact = row->is_exact,
			       .may_drift = !diff->is_interleaved,
			       .is_one_of_many = row->table != DIFF_TOTALS };
	if (row->is_sampled && row->unit == DIFF_NS)
		noise.sample_size =
			fmax(diff->sides[BEFORE].sample_ns, diff->sides[AFTER].sample_ns);
	row->contrast = noise_contrast(series[BEFORE], series[AFTER], noise);
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct diff_row *a = *(struct diff_row *const *)left,
			      *b = *(struct diff_row *const *)right;
	int order = COMPARE(diff_moved(b), diff_moved(a));
	order = order ? order : COMPARE(b->contrast.after, a->contrast.after);
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : COMPARE(a->cells[AFTER].line, b->cells[AFTER].line);
}

static int compare_kernels(const void *left, const void *right)
{
	const struct kernel_pair *a = left, *b = right;
	double moved[] = { fabs(a->sides[AFTER].instructions - a->sides[BEFORE].instructions),
			   fabs(b->sides[AFTER].instructions - b->sides[BEFORE].instructions) };
	return diff_moved(a->row) == diff_moved(b->row) && moved[0] != moved[1]
		       ? COMPARE(moved[1], moved[0])
		       : compare_rows(&a->row, &b->row);
}

static int compare_causes(const void *left, const void *right)
{
	const struct diff_cause *a = left, *b = right;
	return a->score != b->score ? COMPARE(b->score, a->score) : strcmp(a->text, b->text);
}

/* What one side did not measure must not show as a fall to 0. */
static bool is_comparable(const struct diff *diff, enum diff_table table, enum side side)
{
	const struct summary *summary = diff->sides[side].summary;
	bool has_code = summary->counts.lead ||
			(diff_is_timed(summary) && !model_lacks_cpu_time(summary->model));
	switch (table) {
	case DIFF_SPLIT:
		return diff_is_timed(summary) &&
		       model_lacks_cpu_time(summary->model) ==
			       model_lacks_cpu_time(diff_model(diff, !side)) &&
		       summary_has_ranks(summary) == summary_has_ranks(diff->sides[!side].summary);
	case DIFF_FUNCTIONS:
	case DIFF_LINES:
	case DIFF_MODULES:
		return has_code;
	case DIFF_WAITS:
		return summary->waiting.is_measured;
	case DIFF_KERNELS:
	case DIFF_COPIES:
	case DIFF_MPI_CALLS:
	case DIFF_RANGES:
		return diff_is_timed(summary);
	default:
		return true;
	}
}

static struct err *make_tables(struct diff *diff)
{
	bool is_kept[DIFF_TABLES];
	for (enum diff_table table = 0; table < DIFF_TABLES; table++)
		is_kept[table] =
			is_comparable(diff, table, BEFORE) && is_comparable(diff, table, AFTER);
	VEC_FOR(each, &diff->rows) {
		struct diff_row *row = *each;
		if (!is_kept[row->table] || (row->table == DIFF_TOTALS && !diff_is_in_both(row)))
			continue;
		TRY(judge(diff, row));
		if (row->contrast.before || row->contrast.after || row->cells[BEFORE].extra ||
		    row->cells[AFTER].extra)
			TRY(vec_push(&diff->tables[row->table], row));
	}
	for (enum diff_table table = DIFF_TOTALS + 1; table < DIFF_TABLES; table++)
		vec_sort(&diff->tables[table], compare_rows);
	vec_sort(&diff->kernels, compare_kernels);
	return NULL;
}

static struct err *note_side(struct diff *diff, enum side side)
{
	const struct summary *summary = diff->sides[side].summary;
	const struct model *model = summary->model;
	char letter = diff_letter(side);
	if (!model->is_complete)
		TRY(diff_note(diff, "%c is incomplete, so its amounts are too small.", letter));
	if (model->kept_from_ns)
		TRY(diff_note(diff, "%c holds only the end of its run.", letter));
	if (model->lost_events)
		TRY(diff_note(diff, "%c lost events; `warpline report` says which.", letter));
	if (model_fact(model, FACT_IMPORT_FORMAT))
		TRY(diff_note(diff,
			      "%c was imported, and says little about its build and its machine.",
			      letter));
	if (summary->split.parts_ns[ACTIVITY_REPLAYS])
		TRY(diff_note(diff, "Replays for counters are left out of the wall time, but not "
				    "of the CPU time; kernels' times are sound."));
	if (!is_comparable(diff, DIFF_FUNCTIONS, side) &&
	    is_comparable(diff, DIFF_FUNCTIONS, !side))
		TRY(diff_note(diff, "%c has no CPU samples, so functions are not compared.",
			      letter));
	const struct diff_row *wall = diff_total(diff, TOTAL_WALL);
	size_t capped = wall ? wall->cells[side].capped : 0;
	if (capped)
		TRY(diff_note(diff,
			      "%zu of %c's %zu runs took far longer than the rest, and %s as only "
			      "a little longer.",
			      capped, letter, diff->sides[side].runs,
			      capped == 1 ? "counts" : "count"));
	if (wall && diff->sides[side].runs == 1 && diff->sides[!side].runs > 1)
		TRY(diff_note(diff,
			      "%c is a single run, and is taken to be as noisy as each of %c's.",
			      letter, diff_letter(!side)));
	return NULL;
}

/* Start-up and libraries are much the same in all programs, so only code with a source counts. */
static bool is_unrelated(const struct diff *diff)
{
	double all[SIDES] = { 0 }, shared[SIDES] = { 0 };
	VEC_FOR(each, &diff->rows) {
		const struct diff_row *row = *each;
		bool has_source = row->cells[BEFORE].file || row->cells[AFTER].file;
		if (row->table != DIFF_KERNELS && (row->table != DIFF_FUNCTIONS || !has_source))
			continue;
		double amounts[] = { row->contrast.before, row->contrast.after };
		for (enum side side = BEFORE; side < SIDES; side++) {
			all[side] += amounts[side];
			shared[side] += diff_is_in_both(row) ? amounts[side] : 0;
		}
	}
	return diff->code != CODE_IDENTICAL && shared[BEFORE] < LEAST_SHARED * all[BEFORE] &&
	       shared[AFTER] < LEAST_SHARED * all[AFTER];
}

static struct err *add_notes(struct diff *diff)
{
	if (is_unrelated(diff))
		TRY(diff_note(diff, "The two share almost none of their hot code, and may be of "
				    "unrelated programs."));
	TRY(note_side(diff, BEFORE));
	TRY(note_side(diff, AFTER));
	if (diff_total(diff, TOTAL_WALL) && diff->sides[BEFORE].runs == 1 &&
	    diff->sides[AFTER].runs == 1)
		TRY(diff_note(diff, "Each side is a single run, so the noise between runs is "
				    "unknown; `warpline record --repeat 5` measures it."));
	if (!diff_headline(diff))
		TRY(diff_note(diff,
			      "The two have no total in common, so neither can be called faster."));
	return NULL;
}

struct err *diff_finish(struct diff *diff)
{
	const struct interval *a = &diff->sides[BEFORE].dates, *b = &diff->sides[AFTER].dates;
	int64_t common_ns = MIN(a->end_ns, b->end_ns) - MAX(a->start_ns, b->start_ns);
	diff->is_interleaved =
		common_ns > 0 &&
		common_ns >= (MAX(a->end_ns, b->end_ns) - MIN(a->start_ns, b->start_ns)) / 2;
	TRY(kernels_compare(diff));
	TRY(names_join_edited(diff));
	TRY(make_tables(diff));
	TRY(builds_compare(diff));
	TRY(setting_compare(diff));
	vec_sort(&diff->causes, compare_causes);
	return add_notes(diff);
}

const struct diff_row *diff_total(const struct diff *diff, const char *name)
{
	VEC_FOR(row, &diff->tables[DIFF_TOTALS])
		if (strcmp((*row)->name, name) == 0)
			return *row;
	return NULL;
}

const struct diff_row *diff_headline(const struct diff *diff)
{
	const struct diff_row *row = diff_total(diff, diff->event ? diff->event : TOTAL_WALL);
	const struct diff_row *own = diff->event ? NULL : diff_total(diff, TOTAL_OWN_WALL);
	/* Other load must neither make a change nor hide one. */
	if (row && own &&
	    (own->contrast.verdict != row->contrast.verdict ||
	     contrast_change(&own->contrast) * contrast_change(&row->contrast) < 0))
		return own;
	return row ? row : diff_total(diff, TOTAL_GPU_INSTRUCTIONS);
}

double diff_all_moved(const struct diff *diff, enum diff_table table)
{
	double sum = 0;
	VEC_FOR(row, &diff->tables[table])
		sum += diff_moved(*row);
	return sum;
}

void diff_deinit(struct diff *diff)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		pool_deinit(&diff->sides[side].sources);
		VEC_FOR(row, &diff->rows)
			vec_deinit(&(*row)->cells[side].runs);
	}
	for (enum diff_table table = 0; table < DIFF_TABLES; table++)
		vec_deinit(&diff->tables[table]);
	void *vectors[] = { &diff->kernels, &diff->causes, &diff->notes, &diff->rows };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	struct pool *pools[] = { &diff->keys, &diff->texts, &diff->ambiguous,
				 &diff->shared_builds };
	for (size_t i = 0; i < COUNT_OF(pools); i++)
		pool_deinit(pools[i]);
	arena_deinit(&diff->arena);
}
