#include "present/counts.h"

#include <inttypes.h>

#include "base/mem.h"
#include "format/keys.h"
#include "present/event_columns.h"

static const char *const cache_keys[] = { FACT_CACHE "I1", FACT_CACHE "D1", FACT_CACHE "LL" };
static const char *const cache_names[] = { "l1i", "l1d", "llc" };

/* Rows go to the sheet, or to `rows` if that is set. */
struct grid {
	const struct summary *summary;
	const struct table_options *options;
	struct event_columns columns;
	struct sheet sheet;
	json_t **rows;
	size_t row_count;
};

static size_t rows_shown(struct grid *grid, size_t count)
{
	grid->row_count = count;
	return grid->options->limit ? MIN(count, grid->options->limit) : count;
}

static json_t *code_json(const struct grid *grid, const struct tally_row *row,
			 const int64_t *values)
{
	const struct model *model = grid->summary->model;
	const struct function_row *function = model_function(model, row->routine);
	json_t *json = json_pack("{so so so so sb sn sn sn sI sI so}", "name",
				 text_json(model_text(model, function->name)), "module",
				 text_json(model_module_path(model, function->module)), "file",
				 text_json(model_text(model, row->file)), "line",
				 json_unless_zero(row->line), "inlined", row->is_inlined, "self_ns",
				 "total_ns", "gpu_ns", "self_count", (json_int_t)row->self_ns,
				 "total_count", (json_int_t)row->total_ns, "events",
				 event_values_json(grid->columns.events, values));
	if (grid->options->by == BY_CALLER)
		json_set(&json, "caller", text_json(model_function_name(model, row->caller)));
	return json;
}

static void add_code_row(struct grid *grid, const struct tally_row *row, const int64_t *values)
{
	const struct model *model = grid->summary->model;
	struct sheet *sheet = &grid->sheet;
	int64_t all = grid->summary->counts.lead->all;
	struct place place = { grid->options->by == BY_CALLER ? row->caller : row->routine,
			       row->file, row->line };
	sheet_cell(sheet, "%s%s", model_function_name(model, row->routine),
		   row->is_inlined ? " (inlined)" : "");
	sheet_cell(sheet, "%s", model_function_name(model, row->caller));
	sheet_cell(sheet, "%s", table_place(&sheet->arena, model, &place));
	sheet_brief(sheet, text_share(row->self_ns, all));
	sheet_brief(sheet, text_share(row->total_ns, all));
	event_columns_add_cells(&grid->columns, sheet, values);
}

static struct err *add_code(struct grid *grid)
{
	const struct table_options *options = grid->options;
	const struct summary *summary = grid->summary;
	const struct counts *counts = &summary->counts;
	enum tally_key key = options->by == BY_FUNCTION ? TALLY_FUNCTION
			     : options->by == BY_LINE	? TALLY_LINE
							: TALLY_CALLER;
	AUTO(vec_deinit) struct tally tally = { 0 };
	AUTO(mem_release) int64_t *values = NULL;
	if (key == TALLY_FUNCTION)
		TRY(vec_append(&tally, counts->functions.items, counts->functions.count));
	else
		TRY(tally_make(summary->model, &counts->weights, key, options->folds_inlined,
			       &tally));
	if (options->sorts_by_total)
		tally_sort_by_total(&tally);
	tally.count = rows_shown(grid, tally.count);
	TRY(counts_by_row(summary->model, &summary->events, &tally, key, options->folds_inlined,
			  &values));

	struct sheet *sheet = &grid->sheet;
	sheet_column(sheet, SHEET_TEXT, options->heading ? options->heading : "function");
	sheet_column(sheet, SHEET_TEXT, "called by");
	sheet_column(sheet, SHEET_TEXT, options->heading ? "" : "where");
	sheet_column(sheet, SHEET_NUMBER, "self");
	sheet_column(sheet, SHEET_NUMBER, "total");
	event_columns_add_titles(&grid->columns, sheet);
	VEC_FOR(row, &tally) {
		const int64_t *own = values + (row - tally.items) * summary->events.count;
		if (grid->rows)
			json_push(grid->rows, code_json(grid, row, own));
		else if (!options->heading || row->self_ns > counts->lead->all / 200)
			add_code_row(grid, row, own);
	}
	return NULL;
}

struct task {
	const struct thread_info *thread;
	int64_t *values;
	int64_t lead;
};

static int compare_tasks(const void *left, const void *right)
{
	const struct task *a = left, *b = right;
	return a->lead != b->lead ? COMPARE(b->lead, a->lead) : COMPARE(a->thread, b->thread);
}

static void add_task_row(struct grid *grid, const struct task *task)
{
	const struct model *model = grid->summary->model;
	const struct process_info *process = &model->processes.items[task->thread->process];
	bool is_thread = grid->options->by == BY_THREAD;
	const char *name = model_text(model, is_thread && task->thread->name ? task->thread->name
									     : process->name);
	const char *command = is_thread ? "" : model_text(model, process->command);
	if (grid->rows) {
		json_push(
			grid->rows,
			json_pack("{so sI so sn sn so}", "name", text_json(name), "pid",
				  (json_int_t)process->pid, is_thread ? "tid" : "command",
				  is_thread ? json_integer(task->thread->tid) : text_json(command),
				  "cpu_ns", "alive_ns", "events",
				  event_values_json(grid->columns.events, task->values)));
		return;
	}
	sheet_cell(&grid->sheet, "%s", name);
	sheet_cell(&grid->sheet, "%" PRId64, process->pid);
	sheet_brief(&grid->sheet, text_share(task->lead, grid->summary->counts.lead->all));
	event_columns_add_cells(&grid->columns, &grid->sheet, task->values);
	sheet_cell(&grid->sheet, "%s", command);
}

static struct err *add_tasks(struct grid *grid)
{
	const struct event_sums *events = &grid->summary->events;
	struct model *model = grid->summary->model;
	bool is_thread = grid->options->by == BY_THREAD;
	AUTO(mem_release) int64_t *values = NULL;
	AUTO(vec_deinit) VEC(struct task) tasks = { 0 };
	AUTO(map_deinit) struct map firsts = { 0 };
	TRY(counts_by_thread(model, events, &values));
	VEC_FOR(thread, &model->threads) {
		int64_t *own = values + (thread - model->threads.items) * events->count;
		int64_t *first = is_thread ? NULL : map_get_pointer(&firsts, thread->process);
		for (size_t i = 0; first && i < events->count; i++)
			first[i] += own[i];
		if (first || !model_selects(model, &model->processes.items[thread->process]))
			continue;
		TRY(vec_push(&tasks, (struct task){ thread, own, 0 }));
		TRY(map_put_pointer(&firsts, thread->process, own));
	}
	VEC_FOR(task, &tasks)
		task->lead = events->count
				     ? task->values[grid->summary->counts.lead - events->items]
				     : 0;
	vec_sort(&tasks, compare_tasks);
	tasks.count = rows_shown(grid, tasks.count);

	sheet_column(&grid->sheet, SHEET_TEXT, is_thread ? "thread" : "process");
	sheet_column(&grid->sheet, SHEET_NUMBER, "pid");
	sheet_column(&grid->sheet, SHEET_NUMBER, "share");
	event_columns_add_titles(&grid->columns, &grid->sheet);
	sheet_column(&grid->sheet, SHEET_TEXT, "command");
	VEC_FOR(task, &tasks)
		add_task_row(grid, task);
	return NULL;
}

static void grid_deinit(struct grid *grid)
{
	sheet_deinit(&grid->sheet);
}

static struct err *fill(struct grid *grid)
{
	const struct summary *summary = grid->summary;
	grid->columns = event_columns_of(summary->model, &summary->events, summary->counts.lead);
	return grid->options->by >= BY_THREAD ? add_tasks(grid) : add_code(grid);
}

struct err *counts_print_table(FILE *out, const struct summary *summary,
			       const struct table_options *options)
{
	AUTO(grid_deinit)
	struct grid grid = { .summary = summary, .options = options, .sheet.out = out };
	TRY(fill(&grid));
	TRY(sheet_print(&grid.sheet, options->heading != NULL));
	if (options->heading)
		return NULL;
	if (options->limit && grid.row_count > options->limit)
		fprintf(out, "… and %s more; --limit 0 shows all\n",
			text_count((int64_t)(grid.row_count - options->limit)).text);
	fputs(model_fact(summary->model, FACT_SIMULATOR) ? "Simulated. Shares are of "
							 : "Shares are of ",
	      out);
	text_put(out, summary->counts.lead->name);
	fputs(".\n", out);
	return NULL;
}

struct err *counts_table_json(const struct summary *summary, const struct table_options *options,
			      json_t **rows_out)
{
	json_auto_t *rows = json_array();
	AUTO(grid_deinit)
	struct grid grid = { .summary = summary, .options = options, .rows = &rows };
	TRY(fill(&grid));
	*rows_out = TAKE(rows);
	return *rows_out ? NULL : err_no_memory();
}

/* What a miss is a miss of. */
static const struct event_sum *find_attempts(const struct event_sums *events, const char *name)
{
	static const char *const pairs[][2] = {
		{ "L1-dcache-load-misses", "L1-dcache-loads" },
		{ "L1-dcache-store-misses", "L1-dcache-stores" },
		{ "L1-icache-load-misses", "instructions" },
		{ "LLC-load-misses", "L1-dcache-loads" },
		{ "LLC-store-misses", "L1-dcache-stores" },
		{ "LLC-fetch-misses", "instructions" },
		{ "branch-misses", "branches" },
	};
	for (size_t i = 0; i < COUNT_OF(pairs); i++)
		if (strcmp(name, pairs[i][0]) == 0)
			return event_sums_find(events, pairs[i][1]);
	return NULL;
}

static struct err *print_sums(FILE *out, const struct summary *summary)
{
	const struct model *model = summary->model;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT,
		     model_fact(model, FACT_SIMULATOR) ? "Simulated counts" : "Counts");
	sheet_column(&sheet, SHEET_NUMBER, "");
	sheet_column(&sheet, SHEET_NUMBER, "");
	sheet_column(&sheet, SHEET_TEXT, "");
	VEC_FOR(event, &summary->events) {
		const struct event_sum *attempts = find_attempts(&summary->events, event->name);
		sheet_cell(&sheet, "%s", event->name);
		sheet_brief(&sheet, event_amount(event->flags, event->all));
		sheet_cell(&sheet, "%s",
			   attempts ? text_share(event->all, attempts->all).text : "");
		sheet_cell(&sheet, "%s%s", attempts ? "of " : "", attempts ? attempts->name : "");
	}
	fputc('\n', out);
	TRY(sheet_print(&sheet, true));
	for (size_t i = 0; i < COUNT_OF(cache_keys); i++) {
		if (!*model_fact_text(model, cache_keys[i]))
			continue;
		fprintf(out, "  %s%s: ", text_ink(out, INK_FAINT), cache_names[i]);
		text_put(out, model_fact_text(model, cache_keys[i]));
		fprintf(out, "%s\n", text_ink(out, INK_PLAIN));
	}
	return NULL;
}

struct err *counts_print_sections(FILE *out, const struct summary *summary, size_t limit)
{
	if (!summary->counts.lead || !summary->events.count)
		return NULL;
	TRY(print_sums(out, summary));
	char heading[96];
	snprintf(heading, sizeof(heading), "Hottest code (by %.60s)", summary->counts.lead->name);
	fputc('\n', out);
	return counts_print_table(
		out, summary,
		&(struct table_options){ .by = BY_FUNCTION,
					 .limit = limit,
					 .folds_inlined = summary->counts.folds_inlined,
					 .heading = heading });
}

struct err *counts_add_json(const struct summary *summary, json_t *document)
{
	const struct model *model = summary->model;
	if (!summary->counts.lead)
		return NULL;
	AUTO(vec_deinit) VEC(int64_t) sums = { 0 };
	VEC_FOR(event, &summary->events)
		TRY(vec_push(&sums, event->all));
	json_t *added =
		json_pack("{sn sn s[] s{so so so s{so so so}}}", "wall_ns", "run_ns", "split",
			  "counts", "simulator", text_json(model_fact_text(model, FACT_SIMULATOR)),
			  "event", text_json(summary->counts.lead->name), "events",
			  event_values_json(&summary->events, sums.items), "caches", cache_names[0],
			  text_json(model_fact_text(model, cache_keys[0])), cache_names[1],
			  text_json(model_fact_text(model, cache_keys[1])), cache_names[2],
			  text_json(model_fact_text(model, cache_keys[2])));
	return json_object_update_new(document, added) < 0 ? err_no_memory() : NULL;
}
