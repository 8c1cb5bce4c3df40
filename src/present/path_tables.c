#include "present/path_tables.h"

#include <inttypes.h>

#include "analysis/graph/critical.h"
#include "present/sheet.h"

enum { PAGE_PATH_ROWS = 5, PAGE_GAP_ROWS = 3, PAGE_LEAST_PERCENT = 2, PAGE_TEXT_WIDTH = 36 };

static const struct charges *charges_of(const struct summary *summary, enum grouping by)
{
	return by == BY_GAP ? &summary->critical->gpu_gaps : &summary->critical->path;
}

static struct err *make_rows(const struct summary *summary, enum grouping by,
			     struct blame_rows *rows)
{
	static const enum blame_key keys[] = { [BY_PATH] = BLAME_FUNCTION,
					       [BY_PATH_LINE] = BLAME_LINE,
					       [BY_PATH_KERNEL] = BLAME_KERNEL,
					       [BY_GAP] = BLAME_OWN_LINE };
	return blame_make(&summary->critical->graph, charges_of(summary, by), keys[by], rows);
}

const char *blame_title(struct arena *arena, const struct blame_row *row)
{
	const char *title =
		strcmp(row->kind, "kernel") == 0 ? arena_printf(arena, "%s [GPU]", row->name)
		: strcmp(row->kind, "wait") == 0 ? arena_printf(arena, "[waiting: %s]", row->name)
		: strcmp(row->kind, "wake_up") == 0
			? arena_printf(arena, "[waking up: %s]", row->name)
			: row->name;
	return title ? title : "";
}

static const char *name_process(struct arena *arena, const struct model *model, uint32_t id)
{
	const struct process_info *process = &model->processes.items[id];
	if (process->rank != NO_RANK)
		return arena_printf(arena, "rank %d", process->rank);
	return id ? arena_printf(arena, "%s %" PRId64, model_text(model, process->name),
				 process->pid)
		  : "";
}

struct err *path_table_print(FILE *out, const struct summary *summary,
			     const struct table_options *options)
{
	bool is_on_page = options->heading;
	const struct model *model = summary->model;
	AUTO(vec_deinit) struct blame_rows rows = { 0 };
	TRY(make_rows(summary, options->by, &rows));
	if (options->by == BY_GAP && !rows.count && !is_on_page) {
		fputs(summary->gpus.count
			      ? "The GPU never waited in the selected time.\n"
			      : "This recording has no work on a GPU, so there are no gaps in it; "
				"`--by path` says what the run waited for.\n",
		      out);
		return NULL;
	}
	int64_t all_ns = 0, own_ns = 0; /* a busy machine must not hide the program's rows */
	VEC_FOR(charge, charges_of(summary, options->by)) {
		all_ns += charge->time_ns;
		own_ns += charge->stretch == STRETCH_RUNNABLE ? 0 : charge->time_ns;
	}
	AUTO(sheet_deinit)
	struct sheet sheet = { .out = out, .text_limit = is_on_page ? PAGE_TEXT_WIDTH : 0 };
	sheet_column(&sheet, SHEET_TEXT,
		     is_on_page		     ? options->heading
		     : options->by == BY_GAP ? "the GPU waited for"
					     : "on the critical path");
	sheet_column(&sheet, SHEET_TEXT, is_on_page ? "" : "where");
	sheet_column(&sheet, SHEET_NUMBER, "time");
	sheet_column(&sheet, SHEET_NUMBER, "share");
	sheet_column(&sheet, SHEET_TEXT, "mostly in");
	size_t shown = options->limit ? MIN(options->limit, rows.count) : rows.count;
	for (const struct blame_row *row = rows.items; shown && row < rows.items + shown; row++) {
		if (is_on_page && row > rows.items &&
		    row->time_ns < own_ns / 100 * PAGE_LEAST_PERCENT)
			break;
		const char *process = summary->process_count > 1
					      ? name_process(&sheet.arena, model, row->process)
					      : "";
		sheet_cell(&sheet, "%s", blame_title(&sheet.arena, row));
		sheet_cell(
			&sheet, "%s",
			(strcmp(row->kind, "kernel") == 0 ? row->place.file : row->place.function)
				? table_place(&sheet.arena, model, &row->place)
				: "");
		sheet_brief(&sheet, text_duration(row->time_ns));
		sheet_brief(&sheet, text_share(row->time_ns, all_ns));
		sheet_cell(&sheet, "%s", process ? process : "");
	}
	TRY(sheet_print(&sheet, is_on_page));
	if (!is_on_page && shown < rows.count)
		fprintf(out, "… and %zu more; --limit 0 shows all\n", rows.count - shown);
	return NULL;
}

struct err *path_print_sections(FILE *out, const struct summary *summary)
{
	const struct critical *critical = summary->critical;
	if (!summary_has_path(summary))
		return NULL;
	int64_t idle_ns = 0, wall_ns = summary->split.wall_ns;
	VEC_FOR(charge, &critical->gpu_gaps)
		idle_ns += charge->time_ns;
	if (critical_has_sidelines(critical, &summary->weights)) {
		fputc('\n', out);
		TRY(path_table_print(out, summary,
				     &(struct table_options){ BY_PATH, PAGE_PATH_ROWS,
							      .heading = "On the critical path" }));
	}
	if (idle_ns <= wall_ns / 10)
		return NULL;
	char heading[96];
	snprintf(heading, sizeof(heading), "What the GPU waited for (%s)",
		 text_duration(idle_ns).text);
	fputc('\n', out);
	return path_table_print(
		out, summary, &(struct table_options){ BY_GAP, PAGE_GAP_ROWS, .heading = heading });
}

json_t *blame_json(const struct model *model, const struct blame_row *row)
{
	const struct process_info *process = &model->processes.items[row->process];
	return json_pack("{ss so so so so so so sI}", "kind", row->kind, "name",
			 text_json(row->name), "function",
			 text_json(model_function_name(model, row->place.function)), "file",
			 text_json(model_text(model, row->place.file)), "line",
			 json_unless_zero(row->place.line), "pid", json_unless_zero(process->pid),
			 "rank", json_if(process->rank != NO_RANK, process->rank), "time_ns",
			 (json_int_t)row->time_ns);
}

struct err *path_table_json(const struct summary *summary, const struct table_options *options,
			    json_t **rows_out)
{
	AUTO(vec_deinit) struct blame_rows rows = { 0 };
	TRY(make_rows(summary, options->by, &rows));
	*rows_out = json_array();
	for (size_t i = 0; i < rows.count && (!options->limit || i < options->limit); i++)
		json_push(rows_out, blame_json(summary->model, &rows.items[i]));
	return *rows_out ? NULL : err_no_memory();
}
