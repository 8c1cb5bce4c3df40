/* Adds what one run measured to the rows. */
#include "analysis/cpu/mix.h"
#include "analysis/diff/parts.h"
#include "analysis/parallel/job.h"
#include "format/keys.h"
#include "model/scan.h"

struct run {
	struct diff *diff;
	enum side side;
	struct summary *summary;
	struct model *model;
	double scale; /* from a weight to the unit of code */
};

/* A program cannot have waited for its cores for longer than others were seen to use them. */
static int64_t held_by_others_ns(const struct summary *summary)
{
	const struct model *model = summary->model;
	if (model->kept_from_ns || !model_fact(model, FACT_BUSY_BEFORE_NS) ||
	    !model_fact(model, FACT_BUSY_AFTER_NS) || summary->job)
		return 0;
	int64_t own_ns =
		model_fact_number(model, FACT_USER_NS) + model_fact_number(model, FACT_SYSTEM_NS);
	int64_t others_ns = model_fact_number(model, FACT_BUSY_AFTER_NS) -
			    model_fact_number(model, FACT_BUSY_BEFORE_NS) -
			    MAX(own_ns, summary->weights.all_cpu_ns);
	/* No span covers the start and the exit, which lacked a core as often as the rest did. */
	const int64_t *stalls_ns = summary->waiting.stalls_ns;
	int64_t ready_ns = summary->split.wall_ns - summary->split.parts_ns[ACTIVITY_WAITING] +
			   stalls_ns[STALL_RUNNABLE];
	double unseen_ns = (double)stalls_ns[WAIT_OTHER] * (double)stalls_ns[STALL_RUNNABLE] /
			   (double)MAX(ready_ns, 1);
	/* Nor can it have run for longer than its CPU time. */
	const int64_t *parts_ns = summary->split.parts_ns;
	int64_t excess_ns = parts_ns[ACTIVITY_COMPUTE] + parts_ns[ACTIVITY_SYSTEM] -
			    summary->weights.all_cpu_ns;
	return MAX(
		MIN(others_ns, stalls_ns[STALL_RUNNABLE] + (int64_t)unseen_ns + MAX(excess_ns, 0)),
		0);
}

static struct err *add_times(const struct run *run)
{
	const struct summary *summary = run->summary;
	int64_t wall_ns = summary->split.wall_ns - summary->split.parts_ns[ACTIVITY_REPLAYS],
		gpu_ns = 0;
	VEC_FOR(row, &summary->kernels)
		gpu_ns += row->total_ns;
	const struct {
		const char *name;
		bool is_measured;
		int64_t amount;
	} totals[] = {
		{ TOTAL_WALL, true, wall_ns },
		{ TOTAL_OWN_WALL,
		  model_fact(run->model, FACT_BUSY_AFTER_NS) && summary->waiting.has_runnable &&
			  !summary->job,
		  wall_ns - held_by_others_ns(summary) },
		{ TOTAL_CPU, !model_lacks_cpu_time(run->model), summary->weights.all_cpu_ns },
		{ TOTAL_GPU, summary->kernels.count > 0, gpu_ns },
	};
	for (size_t i = 0; i < COUNT_OF(totals); i++)
		if (totals[i].is_measured)
			TRY(diff_add_total(run->diff, run->side, totals[i].name, DIFF_NS, false,
					   (double)totals[i].amount));
	if (summary->resources.all.peak_bytes)
		TRY(diff_add_total(run->diff, run->side, TOTAL_MEMORY, DIFF_BYTES, false,
				   (double)summary->resources.all.peak_bytes));

	for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++) {
		struct diff_row *row = NULL;
		if (activity == ACTIVITY_REPLAYS)
			continue;
		TRY(diff_row(run->diff, DIFF_SPLIT, diff_text(run->diff, "%d", activity), "",
			     &row));
		row->activity = activity;
		row->is_sampled = activity >= ACTIVITY_COMPUTE;
		diff_add(row, run->side, (double)summary->split.parts_ns[activity], 0);
	}
	return NULL;
}

static struct err *add_events(const struct run *run)
{
	VEC_FOR(event, &run->summary->events)
		TRY(diff_add_total(run->diff, run->side, event->name,
				   event->flags & EVENT_IS_TIME ? DIFF_NS : DIFF_COUNT,
				   run->summary->counts.lead != NULL, (double)event->all));
	return NULL;
}

static void add_code(const struct run *run, struct diff_row *row, int64_t self, int64_t total)
{
	row->unit = run->diff->code_unit;
	row->is_exact = row->unit == DIFF_COUNT;
	row->is_sampled = true;
	diff_add(row, run->side, run->scale * (double)self, run->scale * (double)total);
}

static struct err *add_functions(const struct run *run)
{
	VEC_FOR(function, summary_functions(run->summary)) {
		struct diff_row *row = NULL;
		TRY(names_function_row(run->diff, run->model, function->routine, &row));
		add_code(run, row, function->self_ns, function->total_ns);
		struct diff_cell *cell = &row->cells[run->side];
		const struct function_row *home = model_function(run->model, function->routine);
		if (!cell->file && home->file) {
			cell->file = diff_text(run->diff, "%s", model_text(run->model, home->file));
			cell->line = home->line;
		}
		const char *module = names_module(run->diff, run->model, home->module);
		TRY(diff_row(run->diff, DIFF_MODULES, module, module, &row));
		add_code(run, row, function->self_ns, 0);
	}
	return NULL;
}

static struct err *add_lines(const struct run *run)
{
	AUTO(vec_deinit) struct tally lines = { 0 };
	AUTO(names_source_deinit) struct source_texts texts = { 0 };
	TRY(tally_make(run->model, summary_weights(run->summary), TALLY_LINE, false, &lines));
	TRY(names_load_source(run->model, &texts));
	VEC_FOR(line, &lines) {
		struct diff_row *row = NULL;
		if (!line->line || !line->file)
			continue;
		TRY(names_line_row(run->diff, DIFF_LINES, run->side, run->model, &texts,
				   (struct place){ line->routine, line->file, line->line }, &row));
		add_code(run, row, line->self_ns, line->total_ns);
	}
	return NULL;
}

static struct err *add_classes(const struct run *run)
{
	AUTO(vec_deinit) struct routine_mixes routines = { 0 };
	struct mix mix = { 0 };
	TRY(mix_by_routine(&run->summary->mixer, summary_weights(run->summary)->cpu_ns, &routines,
			   &mix));
	for (enum opcode_class class = 0;
	     mix.all > mix.classes[CLASS_UNKNOWN] && class < CLASS_COUNT; class ++) {
		struct diff_row *row = NULL;
		const char *name = diff_text(run->diff, "%s", opcode_class_title(class));
		TRY(diff_row(run->diff, DIFF_CLASSES, name, name, &row));
		add_code(run, row, mix.classes[class], 0);
	}
	return NULL;
}

static struct err *add_named(const struct run *run, enum diff_table table, const char *name,
			     int64_t time_ns, int64_t count)
{
	struct diff_row *row = NULL;
	TRY(diff_row(run->diff, table, name, name, &row));
	diff_add(row, run->side, (double)time_ns, (double)count);
	return NULL;
}

static struct err *add_work(const struct run *run)
{
	struct diff *diff = run->diff;
	const struct summary *summary = run->summary;
	VEC_FOR(row, &summary->kernels)
		TRY(add_named(run, DIFF_KERNELS,
			      diff_text(diff, "%s", model_text(run->model, row->name)),
			      row->total_ns, row->count));
	VEC_FOR(row, &summary->copies)
		TRY(add_named(run, DIFF_COPIES,
			      diff_text(diff, "%s", model_text(run->model, row->name)),
			      row->total_ns, row->count));
	VEC_FOR(row, &summary->waiting.rows) {
		const char *function = model_function_name(run->model, row->place.function);
		if (row->cause != WAIT_IDLE && row->cause != WAIT_MPI)
			TRY(add_named(run, DIFF_WAITS,
				      diff_text(diff, "%s%s%s", cause_word(row->cause),
						*function ? " in " : "", function),
				      row->time_ns, row->count));
	}
	if (!summary_has_ranks(summary))
		return NULL;
	VEC_FOR(site, &summary->job->sites) {
		const char *function = model_function_name(run->model, site->place.function);
		TRY(add_named(
			run, DIFF_MPI_CALLS,
			diff_text(diff, "%s%s%s", site->name, *function ? " in " : "", function),
			site->time.mean, site->calls));
	}
	return NULL;
}

static struct err *add_ranges(const struct run *run)
{
	AUTO(map_deinit) struct map times = { 0 };
	AUTO(map_deinit) struct map counts = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_selected(run->model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_RANGES;
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (span->kind != SPAN_RANGE ||
		    model_track(run->model, span->track)->kind != TRACK_RANGES)
			continue;
		TRY(map_add(&times, span->name, span->duration_ns));
		TRY(map_add(&counts, span->name, 1));
	}
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&times, &position));)
		TRY(add_named(
			run, DIFF_RANGES,
			diff_text(run->diff, "%s", model_text(run->model, (int64_t)entry->key)),
			(int64_t)entry->value, (int64_t)map_get(&counts, entry->key)));
	return TAKE(scan.err);
}

struct err *diff_add_run(struct diff *diff, enum side side, struct summary *summary)
{
	struct run run = { diff, side, summary, summary->model, 1 };
	if (diff->code_unit == DIFF_SHARE)
		run.scale = 1 / (double)MAX(summary_weights(summary)->all_cpu_ns, 1);
	if (diff_is_timed(summary))
		TRY(add_times(&run));
	TRY(add_events(&run));
	TRY(add_functions(&run));
	TRY(add_lines(&run));
	if (diff->code_unit == DIFF_COUNT)
		TRY(add_classes(&run));
	TRY(add_work(&run));
	TRY(add_ranges(&run));
	VEC_FOR(row, &diff->rows) {
		struct diff_cell *cell = &(*row)->cells[side];
		cell->sum += cell->current;
		cell->squares += cell->current * cell->current;
		cell->current = 0;
	}

	struct diff_side *all = &diff->sides[side];
	int64_t date_ns = model_fact_number(run.model, FACT_DATE_NS);
	all->dates.start_ns = all->runs++ ? MIN(all->dates.start_ns, date_ns) : date_ns;
	all->dates.end_ns = MAX(all->dates.end_ns, date_ns);
	const struct weights *weights = &summary->weights;
	if (weights->samples)
		all->sample_ns = (double)(weights->all_cpu_ns - weights->not_sampled_ns) /
				 (double)weights->samples;
	return NULL;
}
