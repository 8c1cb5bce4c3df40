#include "present/tables.h"

#include <inttypes.h>

#include "analysis/event_rows.h"
#include "analysis/python.h"
#include "base/io.h"
#include "base/mem.h"
#include "present/counts.h"
#include "present/path_tables.h"
#include "present/regions.h"
#include "present/waits.h"

void grid_deinit(struct grid *table)
{
	sheet_deinit(&table->sheet);
	json_decref(table->rows);
	vec_deinit(&table->spreads);
	mem_free(table->events);
}

const char *table_place(struct arena *arena, const struct model *model, const struct place *place)
{
	const char *file = io_base_name(model_text(model, place->file));
	if (!place->file)
		return io_base_name(
			model_module_path(model, model_function(model, place->function)->module));
	const char *text = place->line ? arena_printf(arena, "%s:%u", file, place->line) : file;
	return text ? text : "";
}

bool grid_has_room(struct grid *table)
{
	bool has = !table->options->limit || table->shown < table->options->limit;
	table->shown += has;
	table->left_out += !has;
	return has;
}

void grid_add_columns(struct grid *table, const char *const *titles)
{
	for (size_t i = 0; titles[i] && !table->as_json; i++) {
		const char *title =
			i == 0 && table->options->heading ? table->options->heading : titles[i];
		sheet_column(&table->sheet, *title == '>' ? SHEET_NUMBER : SHEET_TEXT,
			     title + (*title == '>'));
	}
	if (table->spreads.count && !table->as_json)
		job_spread_columns(&table->sheet);
}

bool grid_has_spreads(const struct grid *table)
{
	return summary_has_ranks(table->summary) && table->summary->job->counted > 1;
}

void grid_end_row(struct grid *table, size_t position, json_t *json)
{
	const struct spread *spread = table->spreads.count ? &table->spreads.items[position] : NULL;
	bool is_bytes = table->options->by == BY_HEAP;
	if (table->as_json)
		json_push(&table->rows, spread ? job_add_spread(json, spread, is_bytes) : json);
	else if (spread)
		job_spread_cells(&table->sheet, spread, is_bytes);
}

static void add_place(struct grid *table, const struct place *place)
{
	sheet_cell(&table->sheet, "%s",
		   place ? table_place(&table->sheet.arena, table->summary->model, place) : "");
}

static json_t *code_json(const struct grid *table, const struct tally_row *row)
{
	const struct model *model = table->summary->model;
	const struct function_row *function = model_function(model, row->routine);
	json_t *json = json_pack(
		"{so so so so sb sI sI sI}", "name", text_json(model_text(model, function->name)),
		"module", text_json(model_module_path(model, function->module)), "file",
		text_json(model_text(model, row->file)), "line", json_unless_zero(row->line),
		"inlined", row->is_inlined, "self_ns", (json_int_t)row->self_ns, "total_ns",
		(json_int_t)row->total_ns, "gpu_ns", (json_int_t)row->gpu_ns);
	if (table->options->by == BY_CALLER)
		json_set(&json, "caller", text_json(model_function_name(model, row->caller)));
	return json;
}

static void add_code_row(struct grid *table, const struct tally_row *row)
{
	const struct model *model = table->summary->model;
	struct sheet *sheet = &table->sheet;
	int64_t all_ns = table->summary->weights.all_cpu_ns;
	bool is_ours = stack_module_is_agent(model, model_function(model, row->routine)->module);
	sheet_cell(sheet, "%s%s", model_function_name(model, row->routine),
		   is_ours	     ? " (Warpline)"
		   : row->is_inlined ? " (inlined)"
				     : "");
	sheet_cell(sheet, "%s", model_function_name(model, row->caller));
	add_place(table,
		  &(struct place){ table->options->by == BY_CALLER ? row->caller : row->routine,
				   row->file, row->line });
	sheet_brief(sheet, text_duration(row->self_ns));
	sheet_brief(sheet, text_share(row->self_ns, all_ns));
	sheet_brief(sheet, text_share(row->total_ns, all_ns));
	sheet_cell(sheet, "%s", row->gpu_ns ? text_duration(row->gpu_ns).text : "");
}

static struct err *add_events(struct grid *table, struct tally *tally)
{
	const struct summary *summary = table->summary;
	enum grouping by = table->options->by;
	if (!summary->events.count || by > BY_CALLER)
		return NULL;
	table->columns = event_columns_of(summary->model, &summary->events, summary->order);
	return event_rows_add(summary->model, &summary->events, summary->order,
			      by == BY_FUNCTION ? TALLY_FUNCTION
			      : by == BY_LINE	? TALLY_LINE
						: TALLY_CALLER,
			      table->options->folds_inlined, tally, &table->events);
}

/* Completes the row that was added last. */
static void add_event_cells(struct grid *table, size_t position)
{
	if (!table->events)
		return;
	const struct event_sums *events = &table->summary->events;
	const int64_t *values = table->events + position * events->count;
	if (!table->as_json)
		event_columns_add_cells(&table->columns, &table->sheet, values);
	else if (json_object_set_new(json_array_get(table->rows, json_array_size(table->rows) - 1),
				     "events", event_values_json(events, values)) < 0)
		json_decref(TAKE(table->rows));
}

static struct err *add_code(struct grid *table)
{
	const struct table_options *options = table->options;
	const struct summary *summary = table->summary;
	AUTO(vec_deinit) struct tally tally = { 0 };
	if (options->by == BY_FUNCTION)
		TRY(vec_append(&tally, summary->functions.items, summary->functions.count));
	else if (options->by == BY_PYTHON)
		TRY(python_tally_lines(summary, &tally));
	else
		TRY(tally_make(summary->model, &summary->weights,
			       options->by == BY_LINE ? TALLY_LINE : TALLY_CALLER,
			       options->folds_inlined, &tally));
	if (options->sorts_by_total)
		tally_sort_by_total(&tally);
	TRY(add_events(table, &tally));
	if (grid_has_spreads(table) && options->by <= BY_CALLER)
		TRY(spreads_of_tally(summary->job, &tally,
				     options->by == BY_FUNCTION ? TALLY_FUNCTION
				     : options->by == BY_LINE	? TALLY_LINE
								: TALLY_CALLER,
				     options->folds_inlined, options->sorts_by_total,
				     &table->spreads));

	grid_add_columns(table,
			 (const char *[]){ "function", "called by", options->heading ? "" : "where",
					   ">time", ">self", ">total", ">GPU under it", NULL });
	event_columns_add_titles(&table->columns, &table->sheet);
	VEC_FOR(row, &tally) {
		bool is_small =
			!summary->order && row->self_ns <= summary->weights.all_cpu_ns / 200;
		int64_t module = model_function(summary->model, row->routine)->module;
		bool is_aside = stack_module_is_agent(summary->model, module) ||
				(summary->job && stack_module_is_mpi(summary->model, module));
		if ((options->heading && (is_small || is_aside)) || !grid_has_room(table))
			continue;
		if (!table->as_json)
			add_code_row(table, row);
		grid_end_row(table, row - tally.items,
			     table->as_json ? code_json(table, row) : NULL);
		add_event_cells(table, row - tally.items);
	}
	return NULL;
}

static json_t *work_json(const struct model *model, const struct work_row *row)
{
	const struct function_row *function = model_function(model, row->function);
	const struct place *launcher = row->launcher ? row->launcher : &(struct place){ 0 };
	json_t *json = json_pack(
		"{so sI sI sI sI s{so so so}}", "name", text_json(model_text(model, row->name)),
		"count", (json_int_t)row->count, "total_ns", (json_int_t)row->total_ns, "min_ns",
		(json_int_t)row->least_ns, "max_ns", (json_int_t)row->most_ns, "launched_from",
		"function", text_json(model_function_name(model, launcher->function)), "file",
		text_json(model_text(model, launcher->file)), "line",
		json_unless_zero(launcher->line));
	json_t *own =
		row->kind == SPAN_KERNEL
			? json_pack("{so so}", "file", text_json(model_text(model, function->file)),
				    "line", json_unless_zero(function->line))
			: json_pack("{sI sI}", "bytes", (json_int_t)row->bytes, "pageable_count",
				    (json_int_t)row->pageable_count);
	if (json_object_update_new(json, own) < 0)
		json_decref(TAKE(json));
	return json;
}

static void add_work_row(struct grid *table, const struct work_row *row)
{
	const struct model *model = table->summary->model;
	const struct function_row *function = model_function(model, row->function);
	struct sheet *sheet = &table->sheet;
	sheet_cell(sheet, "%s", model_text(model, row->name));
	if (row->kind == SPAN_KERNEL)
		add_place(table, function->file ? &(struct place){ row->function, function->file,
								   function->line }
						: NULL);
	else
		sheet_cell(sheet, "%s",
			   !row->pageable_count		       ? ""
			   : row->pageable_count == row->count ? "pageable"
							       : "partly pageable");
	sheet_brief(sheet, text_duration(row->total_ns));
	sheet_brief(sheet, text_share(row->total_ns, table->summary->weights.all_gpu_ns));
	sheet_brief(sheet, text_count(row->count));
	if (row->kind == SPAN_KERNEL) {
		sheet_brief(sheet, text_duration(row->total_ns / row->count));
		sheet_cell(sheet, "%s",
			   table->options->heading ? "" : text_duration(row->most_ns).text);
	} else {
		sheet_brief(sheet, text_size(row->bytes));
		sheet_cell(sheet, "%.1f",
			   row->total_ns ? (double)row->bytes / (double)row->total_ns : 0);
	}
	const struct place *launcher = row->launcher;
	sheet_cell(sheet, "%s%s%s", launcher ? model_function_name(model, launcher->function) : "",
		   launcher && launcher->file ? " " : "",
		   launcher && launcher->file ? table_place(&sheet->arena, model, launcher) : "");
}

static json_t *untimed_work_json(const struct model *model, const struct work_row *row)
{
	json_t *object = work_json(model, row), *value;
	const char *key;
	json_object_foreach(object, key, value) if (strstr(key, "_ns") || strstr(key, "_per_s"))
		json_object_set_new(object, key, json_null());
	if (row->kind == SPAN_KERNEL &&
	    json_object_set_new(object, "warp_instructions", json_integer(row->warp_instructions)) <
		    0)
		json_decref(TAKE(object));
	return object;
}

/* Emulated work has counts in place of times. */
static struct err *add_untimed_work(struct grid *table, const struct work_rows *rows,
				    bool is_kernels)
{
	const struct model *model = table->summary->model;
	struct sheet *sheet = &table->sheet;
	grid_add_columns(table, is_kernels
					? (const char *[]){ "kernel", "", ">PTX warp instructions",
							    ">share", ">launches", NULL }
					: (const char *[]){ "copy", "", ">bytes", ">share",
							    ">count", NULL });
	int64_t all = 0;
	VEC_FOR(row, rows)
		all += is_kernels ? row->warp_instructions : row->bytes;
	VEC_FOR(row, rows) {
		if (!grid_has_room(table))
			continue;
		if (!table->as_json) {
			const struct function_row *function = model_function(model, row->function);
			struct place place = { row->function, function->file, function->line };
			sheet_cell(sheet, "%s", model_text(model, row->name));
			sheet_cell(sheet, "%s",
				   function->file ? table_place(&sheet->arena, model, &place) : "");
			sheet_brief(sheet, is_kernels ? text_count(row->warp_instructions)
						      : text_size(row->bytes));
			sheet_brief(
				sheet,
				text_share(is_kernels ? row->warp_instructions : row->bytes, all));
			sheet_brief(sheet, text_count(row->count));
		}
		grid_end_row(table, row - rows->items,
			     table->as_json ? untimed_work_json(model, row) : NULL);
	}
	return NULL;
}

static struct err *add_work(struct grid *table)
{
	bool is_kernels = table->options->by == BY_KERNEL;
	const struct work_rows *rows =
		is_kernels ? &table->summary->kernels : &table->summary->copies;
	if (model_is_emulated(table->summary->model))
		return add_untimed_work(table, rows, is_kernels);
	if (grid_has_spreads(table))
		TRY(spreads_of_work(table->summary->job, rows, &table->spreads));
	if (is_kernels)
		grid_add_columns(table,
				 (const char *[]){ "kernel", "", ">time", ">share", ">launches",
						   ">mean", ">longest", "launched from", NULL });
	else
		grid_add_columns(table, (const char *[]){ "copy", "", ">time", ">share", ">count",
							  ">bytes", ">GB/s", "queued from", NULL });
	VEC_FOR(row, rows) {
		if (!grid_has_room(table))
			continue;
		if (!table->as_json)
			add_work_row(table, row);
		grid_end_row(table, row - rows->items,
			     table->as_json ? work_json(table->summary->model, row) : NULL);
	}
	return NULL;
}

static void add_task_row(struct grid *table, const struct thread_use *use)
{
	const struct model *model = table->summary->model;
	const struct process_info *process = &model->processes.items[use->thread->process];
	bool is_thread = table->options->by == BY_THREAD;
	const char *name = model_text(model, is_thread && use->thread->name ? use->thread->name
									    : process->name);
	const char *command = is_thread ? "" : model_text(model, process->command);
	if (table->as_json) {
		json_t *row = json_pack(
			"{so sI so so sI so so}", "name", text_json(name), "pid",
			(json_int_t)process->pid, is_thread ? "tid" : "command",
			is_thread ? json_integer(use->thread->tid) : text_json(command), "cpu_ns",
			table->lacks_cpu_time ? json_null() : json_integer(use->cpu_ns), "alive_ns",
			(json_int_t)use->alive_ns, "host",
			text_json(model_text(model, process->host)), "rank",
			json_if(process->rank != NO_RANK, process->rank));
		json_push(&table->rows,
			  is_thread ? waits_thread_json(row, table->summary, use) : row);
		return;
	}
	struct sheet *sheet = &table->sheet;
	sheet_cell(sheet, "%s", name);
	sheet_cell(sheet, "%s", process->rank == NO_RANK ? "" : text_count(process->rank).text);
	sheet_cell(sheet, "%s", model->parts.count > 1 ? model_text(model, process->host) : "");
	sheet_cell(sheet, "%" PRId64, process->pid);
	sheet_cell(sheet, "%.0" PRId64, is_thread ? use->thread->tid : 0);
	sheet_brief(sheet,
		    table->lacks_cpu_time ? (struct brief){ "-" } : text_duration(use->cpu_ns));
	sheet_brief(sheet, text_share(use->cpu_ns, table->summary->weights.all_cpu_ns));
	sheet_brief(sheet, text_duration(use->alive_ns));
	sheet_cell(sheet, "%s", command);
	if (is_thread)
		waits_thread_cells(sheet, table->summary, use);
}

static struct err *add_tasks(struct grid *table)
{
	bool is_thread = table->options->by == BY_THREAD;
	table->lacks_cpu_time = model_lacks_cpu_time(table->summary->model);
	AUTO(vec_deinit) struct thread_uses uses = { 0 };
	TRY(is_thread ? weights_by_thread(table->summary->model, &uses)
		      : weights_by_process(table->summary->model, &uses));
	grid_add_columns(table, (const char *[]){ is_thread ? "thread" : "process", ">rank", "host",
						  ">pid", ">tid", ">CPU time", ">share", ">alive",
						  "command", is_thread ? ">runnable" : NULL,
						  ">blocked", "mostly on", NULL });
	VEC_FOR(use, &uses)
		if (grid_has_room(table))
			add_task_row(table, use);
	return NULL;
}

static struct err *fill(struct grid *table)
{
	switch (table->options->by) {
	case BY_KERNEL:
	case BY_COPY:
		return add_work(table);
	case BY_THREAD:
	case BY_PROCESS:
		return add_tasks(table);
	case BY_WAIT:
	case BY_FILE:
	case BY_HEAP:
		return waits_fill_table(table);
	default:
		return add_code(table);
	}
}

struct err *table_print(FILE *out, const struct summary *summary,
			const struct table_options *options)
{
	if (grouping_needs_graph(options->by))
		return path_table_print(out, summary, options);
	if (grouping_is_mpi(options->by))
		return job_table_print(out, summary, options);
	if (counts_has_table(summary, options->by))
		return counts_print_table(out, summary, options);
	if (grouping_is_region(options->by))
		return regions_print(out, summary, options);
	AUTO(grid_deinit)
	struct grid table = { .summary = summary, .options = options, .sheet.out = out };
	TRY(fill(&table));
	TRY(sheet_print(&table.sheet, options->heading != NULL));
	if (table.left_out && !options->heading)
		fprintf(out, "… and %s more; --limit 0 shows all\n",
			text_count((int64_t)table.left_out).text);
	if (!options->heading)
		waits_print_gaps(out, summary, options->by);
	return NULL;
}

struct err *table_json(const struct summary *summary, const struct table_options *options,
		       json_t **rows_out)
{
	if (grouping_is_region(options->by))
		return regions_json(summary, options, rows_out);
	if (grouping_needs_graph(options->by))
		return path_table_json(summary, options, rows_out);
	if (grouping_is_mpi(options->by)) {
		size_t all = 0;
		TRY(job_table_check(summary));
		*rows_out = job_table_json(summary->job, options->by, options->limit, &all);
		return *rows_out ? NULL : err_no_memory();
	}
	if (counts_has_table(summary, options->by))
		return counts_table_json(summary, options, rows_out);
	AUTO(grid_deinit)
	struct grid table = {
		.summary = summary, .options = options, .as_json = true, .rows = json_array()
	};
	TRY(fill(&table));
	*rows_out = TAKE(table.rows);
	return *rows_out ? NULL : err_no_memory();
}
